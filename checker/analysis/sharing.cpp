// The analyser's part in memory that processes share.
#include "analysis/analyser.hpp"

namespace checker::analysis {
namespace {

/// No clock ever has it.
constexpr u32 timeline_of_endings = ~u32{0};

/// One task's accesses at one site.
struct unsettled_accesses {
  record sample;
  std::vector<std::pair<u64, u64>> spans;
};

/// In the order of each timeline's tasks, as `wide_ranges` wants them.
using unsettled_past = std::map<std::tuple<u32, u32, u32>, unsettled_accesses>;

unsettled_past unknown_to(const clock& host, const records& kept) {
  unsettled_past found;
  const auto add = [&](const record& what, u64 address, u64 bytes) {
    const task& owner = *kept.past.actor_of(what.actor).task;
    if (owner.is_known_to(host)) return;
    auto& spans = found.try_emplace({owner.timeline, owner.sequence, what.site}, unsettled_accesses{what, {}})
                      .first->second.spans;
    if (!spans.empty() && spans.back().second == address) {
      spans.back().second += bytes;
    } else {
      spans.emplace_back(address, address + bytes);
    }
  };
  for (const global_shadow::part& each : kept.shadow) {
    if (each.pages) each.pages->for_each_record(add);
  }
  kept.wide.for_each(add);
  return found;
}

}  // namespace

void analyser::take_over(analyser& earlier) {
  earlier.out_.flush();
  const u64 process_bits = u64{history::own_process} << machine::address_space::process_shift;
  timelines_ = std::move(earlier.timelines_);
  timelines_.move_to_process(history::own_process);
  host = renumbered(earlier.host);
  if (earlier.hosts().has_lost_sight()) hosts().lose_sight();
  records_.unwritten.take_over(earlier.records_.unwritten, process_bits);

  for (auto& [key, accesses] : unknown_to(earlier.host, earlier.records_)) {
    const task& original = *earlier.past_.actor_of(accesses.sample.actor).task;
    task& copy = add_task(original.name, original, {});
    copy.process = world_.process_name;
    copy.shape.block = original.shape.block;
    copy.is_hosts = original.is_hosts;
    copy.pool_time = original.pool_time;
    copy.timeline = timelines_.renumbered(original.timeline);
    copy.sequence = original.sequence;
    copy.after = renumbered(original.after);
    const record what = past_.adopt(earlier.past_, accesses.sample, copy);
    std::ranges::sort(accesses.spans);
    for (auto next = accesses.spans.begin(); next != accesses.spans.end();) {
      auto [start, end] = *next;
      for (; next != accesses.spans.end() && next->first <= end; ++next) end = std::max(end, next->second);
      records_.wide.add(copy, what, start | process_bits, end - start, past_.traits_of(what).writes);
    }
  }
}

void analyser::end_life(const char* name, const report::submission& sent, const host::call_stack& called_from,
                        u64 physical, u64 bytes) {
  task& ending = add_task(name, sent, {});
  ending.timeline = timeline_of_endings;
  ending.sequence = 1;
  // It may speak for a process that has died.
  ending.process_number = 0;
  const u32 site = past_.site_of_host({.writes = true, .lifetime = lifetime_event::free}, called_from);
  records_.wide.add(ending, {add_host_actor(ending), 1, site, 0, 1}, physical, bytes, true);
}

}  // namespace checker::analysis
