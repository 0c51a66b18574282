// What barrier_rules keeps for a block.
#pragma once

#include "analysis/order/history.hpp"

namespace checker::analysis {

struct named_barrier {
  /// What the warps that have arrived know, and which lanes they are.
  view known;
  std::vector<record> arrivals;
  u64 threads = 0;
  bool reduces = false;
  bool aligned = false;

  /// What the last round told those who left it.
  view result;
  /// If some warp sat the last round out, its number and one who was there.
  u32 partial_round = 0;
  record last_arrival;
  u32 rounds = 0;
};

/// Kept with the cluster's first block.
struct cluster_barrier {
  view arriving;
  view completed;
};

struct barrier_state {
  /// By id.
  std::map<u32, named_barrier> named;
  cluster_barrier of_cluster;
  /// For each warp, the lanes that have arrived at the cluster's barrier and have yet to wait.
  std::array<lane_mask, 32> in_cluster_barrier{};
};

}  // namespace checker::analysis
