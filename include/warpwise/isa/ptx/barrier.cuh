// The hardware's warp and block barriers.
#pragma once

#include <warpwise/core/traits.cuh>

namespace warpwise::isa {

inline constexpr int barriers_per_block = 16;

/// bar.warp.sync
WARPWISE_DEVICE void sync_lanes(lane_mask lanes) { __syncwarp(lanes); }

/// bar.sync 0
WARPWISE_DEVICE void sync_block() { __syncthreads(); }

/// bar.sync id, threads. ptxas folds constant operands, and then reserves only the barriers named.
WARPWISE_DEVICE void sync_named(int id, int threads) {
  asm volatile("bar.sync %0, %1;" : : "r"(id), "r"(threads) : "memory");
}

}  // namespace warpwise::isa
