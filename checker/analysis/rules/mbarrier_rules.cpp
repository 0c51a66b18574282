#include "analysis/rules/mbarrier_rules.hpp"

#include <fmt/core.h>

#include "machine/memory/addressing.hpp"

namespace checker::analysis {
namespace {

using machine::mbarrier_action;

/// Whether the clock knows that any of the record's lanes got that far.
bool knows_of_any(const clock& known, const record& what) {
  const auto unknown = [&](strand which, lane_mask lanes) {
    return unknown_lanes(known, what.actor, which, what.warp, lanes, what.time);
  };
  return unknown(strand::progress, unknown(strand::accesses, what.lanes)) != what.lanes;
}

wording overtaking(u32 phase) {
  return {fmt::format("phase {} can complete before this wait for the phase before it, which then never ends",
                      phase),
          "let no phase complete until all who wait for the one before have arrived again, here or on a "
          "second barrier",
          "waits", "arrives"};
}

wording after_invalidation(barrier_role role) {
  if (role == barrier_role::invalidate) {
    return {"it is invalidated twice, with no init between",
            "invalidate it once; the destructor of a barrier object does so too", "invalidates it",
            "invalidates it"};
  }
  return {"it is used after it was invalidated",
          "invalidate it only after its last use, or initialise it again and sync before the next",
          "invalidates it", "uses it"};
}

bool same_warp(const record& a, const record& b) { return a.actor == b.actor && a.warp == b.warp; }

}  // namespace

void mbarrier_rules::misuse(const block_state& owner, u64 address, mbarrier_state& state, const record& first,
                            const record& second, const wording& text) {
  if (std::exchange(state.is_broken, true)) return;
  out_.add(report::kind::barrier_misuse, first, second, [&] {
    const machine::launch& l = owner.source.launch;
    wording whole = text;
    whole.summary =
        fmt::format("the mbarrier {}: {}", machine::describe_address(l.world, &l, address), text.summary);
    return whole;
  });
}

mbarrier_rules::use mbarrier_rules::begin(const machine::warp& w, lane_mask lanes, u64 address,
                                          barrier_role role) {
  // Its users read the barrier, and its init and its end write it, so these must be ordered with them.
  const traits how{.writes = role != barrier_role::use, .barrier = role};
  accesses_.on_range(w, lanes, how, address, sizeof(machine::mbarrier));
  block_state& owner = owner_of(w.block.cluster, address);
  const use u{w, threads_of(w).now(past_.site_of(w, machine::first_lane(lanes), how), lanes), address, owner,
              owner.mbarriers[address]};
  if (role == barrier_role::init || u.state.is_live) return u;
  if (u.state.invalidation)
    misuse(owner, address, u.state, u.state.invalidation, u.who, after_invalidation(role));
  else if (!u.state.early_use)
    u.state.early_use = u.who;
  return u;
}

void mbarrier_rules::initialise(const use& u) {
  if (u.state.is_live) {
    misuse(u.owner, u.address, u.state, u.state.init, u.who,
           {"it is initialised again while it is live",
            "let one thread initialise it, and invalidate it before a new init", "initialises it",
            "initialises it"});
  } else if (u.state.early_use) {
    misuse(u.owner, u.address, u.state, u.state.early_use, u.who,
           {"it is used before its init", "sync all its users between the init and their first use",
            "uses it", "initialises it"});
  }
  const bool is_broken = u.state.is_broken;
  u.state = {};
  std::tie(u.state.is_live, u.state.is_broken, u.state.init) = std::tuple(true, is_broken, u.who);
}

void mbarrier_rules::check_arrival(const use& u, const machine::mbarrier_event& event) {
  mbarrier_state& state = u.state;
  const auto broken = [&](const record& other, const wording& text) {
    misuse(u.owner, u.address, state, other, u.who, text);
  };
  const machine::s64 pending = event.state.pending;
  if (event.arrivals > pending) {
    broken({}, {fmt::format("{} more arrive in phase {}, which lacks only {} of its {} arrivals",
                            event.arrivals, state.phase, pending, u64{event.state.expected}),
                "initialise it with the number of arrivals in a phase, and wait for each phase with the "
                "right parity",
                "arrives"});
  }
  if (!event.may_complete && event.arrivals == pending)
    broken({}, {"an arrival marked noComplete completes the phase", "use a plain arrive", "arrives"});
  if (state.phase == 0) return;

  const clock known = threads_of(u.w).known(u.who.lanes).order;
  const auto is_known = [&](const record& wait) {
    return same_warp(wait, u.who) || knows_of_any(known, wait);
  };
  if (std::ranges::any_of(state.waits, is_known)) return;
  broken(
      state.last_arrival,
      {fmt::format("a thread arrives in phase {} without knowing that anyone has waited for phase {}",
                   state.phase, state.phase - 1),
       "initialise it with the number of arrivals in a phase, and wait for each phase before arriving again",
       "arrives", "arrives"});
}

// The arrival follows the thread's work, which followed all that the thread knew, and those of its own accesses that a proxy fence covers.
void mbarrier_rules::commit_tensor_work(const use& u) {
  warp_threads& threads = threads_of(u.w);
  view news = threads.known(u.who.lanes);
  news.order.join(news.proxied[memory_space::shared]);
  for (const strand which : {strand::progress, strand::tensor_work})
    news.order.join(threads.mark(which, u.who.lanes));
  u.state.arriving[0].join(news);
  u.state.arrivals_knew.join(news.order);
}

void mbarrier_rules::arrive(const use& u, const machine::mbarrier_event& event) {
  mbarrier_state& state = u.state;
  warp_threads& threads = threads_of(u.w);
  const lane_mask lanes = u.who.lanes;
  const bool is_local = &u.owner.source == &u.w.block;
  if (state.is_live) check_arrival(u, event);
  state.last_arrival = u.who;
  for (const record& wait : state.waits) {
    if (same_warp(wait, u.who)) state.warps_arrived |= machine::lane_bit(u.w.index);
  }
  threads.block.who.has_published = threads.block.who.has_published || !is_local;

  if (event.action == mbarrier_action::arrive_after_tensor_work) return commit_tensor_work(u);
  const bool after_copies = event.action == mbarrier_action::arrive_when_copied;
  const memory_scope needed = is_local ? memory_scope::block : memory_scope::cluster;
  if (!after_copies && event.ordering.releases() && event.ordering.scope >= needed) {
    const view released = threads.release(lanes);
    state.arriving[is_local ? 0 : 1].join(released);
    state.arrivals_knew.join(released.order);
  } else {
    if (!after_copies) state.arriving[is_local ? 0 : 1].join(threads.fenced(lanes, needed));
    state.arrivals_knew.join(threads.known(lanes).order);
  }
  if (is_local && !after_copies && event.ordering.releases()) return;
  // Whatever its order and scope, a waiter knows that the arrival was made, and that asynchronous work which was over is over.
  clock progress = threads.mark(strand::progress, lanes);
  progress.join(threads.finished_work);
  if (u.w.launch.program.uses_tensor_memory && event.ordering.releases())
    progress.join(threads.tensor_part_of(threads.known(lanes).order));
  state.arriving[0].order.join(progress);
  state.arrivals_knew.join(progress);
  if (!is_local && event.ordering.releases())
    state.arriving[0].proxied[memory_space::shared].join(threads.known(lanes).proxied[memory_space::shared]);
  if (after_copies) state.arriving[0].order.join(threads.mark(strand::small_copies, lanes));
}

void mbarrier_rules::pass(const use& u, machine::ordering how) {
  mbarrier_state& state = u.state;
  warp_threads& threads = threads_of(u.w);
  for (const memory_scope scope : {memory_scope::block, memory_scope::cluster}) {
    const view& news = state.completed[static_cast<int>(scope)];
    if (news.order.empty()) continue;
    how.acquires() && how.scope >= scope ? threads.learn(u.who.lanes, news)
                                         : threads.observe(u.who.lanes, scope, news);
  }

  (how.acquires() ? threads.finished_work : threads.observed_copies).join(state.finished_copies);
  state.phases_seen[u.w.index] = state.phase;
  if (same_warp(state.overtaken, u.who)) state.overtaken = {};
  const auto earlier =
      std::ranges::find_if(state.waits, [&](const record& each) { return same_warp(each, u.who); });
  if (earlier == state.waits.end()) return state.waits.push_back(u.who);
  if ((earlier->lanes & u.who.lanes) != 0 && machine::has_lane(state.warps_arrived, u.w.index)) {
    misuse(
        u.owner, u.address, state, state.last_arrival, u.who,
        {fmt::format(
             "a warp that has arrived in phase {} waits once more for the phase before, which passes at once",
             state.phase),
         "flip the parity after every phase", "arrives", "waits"});
  }
  earlier->lanes |= u.who.lanes;
}

void mbarrier_rules::on_use(const machine::warp& w, lane_mask lanes, const machine::mbarrier_event& event) {
  const barrier_role role = event.action == mbarrier_action::init         ? barrier_role::init
                            : event.action == mbarrier_action::invalidate ? barrier_role::invalidate
                                                                          : barrier_role::use;
  const use u = begin(w, lanes, event.address, role);
  const bool may_be_remote = event.action == mbarrier_action::arrive ||
                             event.action == mbarrier_action::arrive_after_tensor_work ||
                             event.action == mbarrier_action::count_bytes;
  if (&u.owner.source != &w.block && !may_be_remote) {
    misuse(u.owner, u.address, u.state, {}, u.who,
           {"it is in another block, where only arrivals and byte counts work",
            "wait on a barrier of the thread's own block", "uses it"});
  }
  if (event.bytes > 0) u.state.announcement = u.who;
  if (event.bytes < 0) u.state.last_copy = u.who;
  (event.bytes > 0 ? u.state.bytes_announced : u.state.bytes_sent) += std::abs(event.bytes);
  if (u.state.is_live && event.bytes != 0 &&
      std::abs(event.state.bytes_due + event.bytes) > machine::mbarrier::max_count) {
    misuse(u.owner, u.address, u.state, {}, u.who,
           {fmt::format("it cannot count {} bytes", event.state.bytes_due + event.bytes),
            "keep a phase under 1 MiB", "announces them"});
  }

  switch (event.action) {
    case mbarrier_action::init: return initialise(u);
    case mbarrier_action::invalidate:
      if (std::exchange(u.state.is_live, false)) u.state.invalidation = u.who;
      return;
    case mbarrier_action::arrive:
    case mbarrier_action::arrive_after_tensor_work:
    case mbarrier_action::arrive_when_copied: return arrive(u, event);
    case mbarrier_action::passed_wait: return pass(u, event.ordering);
    case mbarrier_action::count_bytes:
      return u.state.arriving[0].order.join(threads_of(w).mark(strand::progress, lanes));
    case mbarrier_action::check_layout: return;
    case mbarrier_action::failed_wait:
      if (u.state.phase >= u.state.phases_seen[w.index] + 2 && !u.state.is_broken) u.state.overtaken = u.who;
      return;
  }
}

record mbarrier_rules::on_copy(const machine::copy_event& copy) {
  const machine::warp& w = *copy.issuer;
  const use u = begin(w, machine::lane_bit(copy.lane), copy.barrier, barrier_role::use);
  u.state.bytes_sent += copy.bytes;
  u.state.last_copy = u.who;
  u.state.arriving[0].order.join(threads_of(w).mark(strand::progress, u.who.lanes));

