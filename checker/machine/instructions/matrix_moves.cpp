// Matrices between memory and a warp's registers: ldmatrix, stmatrix, movmatrix, wmma.load and wmma.store.
#include "machine/instructions/matrix_moves.hpp"

#include <cstring>

#include <fmt/core.h>

#include "machine/instructions/matrix_operands.hpp"
#include "machine/instructions/whole_warp.hpp"

namespace checker::machine {
namespace {

using ptx::state_space;

constexpr ptx::type b8{ptx::type_kind::bits, 8}, b16{ptx::type_kind::bits, 16};
constexpr int widest_piece = 16;

/// A matrix whose rows, or whose columns, are each a line of bytes in memory.
struct matrix_move {
  fragment held;
  bool lines_are_rows;
  bool stores;
  state_space space;
  /// If not 0, a line has 16 elements of so many bits and then padding, and each element is loaded into the low bits of a byte.
  int packed_bits = 0;

  int line_count() const { return lines_are_rows ? held.rows : held.columns; }
  int line_length() const { return lines_are_rows ? held.columns : held.rows; }

  /// Each line's generic address is at the lane of its number.
  void run(warp& w, const per_lane<u64>& lines) const {
    const int size = held.type.bytes();
    if (size == 1) return run_for<u8>(w, lines);
    size == 2 ? run_for<u16>(w, lines) : run_for<u32>(w, lines);
  }

 private:
  /// The line of an element, and its offset in bytes there.
  template <class Element>
  auto places_in_lines() const {
    const auto [line, in_line] = lines_are_rows
                                     ? std::pair(&fragment::element::row, &fragment::element::column)
                                     : std::pair(&fragment::element::column, &fragment::element::row);
    return [line = line, in_line = in_line](const fragment::element& each) {
      return std::pair<std::size_t, std::size_t>(each.*line, each.*in_line * sizeof(Element));
    };
  }

  /// What a store writes. Each 8 bytes of the lines are a row, in which each line has the lane of its number.
  template <class Element>
  std::vector<per_lane<u64>> rows_to_store(warp& w) const {
    std::vector<per_lane<u64>> rows(line_length() * sizeof(Element) / sizeof(u64));
    held.read(w, held.elements,
              [&, place_of = places_in_lines<Element>()](const fragment::element& each, u64 bits) {
                const auto [line, offset] = place_of(each);
                rows[offset / sizeof(u64)][line] |= u64{static_cast<Element>(bits)}
                                                    << 8 * (offset % sizeof(u64));
              });
    return rows;
  }

  void unpack(warp& w, const per_lane<std::byte*>& lines) const {
    held.write(w, [&, place_of = places_in_lines<u8>()](const fragment::element& each) {
      const auto [line, index] = place_of(each);
      const std::size_t first_bit = index * packed_bits;
      u16 bits = 0;
      std::memcpy(&bits, lines[line] + first_bit / 8, sizeof bits);
      return bits >> first_bit % 8 & low_bits(packed_bits);
    });
  }

