// Data that is itself atomic, behind a flag or a ticket.
#include <cuda/atomic>

#include "scenario.hpp"

using scenario::zeros;

namespace {

enum class reading { by_atomic, as_volatile, by_relaxed_load, by_exchange };
enum class fence { device, block, none };

__device__ void run(fence kind) {
  if (kind == fence::device) __threadfence();
  if (kind == fence::block) __threadfence_block();
}

template <reading How>
__global__ void last_block_reads_sum(int* sum, int* tickets, int* out, fence before, fence after) {
  __shared__ bool is_last;
  // SITE atomic_sum_behind_narrow_fence atomic_sum_is_read_as_volatile
  // SITE atomic_sum_is_loaded_without_acquire atomic_sum_of_many_blocks_is_exchanged
  atomicAdd(sum, 5);
  __syncthreads();
  if (threadIdx.x == 0) {
    run(before);
    is_last = atomicAdd(tickets, 1) == static_cast<int>(gridDim.x) - 1;
    run(after);
  }
  __syncthreads();
  if (!is_last || threadIdx.x != blockDim.x - 1) return;
  // SITE atomic_sum_behind_narrow_fence
  if (How == reading::by_atomic) *out = atomicAdd(sum, 0);
  // SITE atomic_sum_is_read_as_volatile
  if (How == reading::as_volatile) *out = 2 * *static_cast<volatile int*>(sum);
  const cuda::atomic_ref<int, cuda::thread_scope_device> word(*sum);
  // SITE atomic_sum_is_loaded_without_acquire
  if (How == reading::by_relaxed_load) *out = word.load(cuda::memory_order_relaxed);
  // SITE atomic_sum_of_many_blocks_is_exchanged
  if (How == reading::by_exchange) *out = atomicExch(sum, 0);
}

template <reading How>
void sum_blocks(int blocks, fence before, fence after) {
  last_block_reads_sum<How><<<blocks, 33>>>(zeros(1), zeros(1), zeros(1), before, after);
}

// FINDING stale-read: has block scope
// ADVICE both at device scope
// HARM
SCENARIO(atomic_sum_behind_narrow_fence) {
  sum_blocks<reading::by_atomic>(4, fixed ? fence::device : fence::block, fence::device);
}

// FINDING stale-read: with no fence before it
// HARM
SCENARIO(atomic_sum_of_many_blocks_is_exchanged) {
  sum_blocks<reading::by_exchange>(300, fixed ? fence::device : fence::none, fence::device);
}

// FINDING stale-read: with no fence of device scope after it
SCENARIO(atomic_sum_is_loaded_without_acquire) {
  sum_blocks<reading::by_relaxed_load>(4, fence::device, fixed ? fence::device : fence::none);
}

// FINDING volatile-race: with no fence before it
SCENARIO(atomic_sum_is_read_as_volatile) {
  sum_blocks<reading::as_volatile>(4, fixed ? fence::device : fence::none, fence::device);
}

__global__ void fill_queue(int* tickets, int* length, int* queue, int* sum, int nothing) {
  for (int item = atomicAdd(tickets, 1); item < 64; item = atomicAdd(tickets, 1)) {
    queue[atomicAdd(length, 1)] = item;
    atomicAdd(sum, nothing);
  }
}

SCENARIO(tickets_beside_a_queue_need_no_fence) {
  fill_queue<<<4, 2>>>(zeros(1), zeros(1), zeros(64), zeros(1), 0);
}

__global__ void wait_for_sum(int* sum, int* tickets, int* out) {
  atomicAdd(sum, 1);
  if (atomicAdd(tickets, 1) != static_cast<int>(gridDim.x) - 1) return;
  while (atomicAdd(sum, 0) != static_cast<int>(gridDim.x)) continue;
  *out = atomicExch(sum, 0);
}

SCENARIO(a_sum_that_was_waited_for_needs_no_fence) { wait_for_sum<<<4, 1>>>(zeros(1), zeros(1), zeros(1)); }

}  // namespace
