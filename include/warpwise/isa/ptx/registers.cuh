// Special registers: where the calling thread is.
#pragma once

#include <warpwise/core/traits.cuh>

namespace warpwise::isa {

/// %laneid
WARPWISE_DEVICE int lane_id() {
  int lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  __builtin_assume(lane >= 0 && lane < warp_size);
  return lane;
}

/// %lanemask_lt
WARPWISE_DEVICE lane_mask lanes_below() {
  lane_mask mask;
  asm("mov.u32 %0, %%lanemask_lt;" : "=r"(mask));
  return mask;
}

/// %tid, flattened in the order in which the hardware forms warps.
WARPWISE_DEVICE int thread_in_block() {
  const int rank = static_cast<int>((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x);
  __builtin_assume(rank >= 0 && rank < 1024);
  return rank;
}

/// %ntid, flattened.
WARPWISE_DEVICE int threads_in_block() {
  const int size = static_cast<int>(blockDim.x * blockDim.y * blockDim.z);
  __builtin_assume(size >= 1 && size <= 1024);
  return size;
}

/// %dynamic_smem_size
WARPWISE_DEVICE unsigned dynamic_shared_bytes() {
  unsigned size;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(size));
  return size;
}

/// %ctaid and %nctaid, flattened.
WARPWISE_DEVICE int block_in_grid() {
  return static_cast<int>((blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x);
}
WARPWISE_DEVICE int blocks_in_grid() { return static_cast<int>(gridDim.x * gridDim.y * gridDim.z); }

/// %ctaid
WARPWISE_DEVICE unsigned block_coordinate(int axis) {
  if (axis == 0) return blockIdx.x;
  if (axis == 1) return blockIdx.y;
  return blockIdx.z;
}

/// %globaltimer
WARPWISE_DEVICE detail::uint64_t now_ns() {
  detail::uint64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

}  // namespace warpwise::isa
