// What the exemptions keep for a kernel, and for a block.
#pragma once

#include "analysis/order/history.hpp"
#include "machine/code/thread_guards.hpp"

namespace checker::analysis {

/// An instruction's part in the exemption of masked loads.
struct masked_role {
  /// For such a load, 1 more than its number among the kernel's. Otherwise 0.
  u32 load = 0;
  /// Its value may go to any lane of the warp.
  bool is_shuffled = false;
  /// For a store, the loads whose values it takes.
  std::vector<const masked_role*> sources;
  /// For a load that some threads make in vain, the other threads.
  std::shared_ptr<const machine::block_lanes> needed_by;
};

/// By instruction. It is empty if the kernel has no such load.
using masked_roles = std::vector<masked_role>;

/// A load that has run, and whose check waits until a store takes its value.
struct deferred_load {
  /// Its lanes are those that have yet to be checked.
  record what;
  int bytes = 0;
  machine::per_lane<u64> addresses{};
};

struct unchecked_load_state {
  const masked_roles* roles = nullptr;
  /// By warp, and then by the load's number.
  std::vector<std::vector<deferred_load>> deferred;
};

}  // namespace checker::analysis
