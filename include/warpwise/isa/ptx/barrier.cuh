// The hardware's warp and block barriers.
#pragma once

#include <warpwise/core/traits.cuh>

namespace warpwise::isa {

/// bar.warp.sync
WARPWISE_DEVICE void sync_lanes(lane_mask lanes) { __syncwarp(lanes); }

/// bar.sync 0
WARPWISE_DEVICE void sync_block() { __syncthreads(); }

/// bar.red.or 0
WARPWISE_DEVICE bool sync_block_any(bool vote) { return __syncthreads_or(vote ? 1 : 0) != 0; }

/// bar.sync id, threads. ptxas folds constant operands, and then reserves only the barriers named.
WARPWISE_DEVICE void sync_named(int id, int threads) {
  asm volatile("bar.sync %0, %1;" : : "r"(id), "r"(threads) : "memory");
}

/// bar.arrive id, threads
WARPWISE_DEVICE void arrive_named(int id, int threads) {
  asm volatile("bar.arrive %0, %1;" : : "r"(id), "r"(threads) : "memory");
}

/// bar.red.or id, threads
WARPWISE_DEVICE bool sync_named_any(int id, int threads, bool vote) {
  int result = vote ? 1 : 0;
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %0, 0; bar.red.or.pred p, %1, %2, p; selp.b32 %0, 1, 0, p; }"
               : "+r"(result)
               : "r"(id), "r"(threads)
               : "memory");
  return result != 0;
}

}  // namespace warpwise::isa