  const actor& issuer = state_of(w.block).who;
  u32& number = u.state.copy_actors[issuer.block];
  if (number == 0) {
    actor copies = issuer;
    copies.barrier = copy.barrier;
    number = past_.add_actor(copies);
  }
  return {number, u.state.phase + 1, 0, 0, 0};
}

void mbarrier_rules::expect_equal_bytes(const block_state& owner, u64 address, mbarrier_state& state) {
  if (state.bytes_announced == state.bytes_sent) return;
  const bool has_both = state.bytes_announced != 0 && state.bytes_sent != 0;
  misuse(owner, address, state, has_both ? state.announcement : record{},
         state.bytes_sent != 0 ? state.last_copy : state.announcement,
         {fmt::format("phase {} announces {} bytes, and its copies deliver {}", state.phase,
                      state.bytes_announced, state.bytes_sent),
          "announce exactly the bytes of the phase's copies, before its last arrival",
          state.bytes_announced != 0 ? "announces bytes" : "starts a copy", "starts a copy"});
}

void mbarrier_rules::on_phase(const machine::cluster& c, u64 address) {
  block_state& owner = owner_of(c, address);
  mbarrier_state& state = owner.mbarriers[address];
  expect_equal_bytes(owner, address, state);
  for (const record& wait : state.waits) {
    if (!knows_of_any(state.arrivals_knew, wait))
      misuse(owner, address, state, wait, state.last_arrival, overtaking(state.phase));
  }
  ++state.phase;
  for (const auto& [block, copies] : state.copy_actors)
    state.finished_copies.join({key::of_actor(copies, strand::accesses), state.phase});
  state.arriving[0].order.join(state.finished_copies);
  state.completed = state.arriving;
  state.waits.clear();
  state.bytes_announced = state.bytes_sent = 0;
  state.warps_arrived = 0;
}

void mbarrier_rules::on_last_look(block_state& b) {
  for (auto& [address, state] : b.mbarriers) {
    if (state.early_use)
      misuse(b, address, state, {}, state.early_use,
             {"it is used, but is not initialised", "let one thread initialise it, then sync", "uses it"});
    // A producer may end by acquiring a stage that it never fills. The bytes that this announces harm only a thread that waits for them.
    const bool is_abandoned = b.source.live_warps == 0 && state.bytes_sent == 0;
    if (state.is_live && !is_abandoned &&
        machine::mbarrier::read(&b.source.shared[machine::shared_offset_of(address)]).pending == 0)
      expect_equal_bytes(b, address, state);
    if (state.overtaken && b.source.live_warps != 0)
      misuse(b, address, state, state.overtaken, state.last_arrival, overtaking(state.phase - 1));
  }
}

}  // namespace checker::analysis
