// The branches of one warp run in any order, and other warps may come between any two steps.
#include <cuda/atomic>

#include "scenario.hpp"

using scenario::zeros;

namespace {

using word = cuda::atomic_ref<int, cuda::thread_scope_device>;

__global__ void look_once(int* data, int* flag, int* out, bool heeds_flag) {
  if (threadIdx.x == 0) {
    // SITE reading_branch_goes_first
    *data = 7;
    word(*flag).store(1, cuda::memory_order_release);
  }
  asm volatile("" ::: "memory");
  if (threadIdx.x == 1) {
    const int is_ready = word(*flag).load(cuda::memory_order_acquire);
    // SITE reading_branch_goes_first
    if (is_ready != 0 || !heeds_flag) *out = *data + is_ready;
  }
}

// FINDING data-race: a read and a write
// RARE
SCENARIO(reading_branch_goes_first) {
  for (int i = 0; i < 4; ++i) look_once<<<1, 2>>>(zeros(1), zeros(1), zeros(1), fixed);
}

}  // namespace
