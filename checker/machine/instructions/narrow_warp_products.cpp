#include "machine/instructions/narrow_warp_products.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "machine/async/register_scales.hpp"
#include "machine/instructions/floats.hpp"
#include "machine/instructions/matrix_operands.hpp"
#include "machine/instructions/whole_warp.hpp"

namespace checker::machine {
namespace {

using byte_values = std::array<double, 256>;

/// The value of each byte, if an element starts `Shift` bits into it.
template <const ptx::type& Type, int Shift = 0>
const byte_values& values_of_bytes() {
  static const byte_values table = [] {
    byte_values values{};
    for (u64 bits = 0; bits < values.size(); ++bits) values[bits] = to_double(bits >> Shift, Type);
    return values;
  }();
  return table;
}

/// Each element has a byte to itself, and an e2m1 lies in the middle of that byte.
const byte_values& take_padded_type(decoder& d) {
  // The order of the modifiers says which matrix a type is of.
  const std::string_view next = d.first_modifier([](std::string_view each) { return each.starts_with('e'); });
  d.require(d.take(next));
  if (next == "e4m3") return values_of_bytes<ptx::e4m3>();
  if (next == "e5m2") return values_of_bytes<ptx::e5m2>();
  if (next == "e3m2") return values_of_bytes<ptx::e3m2>();
  if (next == "e2m3") return values_of_bytes<ptx::e2m3>();
  d.require(next == "e2m1");
  return values_of_bytes<ptx::e2m1, 2>();
}

/// The operands `scale-data, {byte-id, thread-id}`.
struct scale_operands {
  const byte_values* values;
  int scales_in_row;
  reg data;
  std::array<reg, 2> selectors;

  register_scales select(warp& w, int rows) const {
    const auto selectors_of = [&](int lane) {
      return std::pair<int, int>(static_cast<u16>(w.values(selectors[0])[lane]),
                                 static_cast<u16>(w.values(selectors[1])[lane]));
    };
    const auto [byte, thread] = selectors_of(0);
    const int lanes_in_quad = rows / 8;
    for (int lane = 0; lane < warp_size; ++lane) {
      const auto [own_byte, own_thread] = selectors_of(lane);
      if (own_byte == byte && own_thread == thread && byte < 4 && byte % scales_in_row == 0 &&
          thread * lanes_in_quad < 4)
        continue;
      raise_fault(
          w, lane, "warp-misuse", "runs it",
          fmt::format("lane {} gives mma the selectors {{{}, {}}} for the scales of {}", lane, own_byte,
                      own_thread, rows == 16 ? 'A' : 'B'),
          fmt::format("give all lanes one byte-id, which is below 4 and a multiple of {}, and one thread-id "
                      "below {}",
                      scales_in_row, 4 / lanes_in_quad));
    }
    return {data, rows, scales_in_row, byte, thread * lanes_in_quad};
  }
};

struct narrow_factor {
  fragment held;
  const byte_values* values;
  std::optional<scale_operands> scaling = {};

  std::optional<register_scales> scales(warp& w) const {
    return scaling ? std::optional(scaling->select(w, held.rows)) : std::nullopt;
  }

