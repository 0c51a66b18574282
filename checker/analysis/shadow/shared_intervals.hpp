// Shared memory is checked a warp and a barrier interval at a time. Most accesses only go into the block's `interval_log`, which the next
// barrier of the whole block empties. They reach the shadow's cells only if another access meets their bytes before that.
//
// Forgetting is right only where a barrier orders an access with all that can follow it. It does not order it with another block's
// accesses, or with the async proxy. So a block has no log if its cluster has other blocks, or its kernel has bulk copies or wgmma.
#pragma once

#include "analysis/access/warp_access.hpp"
#include "analysis/block_state.hpp"
#include "analysis/shadow/races.hpp"

namespace checker::analysis {

class shared_intervals {
 public:
  shared_intervals(history& past, race_detector& races) : past_(past), races_(races) {}

  static void on_block_start(block_state& b);

  /// For an access whose first lane is in shared memory. Returns whether it needs no further check.
  bool try_to_log(block_state& b, const warp_access& access) const;

  /// Before any other access, it gives the range's cells all that the access could race with.
  void prepare_cells(block_state& owner, const traits& how, u64 address, u64 bytes);

  /// Every thread of the block has met at a barrier, and leaves it knowing that much.
  void on_barrier_of_block(block_state& b, const view& known) const;

 private:
  history& past_;
  race_detector& races_;
};

}  // namespace checker::analysis
