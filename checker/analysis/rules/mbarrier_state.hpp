// What mbarrier_rules keeps for one mbarrier.
#pragma once

#include "analysis/order/history.hpp"

namespace checker::analysis {

struct mbarrier_state {
  bool is_live = false;
  /// A rule has been broken, so its counts mean nothing.
  bool is_broken = false;
  record init;
  record invalidation;
  /// The first use, while there has been no init.
  record early_use;

  /// The open phase, counted from 0.
  u32 phase = 0;
  machine::s64 bytes_announced = 0;
  machine::s64 bytes_sent = 0;
  record announcement;
  record last_copy;
  record last_arrival;
  /// Those that waited for the last phase, and have arrived since.
  u32 warps_arrived = 0;
  /// The actors for copies that each block ties to it.
  std::map<u32, u32> copy_actors;
  clock finished_copies;

  /// What has been released to its own block, and to the cluster: so far, and when the last phase completed.
  std::array<view, 2> arriving;
  std::array<view, 2> completed;
  /// Everything that those who arrived knew, whatever their scope.
  clock arrivals_knew;
  /// The first wait of each warp that the last phase satisfied.
  std::vector<record> waits;
  /// For each warp, how many phases had completed at its last successful wait.
  std::array<u32, 32> phases_seen{};
  /// A wait that is failing, by a warp that has missed two phases.
  record overtaken;
};

}  // namespace checker::analysis
