// The barriers of warps, blocks and clusters: what they order, and how they may be used.
#pragma once

#include "analysis/block_state.hpp"
#include "analysis/findings.hpp"

namespace checker::analysis {

class barrier_rules {
 public:
  barrier_rules(history& past, findings& out) : past_(past), out_(out) {}

  void on_collective(const machine::warp& w, lane_mask lanes, lane_mask mask);

  void on_arrive(const machine::warp& w, lane_mask lanes, u32 id, u64 threads);
  /// Returns whether every thread of the block has waited in this round.
  bool on_complete(const machine::block& b, u32 id);
  static void on_leave(const machine::warp& w, lane_mask lanes, u32 id);

  void on_cluster_arrive(const machine::warp& w, lane_mask lanes, machine::ordering how);
  static void on_cluster_complete(const machine::cluster& c);
  void on_cluster_leave(const machine::warp& w, lane_mask lanes);

 private:
  record here(const machine::warp& w, lane_mask lanes) {
    return threads_of(w).now(past_.site_of(w, machine::first_lane(lanes)), lanes);
  }
  void expect_same_place(const record& first, const record& second, u32 id);
  void check_arrival(const machine::warp& w, const record& arrival, const named_barrier& barrier, u32 id,
                     u64 threads);

  history& past_;
  findings& out_;
};

}  // namespace checker::analysis
