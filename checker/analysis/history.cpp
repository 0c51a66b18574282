#include "analysis/history.hpp"

#include <filesystem>

#include "ptx/errors.hpp"

namespace checker::analysis {

u32 history::add_actor(const actor& fresh) {
  if (next_actor() == ~u32{0})
    throw refusal("the program has run more blocks than can be checked. Check fewer kernels in one run");
  actors_.push_back(fresh);
  return next_actor() - 1;
}

u32 history::intern(machine::call_path path, const traits& how) {
  const auto [entry, is_new] = site_numbers_.try_emplace({path, how}, static_cast<u32>(sites_.size()));
  if (is_new) sites_.push_back({std::move(path), how});
  return entry->second;
}

u32 history::site_of(const machine::warp& w, int lane, const traits& how) {
  if (w.is_in_call(lane)) return intern(w.path_of(lane), how);
  std::vector<u32>& known = plain_sites_[&w.instruction_of(lane)];
  for (const u32 each : known) {
    if (sites_[each].how == how) return each;
  }
  return known.emplace_back(intern(w.path_of(lane), how));
}

report::site history::describe(const record& what, std::string action) const {
  const actor& who = actor_of(what.actor);
  const machine::call_path& path = sites_[what.site].path;
  report::site result;
  result.action = std::move(action);
  if (path.empty()) {
    result.instruction = who.task->name;
    return result;
  }
  result.kernel = who.task->name;
  result.block = who.block_index;
  result.thread =
      who.task->shape.block.point(what.warp * machine::warp_size + machine::first_lane(what.lanes));
  result.instruction = path[0]->source != nullptr ? path[0]->source->name() : "ret";
  result.lines = machine::lines_of(path);
  return result;
}

std::string history::line_of(const record& what) const {
  const report::site at = describe(what, {});
  if (at.lines.empty()) return at.instruction;
  return std::filesystem::path(at.lines[0].file).filename().string() + ":" + std::to_string(at.lines[0].line);
}

void history::forget_tasks() {
  first_actor_ = next_actor();
  actors_.clear();
  tasks_.clear();
}

}  // namespace checker::analysis