  /// A double holds an element times its scale exactly.
  dense_matrix scaled_values(warp& w, const std::optional<register_scales>& from, orientation how) const {
    constexpr int most_rows = 16, most_scales = 4;
    std::array<std::array<double, most_scales>, most_rows> scale_of;
    for (int row = 0; row < held.rows; ++row) {
      scale_of[row].fill(1);
      if (!from || !scaling) continue;
      const u64 bytes = w.values(from->holder)[from->lane_of(row)] >> 8 * from->first_byte;
      // Where a row has fewer scales, each stands for several quarters.
      for (int quarter = 0; quarter < most_scales; ++quarter)
        scale_of[row][quarter] =
            (*scaling->values)[static_cast<u8>(bytes >> 8 * (quarter * from->scales_in_row / most_scales))];
    }
    const bool is_transposed = how == orientation::transposed;
    const int down = is_transposed ? 1 : held.columns, across = is_transposed ? held.rows : 1;
    const int quarter_shift = std::countr_zero(static_cast<u32>(held.columns / most_scales));
    dense_matrix all(held.elements.size());
    held.read(w, held.elements, [&](const fragment::element& each, u64 bits) {
      all[each.row * down + each.column * across] =
          (*values)[bits] * scale_of[each.row][each.column >> quarter_shift];
    });
    return all;
  }
};

narrow_factor take_narrow_factor(decoder& d, std::size_t operand, int rows, int depth, bool is_padded) {
  d.require(is_padded || d.take("e2m1"));
  const byte_values& values = is_padded ? take_padded_type(d) : values_of_bytes<ptx::e2m1>();
  const ptx::type stored{ptx::type_kind::bits, is_padded ? 8 : 4};
  return {take_fragment(d, operand, factor_layout(rows, depth, stored, rows == 16), stored, false), &values};
}

void take_scales(decoder& d, narrow_mma_kind kind, narrow_factor& a, narrow_factor& b) {
  const std::optional<int> size = d.take_any({"scale_vec::1X", "scale_vec::2X", "scale_vec::4X"});
  const int usual = kind == narrow_mma_kind::mxf8f6f4 ? 1 : 2, count = size ? 1 << *size : usual;
  const bool are_powers = d.take_one({"ue4m3", "ue8m0"}) != 0;
  d.require(d.take("block_scale") && d.operand_count() == 8);
  d.require(kind == narrow_mma_kind::mxf4nvf4 ? size && count >= (are_powers ? 2 : 4)
                                              : are_powers && count == usual);
  const byte_values& values = are_powers ? values_of_bytes<ptx::ue8m0>() : values_of_bytes<ptx::ue4m3>();
  const auto operands_at = [&](std::size_t first) {
    const std::span<const ptx::operand> selectors = d.parts(first + 1);
    d.require(selectors.size() == 2);
    return scale_operands{&values, count, d.input(first), {d.input(selectors[0]), d.input(selectors[1])}};
  };
  a.scaling = operands_at(4);
  b.scaling = operands_at(6);
}

}  // namespace

action multiply_narrow_in_warp(decoder& d, narrow_mma_kind kind) {
  const bool is_padded = kind == narrow_mma_kind::f8f6f4 || kind == narrow_mma_kind::mxf8f6f4;
  const product_shape shape = take_shape(d);
  d.require(d.take("row") && d.take("col") && shape.m == 16 && shape.n == 8 &&
            shape.k == (is_padded ? 32 : 64));
  const fragment::layout sums = accumulator_layout(shape.m, shape.n);
  const fragment result = take_fragment(d, 0, sums, take_accumulator_type(d), true);
  narrow_factor a = take_narrow_factor(d, 1, shape.m, shape.k, is_padded);
  narrow_factor b = take_narrow_factor(d, 2, shape.n, shape.k, is_padded);
  const fragment added = take_fragment(d, 3, sums, take_accumulator_type(d), false);
  d.require(result.type.is_float() && added.type == result.type);
  if (kind != narrow_mma_kind::f8f6f4) take_scales(d, kind, a, b);
  return in_whole_warp(d, [=](warp& w) {
    const std::optional<register_scales> of_a = a.scales(w), of_b = b.scales(w);
    if (w.world.events != nullptr) {
      w.world.events->multiplied(w, {{.in_registers = &a.held, .scales = of_a ? &*of_a : nullptr},
                                     {.in_registers = &b.held, .scales = of_b ? &*of_b : nullptr},
                                     &added,
                                     result});
    }
    write_product(w, result, a.scaled_values(w, of_a, orientation::as_it_is),
                  b.scaled_values(w, of_b, orientation::transposed), values_of(w, added), 1, false);
  });
}

}  // namespace checker::machine
