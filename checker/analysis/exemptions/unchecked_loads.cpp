#include "analysis/exemptions/unchecked_loads.hpp"

#include <algorithm>
#include <ranges>

#include "machine/code/flow_graph.hpp"

namespace checker::analysis {
namespace {

using machine::flow_graph;
using machine::forward_slice;
using machine::operation_kind;
using machine::value_fate;

bool is_plain_in_global(const machine::instruction& at, operation_kind kind) {
  return at.flow && at.operation.is(kind) && at.operation.is_plain &&
         at.operation.space == ptx::state_space::global;
}

bool is_masked_store(const machine::instruction& at) {
  return at.is_guarded() && is_plain_in_global(at, operation_kind::store);
}

/// For each instruction, the first from which no jump, label or synchronisation parts it.
std::vector<u32> starts_of_straight_code(const flow_graph& flow) {
  std::vector<u32> starts;
  for (u32 at = 0; at < flow.code.size(); ++at) {
    const machine::operation& does = flow.code[at].operation;
    const bool goes_on = does.only_computes() || does.is_plain || does.is(operation_kind::shuffle);
    starts.push_back(at > 0 && goes_on && flow.block_of(at) == flow.block_of(at - 1) ? starts.back() : at);
  }
  return starts;
}

/// Whether no part of the value can last until the load runs again, in a loop: what is read must be freshly written.
bool is_fresh(const flow_graph& flow, u32 start, u32 load, const forward_slice& value) {
  std::set<u32> fresh;
  bool is_stale = false;
  for (u32 at = start; at <= *value.ends.rbegin(); ++at) {
    if (at > load)
      flow.code[at].for_each_read(
          [&](u32 name) { is_stale = is_stale || (value.names.contains(name) && !fresh.contains(name)); });
    if (!flow.code[at].is_guarded()) flow.code[at].for_each_write([&](u32 name) { fresh.insert(name); });
  }
  return !is_stale;
}

/// The value must not choose which threads store or shuffle, or where they store.
bool is_only_data(const flow_graph& flow, const forward_slice& value) {
  const auto has = [&](auto which) { return value.names.contains(name_of(which)); };
  const auto is_steered = [&](u32 at) {
    const machine::instruction& user = flow.code[at];
    if (user.operation.only_computes()) return false;
    const std::span inputs(user.flow->inputs);
    if (user.operation.is(operation_kind::warp_reduction)) return has(user.guard) || has(inputs.back());
    return has(user.guard) ||
           std::ranges::any_of(
               user.operation.is(operation_kind::shuffle) ? inputs.subspan(1) : user.flow->addresses, has);
  };
  return std::ranges::none_of(value.steps, is_steered) && std::ranges::none_of(value.ends, is_steered);
}

bool has_every_thread(const machine::block_lanes& some) {
  return std::ranges::count(some, machine::all_lanes) == std::ssize(some);
}

/// Adds the lanes whose values a shuffle may bring to those given. `distance` is set for a butterfly of a known one.
lane_mask with_shuffled(lane_mask lanes, std::optional<u32> distance) {
  if (!distance) return lanes != 0 ? machine::all_lanes : 0;
  lane_mask all = lanes;
  machine::for_each_lane(lanes, [&](int lane) {
    all |= machine::lane_bit(static_cast<int>((lane ^ *distance) % machine::warp_size));
  });
  return all;
}

/// The instructions on the paths from a branch to `join`, if they only compute and branch, and never come back.
std::optional<std::set<u32>> paths_between(const flow_graph& flow, u32 branch, u32 join) {
  std::set<u32> passed;
  for (std::vector<u32> open{branch}; !open.empty();) {
    const u32 at = open.back();
    open.pop_back();
    if (at == branch && !passed.empty()) return std::nullopt;
    if (at == join || !passed.insert(at).second) continue;
    if (at == flow.code.size()) return std::nullopt;
    const machine::instruction& step = flow.code[at];
    const bool jumps = step.flow && step.operation.is(operation_kind::branch);
    if (!jumps && !step.operation.only_computes()) return std::nullopt;
    if (jumps) open.push_back(step.flow->targets[0]);
    if (!jumps || step.is_guarded()) open.push_back(at + 1);
  }
  return passed;
}

/// What a branch chooses between, if its paths only compute before they join, as in the special cases of `logf`.
std::optional<std::set<u32>> chosen_by(const flow_graph& flow, u32 branch) {
  for (u32 at = branch; at < flow.code.size(); ++at) {
    const machine::instruction& step = flow.code[at];
    if (step.operation.only_computes()) continue;
    if (!step.flow || !step.operation.is(operation_kind::branch) || step.flow->targets[0] == branch) break;
    if (auto passed = paths_between(flow, branch, step.flow->targets[0])) return passed;
  }
  return std::nullopt;
}

/// No instruction before the result can run after the given one.
u32 earliest_after(const flow_graph& flow, u32 at) {
  // The loops are in the order of their ends.
  for (const flow_graph::loop& each : flow.loops | std::views::reverse) {
    if (each.last >= at) at = std::min(at, each.first);
  }
  return at;
}

/// All that a load's value reaches, if that ends only in masked stores. What is computed under a branch on the value counts as reached.
std::optional<forward_slice> follow_to_masked_stores(const flow_graph& flow, u32 load) {
  constexpr std::size_t most_names = 2048;
  std::set<u32> sources{load}, choices;
  // Before a loop, compilers copy one zero from register to register, which would seem to pass the value on.
  const u32 earliest = earliest_after(flow, load);
  const auto fate_at = [&](u32 at) {
    if (at < earliest) return value_fate::ends;
    const machine::operation& does = flow.code[at].operation;
    if (does.only_computes() || does.is(operation_kind::shuffle, operation_kind::warp_reduction))
      return value_fate::passes_on;
    if (is_masked_store(flow.code[at])) return value_fate::ends;
    std::optional<std::set<u32>> chosen = chosen_by(flow, at);
    if (!chosen) return value_fate::is_rejected;
    choices.insert(at);
    sources.merge(*chosen);
    return value_fate::ends;
  };
  for (;;) {
    const std::vector<u32> so_far(sources.begin(), sources.end());
    std::optional<forward_slice> value = flow.follow(so_far, fate_at, most_names);
    if (!value || !value->is_whole) return std::nullopt;
    if (sources.size() != so_far.size()) continue;
    std::erase_if(value->ends, [&](u32 at) { return at < earliest || choices.contains(at); });
    return value;
  }
}

/// The threads whose value from a load may be stored by some thread. Null if that is all of them, or if it has any other use.
std::shared_ptr<const machine::block_lanes> find_needing_threads(const flow_graph& flow,
                                                                 machine::thread_guards& guards, u32 load) {
  const std::optional<forward_slice> value = follow_to_masked_stores(flow, load);
  if (!value || value->ends.empty() || !is_only_data(flow, *value)) return nullptr;
  machine::block_lanes needing{};
  for (const u32 store : value->ends)
    std::ranges::transform(needing, guards.may_run(flow.code[store]), needing.begin(), std::bit_or());
  // Butterflies commute, so one pass over them in any order finds all the lanes.
  for (const u32 step : value->steps) {
    if (flow.code[step].operation.only_computes()) continue;
    const ptx::instruction& shuffle = *flow.code[step].source;
    const std::optional<u32> distance =
        shuffle.has("bfly") ? guards.constant_in(shuffle.operands[2]) : std::nullopt;
    for (lane_mask& each : needing) each = with_shuffled(each, distance);
  }
  return has_every_thread(needing) ? nullptr : std::make_shared<const machine::block_lanes>(needing);
}

masked_roles find_masked_roles(const machine::program& kernel) {
  const machine::routine& own = kernel.routines.back();
  const flow_graph& flow = *own.flow;
  masked_roles roles;
  if (std::ranges::none_of(flow.code, is_masked_store)) return roles;
  const std::vector<u32> starts = starts_of_straight_code(flow);
  const auto is_shuffle = [&](u32 at) { return flow.code[at].operation.is(operation_kind::shuffle); };
  machine::thread_guards guards(flow);
  // Most kernels have no spare threads, and to follow all their loads would be slow.
  const bool may_have_spare = std::ranges::any_of(flow.code, [&](const machine::instruction& each) {
    return is_masked_store(each) && !has_every_thread(guards.may_run(each));
  });
  for (u32 load = 0, count = 0; load < flow.code.size(); ++load) {
    if (!is_plain_in_global(flow.code[load], operation_kind::load)) continue;
    if (auto needing = may_have_spare ? find_needing_threads(flow, guards, load) : nullptr) {
      roles.resize(kernel.code.size());
      roles[own.entry + load].needed_by = std::move(needing);
    }
    const std::optional<forward_slice> value = flow.follow({&load, 1}, [&](u32 at) {
      if (at <= load || starts[at] != starts[load]) return value_fate::is_rejected;
      if (flow.code[at].operation.only_computes() || is_shuffle(at)) return value_fate::passes_on;
      return is_masked_store(flow.code[at]) ? value_fate::ends : value_fate::is_rejected;
    });
    if (!value || !value->is_whole || value->ends.empty() || !is_only_data(flow, *value) ||
        !is_fresh(flow, starts[load], load, *value))
      continue;
    roles.resize(kernel.code.size());
    masked_role& role = roles[own.entry + load];
    role.load = ++count;
    role.is_shuffled = std::ranges::any_of(value->steps, is_shuffle);
    for (const u32 store : value->ends) roles[own.entry + store].sources.push_back(&role);
  }
  return roles;
}

}  // namespace

void masked_loads::on_launch(const machine::program& kernel) {
  const auto [entry, is_new] = kernels_.try_emplace(kernel.routines.back().flow);
  if (is_new) entry->second = find_masked_roles(kernel);
}

void masked_loads::on_block_start(block_state& b) const {
  const masked_roles& roles = kernels_.at(b.source.launch.program.routines.back().flow);
  if (!roles.empty()) b.exempted = {&roles, std::vector<std::vector<deferred_load>>(b.warps.size())};
}

deferred_load& masked_loads::deferred_by(const machine::warp& w, const masked_role& load) {
  std::vector<deferred_load>& own = state_of(w.block).exempted.deferred[w.index];
  if (own.size() < load.load) own.resize(load.load);
  return own[load.load - 1];
}

bool masked_loads::defer(const machine::warp& w, const machine::instruction& at, const warp_access& access) {
  const masked_role* role = role_of(w, at);
  if (role == nullptr || role->load == 0) return false;
  // Lanes that wait at a shuffle may not have stored yet, while others of the warp come to the load.
  deferred_load& load = deferred_by(w, *role);
  load.what =
      access.what.only(access.what.lanes | (load.what.lanes & w.waiting(machine::wait_reason::meeting)));
  load.bytes = access.bytes;
  machine::for_lanes_in_parallel(access.what.lanes,
                                 [&](int lane) { load.addresses[lane] = access.addresses[lane]; });
  return true;
}

}  // namespace checker::analysis
