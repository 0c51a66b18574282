#include "analysis/findings.hpp"

#include <algorithm>

#include "report/experiment.hpp"

namespace checker::analysis {
namespace {

std::vector<std::string> experiments_for(const history& past, const record& first, const record& second) {
  using report::experiment;
  const std::optional<u32> first_pc = past.pc_of(first), second_pc = past.pc_of(second);
  if (!first_pc || !second_pc) return {};
  const actor &early = past.actor_of(first.actor), &late = past.actor_of(second.actor);
  const experiment::place from{early.task->submission::launch, *first_pc};
  std::vector<std::string> all;
  if (past.traits_of(first).writes)
    all.push_back(to_text(
        experiment{experiment::methods::late_write, from, {late.task->submission::launch, *second_pc}}));
  const bool is_one_warp = first.actor == second.actor && first.warp == second.warp;
  const lane_mask lanes = is_one_warp ? first.lanes & ~second.lanes : machine::all_lanes;
  all.push_back(
      to_text(experiment{experiment::methods::late_thread, from, {}, early.block_index, first.warp, lanes}));
  return all;
}

}  // namespace

report::finding findings::describe(std::string_view kind, const record& first, const record& second,
                                   wording text) const {
  report::finding result;
  result.kind = kind;
  result.summary = std::move(text.summary);
  result.remedy = std::move(text.remedy);
  result.shape = text.shape;
  result.harmless_because = std::move(text.harmless_because);
  result.cause = std::move(text.cause);
  result.lacks_barrier = text.is_race && first.actor == second.actor;
  if (text.is_race) result.experiments = experiments_for(past_, first, second);
  if (first) result.sites.push_back(past_.describe(first, std::move(text.first_action)));
  result.sites.push_back(past_.describe(second, std::move(first ? text.second_action : text.first_action)));
  return result;
}

bool findings::count_again(const key& which) {
  if (drafts* held = drafts::of_this_thread) {
    const auto found = held->found_.find(which);
    if (found != held->found_.end()) {
      ++found->second.finding.count;
      return true;
    }
    // It needs no words.
    if (known_.contains(which)) add_new(which, {});
    return known_.contains(which);
  }
  const auto found = known_.find(which);
  if (found == known_.end()) return false;
  ++found->second.count;
  return has_counts_ = true;
}

void findings::add_new(const key& which, report::finding fresh) {
  if (drafts* held = drafts::of_this_thread) {
    held->found_.emplace(which, drafts::draft{{held->place_, held->found_.size()}, std::move(fresh)});
    return;
  }
  out_(fresh);
  fresh.count = 0;
  known_.emplace(which, std::move(fresh));
}

void findings::publish(const std::vector<drafts*>& all) {
  std::vector<std::pair<key, drafts::draft>> in_order;
  for (drafts* each : all) {
    std::ranges::move(each->found_, std::back_inserter(in_order));
    each->found_.clear();
  }
  std::ranges::sort(in_order, {}, [](const auto& each) { return each.second.first_seen; });
  for (auto& [which, draft] : in_order) {
    if (const auto found = known_.find(which); found != known_.end()) {
      found->second.count += draft.finding.count;
      has_counts_ = true;
    } else {
      add_new(which, std::move(draft.finding));
    }
  }
}

void findings::flush() {
  if (!std::exchange(has_counts_, false)) return;
  for (auto& [where, each] : known_) {
    if (each.count != 0) out_(each);
    each.count = 0;
  }
}

}  // namespace checker::analysis
