// What tensor_memory_rules keeps for a block.
#pragma once

#include "analysis/order/history.hpp"
#include "analysis/rules/open_tensor_loads.hpp"
#include "machine/tensor/tensor_events.hpp"

namespace checker::analysis {

/// What one operation does to one region of tensor memory.
struct tensor_access {
  /// A warp's load or store, or one thread's `tcgen05.mma`, `cp` or `shift`, which together are called work.
  record what;
  /// It tells the three apart. A dealloc has `accesses`.
  analysis::strand strand;
  machine::tensor_region region;
  /// The rest of this group is for work.
  machine::tensor_work_event::kinds kind = {};
  machine::tensor_region result = {};

  /// When its warp waited for a load or a store, and when a value from a load was stored. 0 until then.
  u32 waited_at = 0;
  u32 used_at = 0;
};

struct tensor_memory_state {
  /// Those that no later one stands for.
  std::vector<tensor_access> accesses;
  /// For each warp.
  std::vector<open_tensor_loads> loads;

  record last_allocation;
  int last_columns = machine::tensor_columns;
  record relinquished;
};

}  // namespace checker::analysis
