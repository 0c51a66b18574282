// What warpgroup_rules keeps for a block.
#pragma once

#include "analysis/order/history.hpp"
#include "analysis/order/pending_groups.hpp"

namespace checker::analysis {

/// One warp's wgmma operations, which are named by the time of their start.
struct product_state {
  struct register_use {
    /// What a move passes on.
    struct state {
      /// The last that used it, unless it has been written since.
      record product = {};
      bool accumulates = false;
      int columns = 0;
      const machine::instruction* writer = nullptr;
      /// How many had run by then.
      u32 fences = 0;
    };

    state value;
    const machine::instruction* reader = nullptr;
    u32 fences_at_read = 0;
  };

  u32 fences = 0;
  u32 started = 0;
  u32 finished = 0;
  pending_groups groups;
  /// By row.
  std::vector<register_use> registers;
};

struct warpgroup_state {
  /// For each warp, in a kernel that has wgmma.
  std::vector<product_state> of_warps;
  /// Of the wgmma that is starting.
  u32 product_time = 0;
  /// By a warpgroup's first warp and the place among its calls of setmaxnreg: the first to come, and its count.
  std::map<std::pair<int, u32>, std::pair<record, u64>> register_requests;
};

}  // namespace checker::analysis
