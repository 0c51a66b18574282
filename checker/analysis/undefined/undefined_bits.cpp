#include "analysis/undefined/undefined_bits.hpp"

namespace checker::analysis {
namespace {

using machine::per_lane;
using partial_taint = undefined_state::partial_taint;

struct register_values {
  std::vector<per_lane<u64>> rows;
  std::vector<lane_mask> predicates;
};

register_values read(machine::warp& w, std::span<const machine::reg> rows,
                     std::span<const machine::predicate> predicates) {
  register_values all;
  for (const machine::reg each : rows)
    std::copy_n(w.values(each), machine::warp_size, all.rows.emplace_back().begin());
  for (const machine::predicate each : predicates) all.predicates.push_back(w.test(each) ^ each.flip);
  return all;
}

/// The results, if the undefined bits of the inputs are flipped wherever `flips(value)` has a 1.
template <class Flips>
register_values try_with(machine::warp& w, const undefined_registers& undefined,
                         const machine::instruction& next, lane_mask lanes, Flips flips) {
  const machine::data_flow& flow = *next.flow;
  std::vector<machine::reg> rows = flow.outputs;
  std::ranges::copy_if(flow.inputs, std::back_inserter(rows),
                       [&](machine::reg each) { return undefined.partial_of(each) != nullptr; });
  const register_values before = read(w, rows, flow.predicate_outputs);
  for (std::size_t i = flow.outputs.size(); i < rows.size(); ++i) {
    machine::for_each_lane(lanes, [&](int lane) {
      const u64 value = before.rows[i][lane];
      w.values(rows[i])[lane] = value ^ (flips(value) & undefined.partial_of(rows[i])->bits[lane]);
    });
  }
  next.run(w, lanes);
  register_values results = read(w, flow.outputs, flow.predicate_outputs);
  for (std::size_t i = 0; i < rows.size(); ++i) std::ranges::copy(before.rows[i], w.values(rows[i]));
  for (std::size_t i = 0; i < before.predicates.size(); ++i)
    w.set(flow.predicate_outputs[i], lanes, before.predicates[i]);
  return results;
}

bool are_whole_bytes(u64 bits) {
  constexpr u64 low_bit_of_each = 0x0101'0101'0101'0101;
  return bits == (bits & low_bit_of_each) * 0xff;
}

}  // namespace

undefined_bits follow_bits(machine::warp& w, const undefined_registers& undefined,
                           const machine::instruction& next, lane_mask lanes) {
  using enum machine::operation_kind;
  const machine::data_flow& flow = *next.flow;
  undefined_state::taint inputs;
  for (const machine::reg each : flow.inputs) {
    if (const partial_taint* some = undefined.partial_of(each))
      merge(inputs, {some->lanes() & lanes, some->from});
  }
  // Arithmetic on a value that is wholly undefined has nothing more to show.
  for (const machine::reg each : next.operation.is(arithmetic, convert_float)
                                     ? std::span(flow.inputs)
                                     : std::span<const machine::reg>())
    inputs.lanes &= ~undefined.of(each, lanes).lanes;
  if (inputs.lanes == 0) return {};
  // It cannot be tried, as it may do more than compute.
  if (!next.operation.only_computes()) return {.spoilt = inputs};

  const register_values usual = try_with(w, undefined, next, inputs.lanes, [](u64) { return u64{0}; });
  undefined_bits found{std::vector(flow.outputs.size(), partial_taint{{}, inputs.from}),
                       std::vector(flow.predicate_outputs.size(), undefined_state::taint{0, inputs.from})};
  // All ones and all zeros are the extremes of a number, and a shift or a mask shows each bit in one of the two.
  for (const u64 fill : {u64{0}, ~u64{0}}) {
    const register_values other =
        try_with(w, undefined, next, inputs.lanes, [&](u64 value) { return value ^ fill; });
    for (std::size_t i = 0; i < found.outputs.size(); ++i)
      machine::for_each_lane(inputs.lanes, [&](int lane) {
        found.outputs[i].bits[lane] |= usual.rows[i][lane] ^ other.rows[i][lane];
      });
    for (std::size_t i = 0; i < found.predicates.size(); ++i)
      found.predicates[i].lanes |= (usual.predicates[i] ^ other.predicates[i]) & inputs.lanes;
  }
  // A few trials cannot find the one value that makes two numbers equal. Only a comparison of pairs has a half that may be clean.
  if (found.predicates.size() == 1) found.predicates[0].lanes = inputs.lanes;
  for (undefined_state::taint& each : found.predicates) each.from.is_computed = true;
  for (partial_taint& each : found.outputs) {
    // A compiler multiplies by shifting.
    const bool is_scaled =
        next.operation.is(extract_bits) && !std::ranges::all_of(each.bits, are_whole_bytes);
    each.from.is_computed =
        each.from.is_computed || is_scaled || next.operation.is(arithmetic, convert_float);
  }
  return found;
}

}  // namespace checker::analysis
