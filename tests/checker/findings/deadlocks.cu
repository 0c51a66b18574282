// Waits that never end.
#include <cuda/atomic>

#include "scenario.hpp"

using scenario::zeros;

namespace {

__global__ void meet(int* arrived) {
  if (threadIdx.x != 0) return;
  atomicAdd(arrived, 1);
  // SITE more_blocks_than_fit
  while (atomicAdd(arrived, 0) < static_cast<int>(gridDim.x)) continue;
}

// vllm#41189
// FINDING deadlock: 4 wait, 1 never started
// OPTIONS --sms 2
// ADVICE no more blocks than fit
SCENARIO(more_blocks_than_fit) { meet<<<fixed ? 4 : 5, 1024>>>(zeros(1)); }

__global__ void cross_barriers(bool fixed) {
  if (threadIdx.x < 32 || fixed) {
    // SITE crossed_barriers
    asm volatile("barrier.sync 1, 64;" ::: "memory");
  } else {
    // SITE crossed_barriers
    asm volatile("barrier.sync 2, 64;" ::: "memory");
  }
}

// FINDING deadlock: no thread can go on
// ADVICE that a barrier counts reach it
SCENARIO(crossed_barriers) { cross_barriers<<<1, 64>>>(fixed); }

__global__ void shuffle_past_barrier(int* out, unsigned mask) {
  // SITE lanes_that_never_come
  if (threadIdx.x < 16) out[threadIdx.x] = __shfl_sync(mask, threadIdx.x, 0);
  // SITE lanes_that_never_come
  asm volatile("barrier.sync 0;" ::: "memory");
}

// FINDING deadlock: no thread can go on
SCENARIO(lanes_that_never_come) { shuffle_past_barrier<<<1, 32>>>(zeros(16), fixed ? 0xffffU : ~0U); }

__global__ void await(const volatile int* flag) {
  // SITE flag_behind_its_waiter
  while (*flag == 0) __nanosleep(100);
}

__global__ void raise(volatile int* flag) { *flag = 1; }

// FINDING deadlock: of 1 block of .*await
// ADVICE write what is polled
SCENARIO(flag_behind_its_waiter) {
  int* flag = zeros(1);
  await<<<1, 1>>>(flag);
  raise<<<1, 1, 0, fixed ? scenario::new_stream() : nullptr>>>(flag);
}

/// Lanes of one warp take turns, which needs each to make progress alone.
__global__ void take_turns(int* lock, int* count) {
  const cuda::atomic_ref<int, cuda::thread_scope_device> held(*lock);
  while (held.exchange(1, cuda::memory_order_acquire) != 0) continue;
  ++*count;
  held.store(0, cuda::memory_order_release);
}

SCENARIO(lock_within_warps) { take_turns<<<fixed ? 4 : 1, 64>>>(zeros(1), zeros(1)); }

/// Only one lane polls, and it tells the others by a vote.
__global__ void poll_and_vote(const volatile int* flag) {
  while (__any_sync(~0U, threadIdx.x == 0 && *flag == 0 ? 1 : 0) != 0) continue;
}

__global__ void raise_late(volatile int* flag, int* work) {
  for (int i = 0; i < 200'000; ++i) *work = *work * 3 + i;
  *flag = 1;
}

SCENARIO(slow_producer) {
  int *flag = zeros(1), *work = zeros(1);
  poll_and_vote<<<1, 32>>>(flag);
  raise_late<<<1, 1, 0, fixed ? scenario::new_stream() : nullptr>>>(flag, work);
}

/// A counter that is reset by whoever completes it: a waiter that is slow to look misses the full count.
__global__ void meet_and_reset(int* arrived, bool reset) {
  const int count = static_cast<int>(gridDim.x);
  if (atomicAdd(arrived, 1) == count - 1 && reset) {
#pragma unroll 1
    for (int i = 0; i < 50; ++i) atomicAdd(arrived + 1, 0);
    atomicExch(arrived, 0);
    return;
  }
  // SITE lost_wake_up
  while (atomicAdd(arrived, 0) != count) continue;
}

// FINDING deadlock: no thread can go on
// RARE
SCENARIO(lost_wake_up) { meet_and_reset<<<4, 1>>>(zeros(2), !fixed); }

}  // namespace
