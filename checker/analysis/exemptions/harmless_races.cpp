#include "analysis/exemptions/harmless_races.hpp"

#include <ranges>

#include "analysis/block_state.hpp"

namespace checker::analysis {

// A buffer has only a cluster's last value for each byte. If the cluster stored another one first, then its last store counts as a change.
bool harmless_races::keeps_value_in_batch(const current_access& now, const record& last_write,
                                          u64 address) const {
  const bool keeps_own_view = (now.keeps_value & now.what.lanes) != 0;
  const actor& writer = past_.actor_of(last_write.actor);
  if (!now.how.is_plain() || writer.cluster == now.who.cluster || writer.task->launch == nullptr)
    return keeps_own_view;
  const auto& [memory, buffers, access_bytes] = *now.batch;
  const std::byte* const place = memory.find(address)->bytes(address, 1);
  const auto others = buffers.first(buffers.size() - 1) | std::views::reverse;
  const auto latest = std::ranges::find_if(
      others, [&](const machine::store_buffer* each) { return each->written_to(place).has_value(); });
  if (latest == others.end()) return keeps_own_view;
  for (u64 i = 0; i < access_bytes - address % access_bytes; ++i) {
    const std::optional<std::byte> theirs = (*latest)->written_to(place + i);
    if (!theirs) break;
    if (theirs != buffers.back()->written_to(place + i)) return false;
  }
  return true;
}

audience harmless_races::audience_of_record(const record& earlier, const current_access& now) const {
  const clock& known = now.known.order;
  const strand which = past_.traits_of(earlier).strand;
  if (earlier.actor == now.who.block) {
    if (known.time_of(key::of_actor(earlier.actor, which)) >= earlier.time) return audience::block;
  } else if (const task& its_task = *past_.actor_of(earlier.actor).task; &its_task != now.who.task) {
    if (its_task.is_known_to(now.who.task->start)) return audience::task;
    if (its_task.is_known_to(known)) return audience::alike;
  }
  return unknown_lanes(known, earlier.actor, which, earlier.warp, earlier.lanes, earlier.time) == 0
             ? audience::alike
             : audience::nobody;
}

bool harmless_races::is_among(audience some, const record& seen_from, const current_access& now) const {
  switch (some) {
    case audience::nobody: return false;
    case audience::everyone: return true;
    case audience::task: return past_.actor_of(seen_from.actor).task == now.who.task;
    case audience::block: return seen_from.actor == now.who.block;
    case audience::alike: break;
  }
  if (seen_from.actor != now.who.block || now.block == nullptr) return false;
  // That thread knows no less now than it did then.
  clock both = now.block->warps[seen_from.warp].views.of(machine::first_lane(seen_from.lanes)).order;
  both.join(now.known.order);
  return both == now.known.order;
}

record harmless_races::after_no_change(const current_access& now, const record& last_write) const {
  const audience of_write = audience_of(last_write, now);
  const auto widened = [&](audience inherited) {
    return inherited > of_write && is_among(inherited, last_write, now) ? inherited : of_write;
  };
  record kept = now.what;
  kept.knows_value = widened(last_write.knows_value);
  kept.knows_older = widened(last_write.knows_older);
  return kept;
}

bool harmless_races::knows_value(const current_access& now, const record& last_write) const {
  // The read-only path may give whatever was there when the launch began.
  return (!now.how.is_non_coherent() || last_write.knows_value >= audience::task) &&
         is_among(last_write.knows_value, last_write, now);
}

excuse harmless_races::excuse_for(const record& earlier, const current_access& now, const record& last_write,
                                  bool is_same_value) const {
  const traits& how = past_.traits_of(earlier);
  if (!how.is_threads_own() || !now.how.is_threads_own() || past_.actor_of(earlier.actor).task->is_hosts ||
      now.who.task->is_hosts)
    return excuse::none;
  if (how.is_guess ? now.how.strong : now.how.is_guess && how.strong) return excuse::guess;
  if (!is_same_value || (how.writes && how.strong)) return excuse::none;
  return how.writes && now.how.writes && !is_among(last_write.knows_older, last_write, now)
             ? excuse::none
             : excuse::same_value;
}

}  // namespace checker::analysis
