#include "analysis/rules/stale_read_rules.hpp"

#include <ranges>

#include "analysis/access/explanations.hpp"

namespace checker::analysis {
namespace {

/// Only the latest writes are looked at, or a sum that every thread adds to and then reads would take quadratic time. These are
/// those of several whole blocks, and a missing fence shows in any block's.
constexpr std::size_t most_writes_compared = 4096;

}  // namespace

bool stale_read_rules::announces(const flag_read& flag, const record& write,
                                 const current_access& now) const {
  const bool is_seen = flag.read.warp == now.what.warp || flag.read.time < now.what.time;
  if (!is_seen || !is_looked_at(flag.read) || flag.write.site == write.site) return false;
  if (flag.write.actor == write.actor) return flag.write.time >= write.time;
  // A counter also stands for the blocks that added to it earlier, of which the shadow may keep only one.
  const actor& writer = past_.actor_of(write.actor);
  return past_.traits_of(flag.write).modifies && writer.finished &&
         writer.task == past_.actor_of(flag.write.actor).task;
}

record stale_read_rules::find_missed_write(const cell& c, const current_access& now) const {
  const auto is_missed = [&](const record& write) {
    const auto announces_it = [&](const flag_read& each) { return announces(each, write, now); };
    return write && past_.traits_of(write).strong &&
           std::ranges::any_of(now.block->flag_reads, announces_it) &&
           races_.relate(write, now).relation == relation::unordered;
  };
  if (!c.others) return is_missed(c.write) ? c.write : record{};
  for (const access_group& group : c.others->groups) {
    if (!group.how.writes) continue;
    record previous;
    for (const access_group::entry& each :
         group.entries | std::views::reverse | std::views::take(most_writes_compared)) {
      // One lane stands for those that wrote together with it.
      if (std::exchange(previous, each.what.only(0)) != each.what.only(0) && is_missed(each.what))
        return each.what;
    }
  }
  return {};
}

bool stale_read_rules::follows_a_look(const cell& c, const current_access& now) const {
  const auto is_one = [&](const record& read) {
    return read && is_looked_at(read) && past_.actor_of(read.actor).task == now.who.task &&
           races_.relate(read, now).lanes != read.lanes;
  };
  if (!c.others) return is_one(c.read) || is_one(c.write);
  return std::ranges::any_of(c.others->groups, [&](const access_group& group) {
    return group.how.observes &&
           std::ranges::any_of(group.entries | std::views::reverse, is_one, &access_group::entry::what);
  });
}

void stale_read_rules::check(shadow_memory& memory, const current_access& now, u64 address) {
  if (now.block->flag_reads.empty() || !now.who.task->is_checked) return;
  memory.for_each_cell(address, now.how.element_bytes, false, [&](const cell& c, u64 at) {
    const record write = at == address ? find_missed_write(c, now) : record{};
    if (write && !follows_a_look(c, now)) report_stale_read(out_, past_, world_, write, now, address);
  });
}

}  // namespace checker::analysis
