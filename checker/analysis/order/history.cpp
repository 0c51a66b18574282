#include "analysis/order/history.hpp"

#include <algorithm>
#include <filesystem>

#include "ptx/errors.hpp"
#include "report/names.hpp"

namespace checker::analysis {

u32 history::add_actor(const actor& fresh) {
  const std::scoped_lock held(lock_);
  if (next_actor() == ~u32{0})
    throw refusal("the program has run more blocks than can be checked. Check fewer kernels in one run");
  actors_.push_back(fresh);
  return next_actor() - 1;
}

void history::add_site(site fresh) {
  if (sites_.size() >> site_bits != 0)
    throw refusal(
        "the program has run more instructions that access memory than can be checked. Check fewer kernels "
        "in one run");
  if (own_process != 0) fresh.for_others = std::make_unique<portable_place>(portable_form_of(fresh));
  sites_.push_back(std::move(fresh));
}

history::portable_place history::portable_form_of(const site& which) {
  if (which.in_host != nullptr) return {{}, {}, host::portable_stack(*which.in_host)};
  const ptx::instruction* source = which.path[0]->source;
  return {source != nullptr ? source->name() : "ret", machine::lines_of(which.path), {}};
}

record history::adopt(const history& other, const record& what, task& copied_task) {
  const site& original = other.sites_[what.site];
  const u32 number = original.in_host != nullptr ? site_of_host(original.how, *original.in_host)
                                                 : intern(original.path, original.how);
  const u32 who = add_actor({.task = &copied_task,
                             .block_index = other.actor_of(what.actor).block_index,
                             .block = next_actor(),
                             .cluster = next_actor(),
                             .finished = true});
  return {who, 1, number, what.warp, what.lanes};
}

u32 history::intern(path_view path, const traits& how) {
  constexpr u64 slots_tried = 4;
  u64 hash = (how.writes ? 1 : 0) + 2 * static_cast<u64>(how.barrier);
  for (const machine::instruction* each : path) hash = (hash + std::bit_cast<u64>(each)) * 0x9e3779b97f4a7c15;
  std::atomic<u32>* slot = nullptr;
  for (u64 i = 0; i < slots_tried; ++i) {
    slot = &recent_sites_[((hash >> 40) + i) % recent_sites_.size()];
    const u32 number = slot->load(std::memory_order_acquire);
    if (number == 0) break;
    // Most paths have one instruction, for which a call of memcmp would take longer than all the rest.
    const site& known = sites_[number];
    if (known.how == how && known.process == own_process && known.path.size() == path.size() &&
        (path.size() == 1 ? known.path[0] == path[0] : std::ranges::equal(known.path, path)))
      return number;
  }

  const std::scoped_lock held(lock_);
  const auto [entry, is_new] = site_numbers_.try_emplace({own_process, {path.begin(), path.end()}, how},
                                                         static_cast<u32>(sites_.size()));
  if (is_new) add_site({{path.begin(), path.end()}, how});
  slot->store(entry->second, std::memory_order_release);
  return entry->second;
}

u32 history::site_of(const machine::warp& w, int lane, const traits& how) {
  if (w.is_in_call(lane)) return intern(w.path_of(lane), how);
  return intern(std::array{&w.instruction_of(lane)}, how);
}

u32 history::site_of_host(const traits& how, const host::call_stack& at) {
  const auto [entry, is_new] =
      host_site_numbers_.try_emplace({own_process, at, how}, static_cast<u32>(sites_.size()));
  if (is_new) add_site({{}, how, own_process, &std::get<host::call_stack>(entry->first)});
  return entry->second;
}

report::site history::describe(const record& what, std::string action) const {
  const actor& who = actor_of(what.actor);
  const site& at = sites_[what.site];
  portable_place place = at.for_others ? *at.for_others : portable_form_of(at);
  report::site result;
  static_cast<report::submission&>(result) = *who.task;
  result.action = std::move(action);
  if (place.in_host) {
    result.instruction = who.task->name;
    result.lines = host::lines_of(*place.in_host);
    // The host's threads meet only their own process's memory.
    if (result.lines.empty() && at.how.by_host_thread)
      result.action += ", at " + host::offset_of(*at.in_host);
    return result;
  }
  result.kernel = who.task->name;
  result.block = who.block_index;
  result.thread =
      who.task->shape.block.point(what.warp * machine::warp_size + machine::first_lane(what.lanes));
  result.instruction = place.instruction;
  result.lines = std::move(place.lines);
  return result;
}

std::string history::line_of(const record& what) const {
  const report::site at = describe(what, {});
  if (at.lines.empty()) return at.instruction;
  const report::source_line& own = at.lines[report::own_line_of(at)];
  return std::filesystem::path(own.file).filename().string() + ":" + std::to_string(own.line);
}

std::string history::barrier_before(const record& what) const {
  const machine::instruction* const first = actor_of(what.actor).task->code;
  const machine::instruction* const access = sites_[what.site].path.back();
  for (const machine::instruction* at = access; at != first && at[-1].function == access->function;) {
    if (!(--at)->operation.is(machine::operation_kind::barrier)) continue;
    std::string lines;
    for (const report::source_line& each : machine::lines_of({at})) lines += std::to_string(each.line) + " ";
    return lines.empty() ? std::to_string(at - first) : lines;
  }
  return "";
}

std::optional<u32> history::pc_of(const record& what) const {
  const task& its_task = *actor_of(what.actor).task;
  if (its_task.code == nullptr || is_foreign(what) || !traits_of(what).is_threads_own()) return std::nullopt;
  return sites_[what.site].path[0] - its_task.code;
}

void history::forget_tasks() {
  first_actor_ = next_actor();
  actors_.clear();
  tasks_.clear();
}

}  // namespace checker::analysis
