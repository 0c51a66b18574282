// A block's 16 barriers, and the cluster's one.
#pragma once

#include "machine/grid.hpp"
#include "machine/sync/meeting.hpp"

namespace checker::machine {

enum class barrier_mode { arrive, sync, count_votes, all_vote, any_vote };

/// A warp's lanes first meet, with the barrier's id in the high half of their terms; then the warp arrives.
struct barrier_meeting : meeting {
  barrier_mode mode = barrier_mode::sync;
  /// It promises that all threads run this same instruction.
  bool aligned = false;
  bool has_count = false;
};

inline const barrier_meeting& barrier_of(const warp& w, int lane) {
  return *static_cast<const barrier_meeting*>(w.meetings[lane]);
}
inline barrier_mode mode_of(const warp& w, int lane) { return barrier_of(w, lane).mode; }
inline u32 barrier_id_of(const warp& w, int lane) { return static_cast<u32>(w.meeting_terms[lane] >> 32); }

/// `threads` is 0 for the whole block.
void arrive_at_barrier(warp& w, lane_mask lanes, u32 threads);

/// Releases each barrier that lacks only warps that have exited.
void settle_barriers(block& b);

void arrive_at_cluster_barrier(warp& w, lane_mask lanes, ordering how);
void wait_at_cluster_barrier(warp& w, lane_mask lanes);
void leave_cluster_barrier(warp& w, lane_mask exited);

}  // namespace checker::machine
