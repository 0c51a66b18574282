#include "machine/sync/barriers.hpp"

#include <utility>

namespace checker::machine {
namespace {

constexpr ordering cluster_acquire{memory_order::acquire, memory_scope::cluster};

bool is_complete(const block& b, const block::barrier& barrier) {
  if (barrier.expected_warps != 0 && barrier.arrivals >= barrier.expected_warps) return true;
  // An arrival that nobody waits for may outlast the block.
  if (barrier.waiting == 0 || barrier.expected_warps > b.warps.size()) return false;
  for (const warp& each : b.warps) {
    if (each.live() != 0 && !has_lane(barrier.arrived, each.index)) return false;
  }
  return true;
}

void release(block& b, u32 id) {
  if (observer* events = b.launch.world.events) events->barrier_completed(b, id);
  const u32 waiting = std::exchange(b.barriers[id], {}).waiting;
  int voters = 0;
  int votes = 0;
  for_each_lane(waiting, [&](int index) {
    const warp& w = b.warps[index];
    if (mode_of(w, first_lane(w.live())) == barrier_mode::sync) return;
    voters += std::popcount(w.live());
    votes += std::popcount(meeting_votes(w, w.live()));
  });
  for_each_lane(waiting, [&](int index) {
    warp& w = b.warps[index];
    for_each_lane(voters != 0 ? w.live() : 0, [&](int lane) {
      set_meeting_result(w, lane, votes,
                         mode_of(w, lane) == barrier_mode::all_vote ? votes == voters : votes != 0);
    });
    w.announce(w.live(), {sync_kind::barrier_leave, id});
    w.resume(w.live());
  });
}

void settle_cluster_barrier(cluster& c) {
  if (c.unarrived_threads != 0) return;
  c.unarrived_threads = c.live_threads;
  if (observer* events = c.blocks[0].launch.world.events) events->cluster_barrier_completed(c);
  for (block& b : c.blocks) {
    for (warp& w : b.warps) {
      w.cluster_arrived = 0;
      if (const lane_mask lanes = w.waiting(wait_reason::cluster); lanes != 0) {
        w.announce(lanes, {sync_kind::cluster_leave, 0, cluster_acquire});
        w.resume(lanes);
      }
    }
  }
}

}  // namespace

void arrive_at_barrier(warp& w, lane_mask lanes, u32 threads) {
  const u32 id = barrier_id_of(w, first_lane(lanes));
  block::barrier& barrier = w.block.barriers[id];
  barrier.expected_warps = static_cast<u32>(round_up(threads, warp_size) / warp_size);
  barrier.arrived |= lane_bit(w.index);
  ++barrier.arrivals;
  w.announce(lanes, {sync_kind::barrier_arrive, id, {}, threads});
  if (mode_of(w, first_lane(lanes)) == barrier_mode::arrive) {
    w.resume(lanes);
  } else {
    barrier.waiting |= lane_bit(w.index);
    w.keep_waiting(lanes, wait_reason::barrier);
  }
  if (is_complete(w.block, barrier)) release(w.block, id);
}

void settle_barriers(block& b) {
  for (u32 id = 0; id < b.barriers.size(); ++id) {
    if (is_complete(b, b.barriers[id])) release(b, id);
  }
}

void arrive_at_cluster_barrier(warp& w, lane_mask lanes, ordering how) {
  w.announce(lanes, {sync_kind::cluster_arrive, 0, how});
  w.block.cluster.unarrived_threads -= std::popcount(lanes & ~w.cluster_arrived);
  w.cluster_arrived |= lanes;
  settle_cluster_barrier(w.block.cluster);
}

void wait_at_cluster_barrier(warp& w, lane_mask lanes) {
  const lane_mask early = lanes & w.cluster_arrived;
  if (early != lanes) w.announce(lanes & ~early, {sync_kind::cluster_leave, 0, cluster_acquire});
  if (early != 0) w.suspend(early, wait_reason::cluster);
}

void leave_cluster_barrier(warp& w, lane_mask exited) {
  w.block.cluster.unarrived_threads -= std::popcount(exited & ~w.cluster_arrived);
  settle_cluster_barrier(w.block.cluster);
}

}  // namespace checker::machine