  template <class Element>
  void run_for(warp& w, const per_lane<u64>& lines) const {
    const int line_bytes = line_length() * sizeof(Element), piece = std::min(line_bytes, widest_piece);
    const std::size_t rows_in_piece = piece / sizeof(u64);
    const auto lanes = static_cast<lane_mask>(low_bits(line_count()));
    memory_access what{stores ? access_kind::store : access_kind::load, piece, sizeof(Element)};
    what.by_warp = true;
    const std::vector<per_lane<u64>> rows = stores ? rows_to_store<Element>(w) : std::vector<per_lane<u64>>();
    std::vector<per_lane<std::byte*>> pieces(line_bytes / piece);
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      per_lane<u64> addresses = lines;
      for (u64& each : addresses) each += i * piece;
      std::array<const u64*, widest_piece / sizeof(u64)> sources{};
      for (std::size_t j = 0; stores && j < rows_in_piece; ++j)
        sources[j] = rows[i * rows_in_piece + j].data();
      const stored_values values{{sources.data(), rows_in_piece}, sizeof(u64)};
      locate_at(w, lanes, space, addresses, what, pieces[i], stores ? &values : nullptr);
    }
    if (w.world.events != nullptr)
      w.world.events->matrix_moved(w, {held, lines, lines_are_rows, stores, packed_bits});
    if (packed_bits != 0) return unpack(w, pieces[0]);
    if (!stores) {
      return held.write(
          w, [place_of = places_in_lines<Element>(), all = pieces.data()](const fragment::element& each) {
            const auto [line, offset] = place_of(each);
            Element bits = 0;
            std::memcpy(&bits, all[offset / widest_piece][line] + offset % widest_piece, sizeof bits);
            return bits;
          });
    }
    for (std::size_t row = 0; row < rows.size(); ++row) {
      for_each_lane(lanes, [&](int line) {
        std::memcpy(pieces[row / rows_in_piece][line] + row % rows_in_piece * sizeof(u64), &rows[row][line],
                    sizeof(u64));
      });
    }
    ++w.activity.changes;
  }
};

/// Matrices of 8 by 8, one under the other.
fragment take_stacked(decoder& d, std::size_t operand, int count, bool transposed, bool written) {
  fragment stacked = take_fragment(d, operand, {8 * count, 8, 2, false}, b16, written);
  for (fragment::element& each : transposed ? std::span(stacked.elements) : std::span<fragment::element>()) {
    const int inside = each.row % 8;
    each.row += std::exchange(each.column, inside) - inside;
  }
  return stacked;
}

/// Blackwell's forms, in which a line is 16 bytes. The transposed ones hold matrices of 16 rows, one beside the other.
matrix_move take_byte_matrices(decoder& d, int count, bool stores) {
  constexpr state_space shared = state_space::shared;
  if (stores) {
    d.require(d.take("m16n8") && d.take("trans") && d.take("b8"));
    return {take_fragment(d, 1, {16, 8 * count, 2, true}, b8, false), false, true, shared};
  }
  const int packed_bits = d.take("b8x16") ? 4 + 2 * d.take_one({"b4x16_p64", "b6x16_p32"}) : 0;
  if (packed_bits != 0 && d.take("m8n16"))
    return {take_fragment(d, 0, {8 * count, 16, 4, false}, b8, true), true, false, shared, packed_bits};
  d.require(d.take("m16n16") && d.take("trans") && count <= 2 && (packed_bits != 0 || d.take("b8")));
  return {take_fragment(d, 0, {16, 16 * count, 4, true}, b8, true), false, false, shared, packed_bits};
}

matrix_move take_shared_matrices(decoder& d, bool stores) {
  const int count = 1 << d.take_one({"x1", "x2", "x4"});
  if (!d.take("m8n8")) return take_byte_matrices(d, count, stores);
  d.require(d.take("b16"));
  return {take_stacked(d, stores ? 1 : 0, count, d.take("trans"), !stores), true, stores,
          state_space::shared};
}

template <bool Stores>
action move_shared_matrices(decoder& d) {
  const address_operand where = d.address(Stores ? 0 : 1, d.take_space());
  const matrix_move move = take_shared_matrices(d, Stores);
  return in_whole_warp(d, [=](warp& w) {
    per_lane<u64> lines;
    for_each_lane(all_lanes, [&](int lane) { lines[lane] = where.generic(w, lane); });
    move.run(w, lines);
  });
}

action transpose(decoder& d) {
  d.require(d.take("m8n8") && d.take("b16") && d.take("trans"));
  return in_whole_warp(
      d, [to = take_stacked(d, 0, 1, true, true), from = take_stacked(d, 1, 1, false, false)](warp& w) {
        if (w.world.events != nullptr) w.world.events->multiplied(w, {.added = &from, .result = to});
        std::array<std::array<u64, 8>, 8> bits{};
        from.read(w, from.elements,
                  [&](const fragment::element& each, u64 own) { bits[each.row][each.column] = own; });
        to.write(w, [&](const fragment::element& each) { return bits[each.row][each.column]; });
      });
}

constexpr family matrix_move_table[] = {{"ldmatrix", move_shared_matrices<false>},
                                        {"stmatrix", move_shared_matrices<true>},
                                        {"movmatrix", transpose}};

}  // namespace

action move_wmma_matrix(decoder& d, bool stores) {
  const char matrix = "abcc"[d.take_one({"a", "b", "c", "d"})];
  // Our B is the transpose of the manual's.
  const bool lines_are_rows = (d.take_one({"row", "col"}) == 0) != (matrix == 'b');
  const product_shape shape = take_shape(d);
  const ptx::type type = matrix == 'c' ? take_accumulator_type(d) : take_factor_type(d);
  const address_operand where = d.address(stores ? 0 : 1, d.take_space());
  const matrix_move move{take_wmma_fragment(d, stores ? 1 : 0, matrix, shape, type, !stores), lines_are_rows,
                         stores, where.space};
  const reg stride = d.operand_count() > 2 ? d.input(2) : d.linker.literal(move.line_length());
  return in_whole_warp(d, [=](warp& w) {
    const auto start_and_step = [&](int lane) {
      return std::pair(where.generic(w, lane), u64{static_cast<u32>(w.values(stride)[lane])} * type.bytes());
    };
    const auto [start, step] = start_and_step(0);
    per_lane<u64> lines;
    for (int lane = 0; lane < warp_size; ++lane) {
      if (start_and_step(lane) != start_and_step(0)) {
        raise_fault(w, lane, "warp-misuse", "runs it",
                    fmt::format("lanes 0 and {} give wmma different pointers or strides", lane),
                    "work them out from the warp's number, not the thread's");
      }
      lines[lane] = start + lane * step;
    }
    move.run(w, lines);
  });
}

family_list matrix_move_families() { return matrix_move_table; }

}  // namespace checker::machine
