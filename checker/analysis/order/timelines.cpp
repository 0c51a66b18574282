#include "analysis/order/timelines.hpp"

#include <algorithm>

namespace checker::analysis {
namespace {

/// Sharing a timeline only keeps clocks small, so it is not worth a long search.
constexpr u32 timelines_searched = 16;
constexpr int bits_for_own_timelines = 21;

}  // namespace

u32 timelines::choose(const task& fresh) {
  const auto can_extend = [&](u32 each) {
    return place{first_ + each, lengths_[each]}.is_known_to(fresh.start);
  };
  const auto last = last_of_stream_.find({fresh.device, fresh.stream});
  if (last != last_of_stream_.end() && can_extend(last->second)) return last->second;
  for (u32 each = timelines_of_host; each < std::min(in_use_, timelines_searched); ++each) {
    if (can_extend(each)) return each;
  }
  if (in_use_ == lengths_.size()) lengths_.push_back(0);
  return in_use_++;
}

void timelines::append(task& fresh, u32 timeline) {
  fresh.timeline = first_ + timeline;
  fresh.sequence = ++lengths_[timeline];
  for (std::vector<place>* places : {&frontier_, &unknown_to_host_}) {
    if (!places->empty() && places->back().timeline == fresh.timeline) places->pop_back();
    places->push_back({fresh.timeline, fresh.sequence});
  }
}

bool timelines::add(task& fresh) {
  while (!frontier_.empty() && frontier_.back().is_known_to(fresh.start)) frontier_.pop_back();
  const bool follows_all = frontier_.empty();
  append(fresh, choose(fresh));
  last_of_stream_[{fresh.device, fresh.stream}] = fresh.timeline - first_;
  // Nothing is known here of other processes' tasks.
  return follows_all && first_ == 0;
}

void timelines::add_host_access(task& fresh, bool is_in_host_function) {
  append(fresh, is_in_host_function ? 1 : 0);
}

bool timelines::are_all_known_to(const clock& host) {
  while (!unknown_to_host_.empty() && unknown_to_host_.back().is_known_to(host)) unknown_to_host_.pop_back();
  return unknown_to_host_.empty();
}

void timelines::move_to_process(u32 process) {
  first_ = process << bits_for_own_timelines;
  for (std::vector<place>* places : {&frontier_, &unknown_to_host_}) {
    for (place& each : *places) each.timeline += first_;
  }
}

clock timelines::renumbered(const clock& earlier) const {
  clock known;
  for (u32 each = 0; each < lengths_.size(); ++each) {
    if (const u32 time = earlier.time_of(key::of_timeline(each)); time != 0)
      known.join({key::of_timeline(first_ + each), time});
  }
  return known;
}

void timelines::forget() {
  in_use_ = timelines_of_host;
  last_of_stream_.clear();
  frontier_.clear();
  unknown_to_host_.clear();
}

}  // namespace checker::analysis
