// Through registers, and the report. Memory, matrices and tensor memory have files of their own.
#include "analysis/undefined/undefined_values.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "analysis/undefined/undefined_bits.hpp"
#include "machine/memory/addressing.hpp"
#include "machine/memory/early_loads.hpp"
#include "machine/sync/meeting.hpp"

namespace checker::analysis {
namespace {

using machine::lane_bit;
using taint = undefined_state::taint;
using registers = undefined_registers;

/// The lanes in which an operand alone decides an `and` or an `or`.
lane_mask decided_by(machine::warp& w, const registers& undefined, const machine::data_flow& flow,
                     bool is_and) {
  lane_mask decided = 0;
  for (const machine::predicate each : flow.predicate_inputs)
    decided |= (is_and ? ~w.test(each) : w.test(each)) & ~undefined.of(each, machine::all_lanes).lanes;
  for (const machine::reg each : is_and ? flow.inputs : std::vector<machine::reg>()) {
    machine::for_each_lane(~undefined.of(each, machine::all_lanes).lanes,
                           [&](int lane) { decided |= w.values(each)[lane] == 0 ? lane_bit(lane) : 0; });
  }
  return decided;
}

/// It may put an element beside others, or pick one out.
bool is_packing(const machine::operation& does) {
  using enum machine::operation_kind;
  return does.is(move, convert_integer, convert_float, permute, insert_bits, bit_or, bit_table);
}

bool only_moves_bits(const machine::operation& does) {
  using enum machine::operation_kind;
  return does.only_computes() && !does.is(arithmetic, convert_float);
}

taint result_of(machine::warp& w, const registers& undefined, const machine::instruction& next,
                lane_mask lanes) {
  const machine::data_flow& flow = *next.flow;
  using enum machine::operation_kind;
  const machine::operation& does = next.operation;
  taint result;
  for (const machine::predicate each : flow.predicate_inputs) merge(result, undefined.of(each, lanes));
  for (std::size_t i = 0; i < flow.inputs.size(); ++i) {
    const lane_mask chosen = !does.is(select)
                                 ? machine::all_lanes
                                 : w.test(flow.predicate_inputs[0]) ^ (i == 0 ? 0 : machine::all_lanes);
    merge(result, undefined.of(flow.inputs[i], lanes & chosen));
  }
  if (result.lanes != 0 && does.is(bit_and, bit_or))
    result.lanes &= ~decided_by(w, undefined, flow, does.is(bit_and));
  if (result.lanes == 0 || !result.from.is_global()) return result;
  // A compiler multiplies by shifting.
  const bool is_scaled = does.is(extract_bits) && flow.inputs.size() == 2 &&
                         w.values(flow.inputs[1])[machine::first_lane(result.lanes)] % 8 != 0;
  result.from.is_computed = result.from.is_computed || !only_moves_bits(does) || is_scaled ||
                            (does.is(select) && undefined.of(flow.predicate_inputs[0], lanes).lanes != 0);
  // A register with a defined element is at most partly undefined, since that element may be the only one that is used.
  const std::size_t packed = does.is(permute, insert_bits) ? 2 : flow.inputs.size();
  for (std::size_t i = 0; is_packing(does) && i < std::min(packed, flow.inputs.size()); ++i) {
    lane_mask says_nothing = undefined.of(flow.inputs[i], lanes).lanes;
    if (does.is(permute))
      machine::for_each_lane(
          lanes, [&](int lane) { says_nothing |= w.values(flow.inputs[i])[lane] == 0 ? lane_bit(lane) : 0; });
    result.lanes &= says_nothing;
  }
  return result;
}

}  // namespace

void undefined_values::report_use(const machine::warp& w, const taint& value, const char* use) {
  if (value.lanes == 0) return;
  const u64 address = value.from.address;
  out_.add(
      value.from.is_in_tensor_memory   ? report::kind::unwritten_tensor_memory
      : value.from.is_global()         ? report::kind::unwritten_global
      : address != 0                   ? report::kind::unwritten_shared
      : value.from.is_index_of_failure ? report::kind::launch_control_misuse
                                       : report::kind::absent_lane,
      value.from.what, here(w, value.lanes), [&]() -> wording {
        if (value.from.is_in_tensor_memory) {
          return {
              fmt::format(
                  "a value is used that was read in lane {} and column {} of tensor memory, where nothing "
                  "had been written",
                  address / machine::tensor_columns, address % machine::tensor_columns),
              "write it first; the first tcgen05.mma into an accumulator must not add to it", "reads it",
              use};
        }
        if (value.from.is_index_of_failure) {
          return {"a block's index is used that was read from the answer to a request that cancelled nothing",
                  "ask is_canceled first, and use the index only if that is true", "reads it", use};
        }
        if (value.from.is_early) {
          return {fmt::format("a value is used that was read {} before the dependency wait, when nothing had "
                              "been written there",
                              machine::describe_address(w.world, &w.launch, address)),
                  machine::remedy_for_early_load, "reads it", use};
        }
        if (address != 0) {
          return {fmt::format("a value is used that was read {}, where nothing had been written",
                              machine::describe_address(w.world, &w.launch, address)),
                  value.from.is_global()
                      ? "write or clear it first, or keep what is not written from the result; a copy of "
                        "unwritten memory is unwritten too"
                      : "write every element that is read, tails included, and sync before reading",
                  "reads it", use};
        }
        return {
            "a value is used that was shuffled from a lane that has exited, does not exist, or is not in the "
            "mask",
            "use the result only where the source lane took part, or give the absent lanes a neutral value",
            "shuffles it", use};
      });
}

void undefined_values::on_instruction(machine::warp& w, const machine::instruction& next) {
  if (!next.flow) return;
  const machine::data_flow& flow = *next.flow;
  using enum machine::operation_kind;
  const machine::operation& does = next.operation;
  registers undefined(w);
  const lane_mask lanes = w.running() & w.test(next.guard);
  const taint guard = undefined.of(next.guard, w.running());
  if (!next.has_result()) report_use(w, guard, "branches on it");
  // Matrices take addresses from as many lanes as they have rows.
  const std::size_t matrices = does.is(matrix_move) ? flow.inputs.size() + flow.outputs.size() : 4;
  const auto addressing = static_cast<lane_mask>(lanes & machine::low_bits(static_cast<int>(8 * matrices)));
  for (const machine::reg each : flow.addresses) {
    taint address = undefined.of(each, addressing);
    if (const auto* some = undefined.partial_of(each))
      merge(address, {some->lanes() & addressing, some->from});
    report_use(w, address, "makes an address of it");
  }
  // These have events of their own.
  if (does.is(shuffle, store, reduction, atomic, warp_product, warpgroup_product, matrix_move, tensor_move))
    return;

  taint result = does.is(load) ? taint{} : result_of(w, undefined, next, lanes);
  if (!next.has_result()) return report_use(w, result, "depends on it");
  merge(result, guard);
  undefined_bits bits =
      undefined.has_partial() && !does.is(load) ? follow_bits(w, undefined, next, lanes) : undefined_bits{};
  bits.spoilt.from.is_computed = true;
  if (result.lanes == 0) result = bits.spoilt;
  for (std::size_t i = 0; i < flow.outputs.size(); ++i) {
    undefined.set(flow.outputs[i], lanes, result);
    if (!bits.outputs.empty()) undefined.add_partial(flow.outputs[i], bits.outputs[i]);
  }
  for (std::size_t i = 0; i < flow.predicate_outputs.size(); ++i) {
    taint own = bits.predicates.empty() ? taint{} : bits.predicates[i];
    merge(own, result);
    undefined.set(flow.predicate_outputs[i], lanes, own);
  }
}

void undefined_values::on_index_of_failure(machine::warp& w, lane_mask lanes) {
  registers undefined(w);
  const taint index{lanes, {.what = here(w, lanes), .is_index_of_failure = true}};
  for (const machine::reg each : w.instruction_of(machine::first_lane(lanes)).flow->outputs) {
    if (each.index != machine::sink_register.index) undefined.set(each, lanes, index);
  }
}

void undefined_values::on_shuffle(machine::warp& w, lane_mask lanes, const machine::per_lane<int>& sources) {
  lane_mask from_absent = 0;
  machine::for_each_lane(lanes, [&](int lane) { from_absent |= sources[lane] < 0 ? lane_bit(lane) : 0; });
  if (from_absent == 0 && !w.is_watched) return;
  registers undefined(w);
  taint result;
  if (from_absent != 0) result = {from_absent, {here(w, from_absent)}};
  undefined_state::partial_taint partial;
  machine::for_each_lane(lanes & ~from_absent, [&](int lane) {
    if (const auto* some = undefined.partial_of(w.meetings[sources[lane]]->inputs[0])) {
      partial.bits[lane] = some->bits[sources[lane]];
      partial.from = some->from;
    }
    const taint source = undefined.of(w.meetings[sources[lane]]->inputs[0], lane_bit(sources[lane]));
    if (source.lanes != 0) merge(result, {lane_bit(lane), source.from});
  });
  machine::for_each_lane(lanes, [&](int lane) {
    undefined.set(w.meetings[lane]->result, lane_bit(lane), {result.lanes & lane_bit(lane), result.from});
    undefined.set(w.meetings[lane]->result_predicate, lane_bit(lane), {});
    if (partial.bits[lane] == 0) return;
    undefined_state::partial_taint own{{}, partial.from};
    own.bits[lane] = partial.bits[lane];
    undefined.add_partial(w.meetings[lane]->result, own);
  });
}

}  // namespace checker::analysis
