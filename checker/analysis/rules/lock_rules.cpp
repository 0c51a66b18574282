#include "analysis/rules/lock_rules.hpp"

#include <ranges>

#include <fmt/core.h>

#include "analysis/access/explanations.hpp"
#include "machine/memory/addressing.hpp"

namespace checker::analysis {
namespace {

using holding = lock_state::holding;

/// A loop of cas that updates a value looks like a lock that is never given back, so the oldest are forgotten.
constexpr std::size_t most_held_in_block = 64;
constexpr std::size_t most_compared = 4;
constexpr std::size_t most_displaced = 1 << 16;

bool is_holder(const critical_section& section, const record& what) {
  return section.warp == what.warp && section.lane == what.lanes;
}

/// The holder may have others work for it, after a barrier.
bool covers(const lock_state& locks, const critical_section& section, u32 warp) {
  return section.warp == warp || locks.last_barrier > section.start;
}

void acquire(critical_section& section, machine::ordering how, u32 time) {
  for (int scope = 0; how.acquires() && scope <= static_cast<int>(how.scope); ++scope)
    section.acquired_at[scope] = std::min(section.acquired_at[scope], time);
}

/// Those that ended first after the access, which may or may not hold it.
auto sections_after(const actor& who, const record& what) {
  std::span<const critical_section> all;
  if (who.sections) all = *who.sections;
  all = {std::ranges::lower_bound(all, what.time, {}, &critical_section::end), all.end()};
  return all.first(std::min(all.size(), most_held_in_block));
}

bool is_data(const traits& a, const traits& b) {
  const auto polls = [](const traits& how) {
    return how.use == machine::value_use::polls || (how.modifies && how.observes);
  };
  return !a.strong || !b.strong || (a.is_volatile && b.is_volatile && !polls(a) && !polls(b));
}

}  // namespace

std::string lock_rules::place_of(const block_state& b, u64 address) const {
  return machine::describe_address(world_, &b.source.launch, address);
}

void lock_rules::on_read(const machine::warp& w, const record& what, machine::ordering how,
                         const signal& place, u64 address) {
  block_state& b = state_of(w.block);
  lock_state& locks = b.locks;
  for (holding& each : locks.held) {
    if (each.section.lock == address && is_holder(each.section, what)) acquire(each.section, how, what.time);
  }
  if (!place.is_lock) {
    if (locks.is_handed_over) locks.certain.join(place.released_to_any());
    return;
  }
  // What the blocks of a cluster tell each other is not followed.
  if (locks.is_handed_over || w.block.cluster.blocks.size() != 1) return;
  locks.is_handed_over = true;
  for (const warp_threads& each : b.warps) locks.certain.join(each.known_or_observed());
}

bool lock_rules::on_write(const machine::warp& w, const current_access& now, machine::ordering how,
                          const word_change& change, u64 address) {
  block_state& b = state_of(w.block);
  std::vector<holding>& held = b.locks.held;
  if (!change.after || *change.after == change.before) return false;
  const auto own = std::ranges::find_if(held, [&](const holding& each) {
    return each.section.lock == address && is_holder(each.section, now.what);
  });
  if (own != held.end()) {
    holding ended = *own;
    held.erase(own);
    if (*change.after == ended.free_value) {
      expect_release(w, now.what, how, ended);
      ended.section.end = now.what.time;
      if (!b.who.sections) b.who.sections = std::make_shared<std::vector<critical_section>>();
      b.who.sections->push_back(ended.section);
      return true;
    }
  }
  if (!change.is_exchange || now.how.use == machine::value_use::data) return false;
  if (held.size() == most_held_in_block) held.erase(held.begin());
  // What follows must have a later time than what went before.
  const u32 start = b.tick();
  held.push_back({{address, now.what.site, now.what.warp, now.what.lanes, start}, change.before});
  acquire(held.back().section, how, start);
  return false;
}

void lock_rules::on_fence(const machine::warp& w, machine::ordering how) {
  block_state& b = state_of(w.block);
  for (holding& each : b.locks.held) {
    if (covers(b.locks, each.section, w.index)) acquire(each.section, how, b.time);
  }
}

void lock_rules::on_barrier(const machine::warp& w) {
  block_state& b = state_of(w.block);
  b.locks.last_barrier = b.time;
}

void lock_rules::expect_release(const machine::warp& w, const record& unlock, machine::ordering how,
                                const holding& held) {
  const record& access = held.last_shared_access;
  if (!access || (how.releases() && how.scope >= held.needed)) return;
  const clock released = threads_of(w).fenced(unlock.lanes, held.needed).order;
  if (unknown_lanes(released, access.actor, strand::accesses, access.warp, access.lanes, access.time) == 0)
    return;
  out_.add(report::kind::lock_race, access, unlock, [&]() -> wording {
    return {
        fmt::format(
            "the lock {} is given back with no release of {} scope after an access that other holders share",
            place_of(state_of(w.block), held.section.lock), name_of(held.needed)),
        fmt::format("give it back with a release, or after a fence, of {} scope", name_of(held.needed)),
        action_of(past_.traits_of(access)), "gives the lock back"};
  });
}

bool lock_rules::is_certain(const block_state& b, const record& earlier) const {
  const auto knows = [&](u32 warp, lane_mask lanes, u32 time) {
    return (earlier.actor == b.who.block && time < b.locks.last_barrier) ||
           unknown_lanes(b.locks.certain, earlier.actor, strand::accesses, warp, lanes, time) == 0;
  };
  // Who knows that another has taken the lock can only come after it.
  return knows(earlier.warp, earlier.lanes, earlier.time) ||
         std::ranges::any_of(
             sections_after(past_.actor_of(earlier.actor), earlier),
             [&](const critical_section& each) { return knows(each.warp, each.lane, each.start); });
}

// Which thread takes a lock first is luck. So two conflicting accesses that are ordered only by a lock's hand-over must both hold that lock. The block's
// `certain` clock has only what would be known in any order of the holders. It returns whether this access depends on the earlier one, since
// from then on the program has seen which came first, and may rely on it.
bool lock_rules::compare(block_state& b, const record& earlier, const current_access& now, u64 address) {
  const traits& how = past_.traits_of(earlier);
  const actor& who = past_.actor_of(earlier.actor);
  const bool is_own = earlier.actor == now.what.actor && earlier.warp == now.what.warp &&
                      (earlier.lanes & now.what.lanes) != 0;
  if (is_own || who.task != now.who.task || how.is_asynchronous || how.barrier != barrier_role::none ||
      is_certain(b, earlier) || races_.relate(earlier, now).relation != relation::ordered)
    return false;
  if (b.locks.displaced.size() < most_displaced) b.locks.displaced[address][how.writes ? 1 : 0] = earlier;
  if (!how.writes && !now.how.writes) return false;
  const bool depends = how.writes != now.how.writes || how.modifies || now.how.modifies;
  const auto sections = sections_after(who, earlier);
  if (!is_data(how, now.how))
    return depends && std::ranges::count(sections, address, &critical_section::lock) == 0 &&
           std::ranges::none_of(b.locks.held,
                                [&](const holding& each) { return each.section.lock == address; });

  const memory_scope needed = scope_between(who, now.who);
  for (holding& held : b.locks.held) {
    const auto theirs = std::ranges::find_if(sections, [&](const critical_section& each) {
      return each.lock == held.section.lock && each.start < earlier.time;
    });
    if (theirs == sections.end() || !covers(b.locks, held.section, now.what.warp)) continue;
    held.last_shared_access = now.what;
    held.needed = std::max(held.needed, needed);
    if (theirs->acquired_at[static_cast<int>(needed)] > earlier.time) {
      const record take{earlier.actor, theirs->start, theirs->site, theirs->warp, theirs->lane};
      out_.add(report::kind::lock_race, earlier, now.what, [&]() -> wording {
        return {fmt::format("two accesses {} hold one lock, but no acquire of {} scope follows its taking at "
                            "{}; that thread only "
                            "happened to be first",
                            place_of(b, address), name_of(needed), past_.line_of(take)),
                fmt::format("take the lock with an acquire, or before a fence, of {} scope", name_of(needed)),
                action_of(how), action_of(now.how)};
      });
    }
    return depends;
  }
  out_.add(report::kind::lock_race, earlier, now.what, [&]() -> wording {
    return {
        fmt::format("{} {} hold no lock in common, and are ordered only by who happened to take a lock first",
                    how.writes && now.how.writes ? "two writes" : "a read and a write", place_of(b, address)),
        "hold the same lock for both", action_of(how), action_of(now.how)};
  });
  return false;
}

void lock_rules::check(block_state& b, const cell& c, const current_access& now, u64 address) {
  if (now.how.is_asynchronous || now.how.barrier != barrier_role::none || !now.who.task->is_checked) return;
  std::vector<record> earlier{c.write, c.read};
  if (const auto found = b.locks.displaced.find(address); found != b.locks.displaced.end()) {
    for (const record& each : found->second) {
      if (each != c.write && each != c.read) earlier.push_back(each);
    }
  }
  for (std::size_t i = 0; c.others && i < c.others->groups.size(); ++i) {
    const std::span entries(c.others->groups[i].entries);
    for (const access_group::entry& each : entries.last(std::min(entries.size(), most_compared)))
      earlier.push_back(each.what);
  }
  bool depends = false;
  for (const record& each : earlier) depends = (each && compare(b, each, now, address)) || depends;
  if (depends) b.locks.certain.join(threads_of(b.source.warps[now.what.warp]).known_or_observed());
}

}  // namespace checker::analysis
