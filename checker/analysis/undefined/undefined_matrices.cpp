// How undefined values pass through matrix moves and products.
#include "analysis/undefined/undefined_places.hpp"
#include "analysis/undefined/undefined_values.hpp"
#include "machine/async/matrices.hpp"
#include "machine/async/register_scales.hpp"

namespace checker::analysis {
namespace {

using machine::lane_bit;
using taint = undefined_state::taint;
using registers = undefined_registers;

/// A register counts as undefined only if all its elements are, since it may hold one that is used beside padding.
template <class OriginOf>
void set_fragment(registers& undefined, const machine::fragment& held, OriginOf origin_of) {
  const std::size_t in_register = std::size_t{machine::warp_size} * 32 / held.type.bits;
  for (std::size_t first = 0; first < held.elements.size(); first += in_register) {
    taint value{machine::all_lanes, {}};
    for (const machine::fragment::element& each : std::span(held.elements).subspan(first, in_register)) {
      const std::optional<undefined_state::origin> from = origin_of(each);
      value = from ? taint{value.lanes, *from} : taint{value.lanes & ~lane_bit(each.lane), value.from};
    }
    undefined.set(held.elements[first].holder, machine::all_lanes, value);
  }
}

}  // namespace

void undefined_values::on_matrix_move(machine::warp& w, const machine::matrix_move_event& move) {
  const machine::fragment& held = move.held;
  const u64 size = held.type.bytes(), bits = move.packed_bits != 0 ? move.packed_bits : held.type.bits;
  const u64 line_bytes = bits * (move.lines_are_rows ? held.columns : held.rows) / 8;
  const std::span lines(move.lines.data(), move.lines_are_rows ? held.rows : held.columns);
  const auto address_of = [&](const machine::fragment::element& each) {
    return move.lines_are_rows ? lines[each.row] + bits * each.column / 8
                               : lines[each.column] + bits * each.row / 8;
  };
  registers undefined(w);
  if (!move.stores) {
    const bool has_all = std::ranges::all_of(
        lines, [&](u64 line) { return !is_shared(line) || is_all_defined(w, line, line_bytes); });
    if (has_all && !w.is_watched) return;
    return set_fragment(undefined, held, [&](const machine::fragment::element& each) {
      return has_all || !is_shared(address_of(each)) ? std::nullopt
                                                     : undefined_at(w, each.lane, address_of(each), size);
    });
  }
  for (const machine::fragment::element& each : held.elements) {
    const taint value = undefined.of(each.holder, lane_bit(each.lane));
    const u64 address = address_of(each);
    if (!is_shared(address)) {
      report_use(w, value, "stores it");
      if (global_.may_be_partial(address))
        global_.on_overwrite(address - address % unwritten_memory::word_bytes,
                             std::max(size, unwritten_memory::word_bytes));
      continue;
    }
    block_state& owner = owner_of(w.block.cluster, address);
    define(owner.undefined, owner, machine::shared_offset_of(address), size, value.lanes == 0);
    if (value.lanes != 0) owner.undefined.stored[machine::shared_offset_of(address)] = value.from;
  }
}

std::vector<std::optional<undefined_values::origin>> undefined_values::undefined_rows(
    machine::warp& w, const machine::factor& of, int lane) {
  std::vector<std::optional<origin>> rows;
  const auto mark = [&](int row, const origin& from) {
    rows.resize(std::max<std::size_t>(rows.size(), row + 1));
    rows[row] = from;
  };
  if (of.in_registers != nullptr && w.is_watched) {
    for (const machine::fragment::element& each : of.in_registers->without_repeats()) {
      if (const taint value = registers(w).of(each.holder, lane_bit(each.lane)); value.lanes != 0)
        mark(each.row, value.from);
    }
  }
  for (int row = 0; of.scales != nullptr && w.is_watched && row < of.scales->rows; ++row) {
    const registers undefined(w);
    const int lane = of.scales->lane_of(row);
    const undefined_state::partial_taint* some = undefined.partial_of(of.scales->holder);
    if (const taint value = undefined.of(of.scales->holder, lane_bit(lane)); value.lanes != 0) {
      mark(row, value.from);
    } else if (some != nullptr && (some->bits[lane] & of.scales->used_bits()) != 0) {
      mark(row, some->from);
    }
  }
  for (std::size_t i = 0; of.in_shared != nullptr && i < of.in_shared->chunks.size(); ++i) {
    const machine::shared_matrix::chunk& each = of.in_shared->chunks[i];
    const u64 bits = of.in_shared->type.bits;
    if (is_all_defined(w, each.address, of.in_shared->chunk_elements * bits / 8)) continue;
    for (int j = 0; j < of.in_shared->chunk_elements; ++j) {
      if (const std::optional<origin> from =
              undefined_at(w, lane, each.address + j * bits / 8, (bits + 7) / 8))
        mark(each.row + (of.in_shared->is_transposed ? j : 0), *from);
    }
  }
  return rows;
}

void undefined_values::on_product(machine::warp& w, const machine::product_event& product) {
  const auto of_a = undefined_rows(w, product.a), of_b = undefined_rows(w, product.b);
  if (of_a.empty() && of_b.empty() && !w.is_watched) return;
  registers undefined(w);
  const machine::fragment& result = product.result;
  std::vector<std::optional<origin>> origins(result.without_repeats().size());
  for (std::size_t i = 0; product.added != nullptr && i < origins.size(); ++i) {
    const machine::fragment::element& each = product.added->elements[i];
    if (const taint value = undefined.of(each.holder, lane_bit(each.lane)); value.lanes != 0)
      origins[each.row * result.columns + each.column] = value.from;
  }
  set_fragment(undefined, result, [&](const machine::fragment::element& each) {
    const auto in = [](const auto& rows, std::size_t which) {
      return which < rows.size() ? rows[which] : std::nullopt;
    };
    std::optional<origin> from = in(of_a, each.row)      ? of_a[each.row]
                                 : in(of_b, each.column) ? of_b[each.column]
                                                         : origins[each.row * result.columns + each.column];
    if (from) from->is_computed = true;
    return from;
  });
}

}  // namespace checker::analysis
