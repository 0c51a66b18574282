// Races that the values show to be harmless, the harmful ones that look like them, and races that have one cause.
#include <cuda/atomic>

#include "scenario.hpp"

namespace {

using scenario::zeros;

__global__ void raise_flag(int* flag, unsigned writers, int step) {
  const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
  // SITE all_raise_one_flag one_block_raises_another_flag
  if (thread < writers) *flag = blockIdx.x == 40 ? 1 + step : 1;
}

// FINDING data-race: two writes
// NOTE both store the same value
SCENARIO(all_raise_one_flag) { raise_flag<<<300, 64>>>(zeros(1), fixed ? 1 : ~0U, 0); }

// That block stores the value that the flag had at first, which it may well find there.
// FINDING data-race: two writes
SCENARIO(one_block_raises_another_flag) { raise_flag<<<300, 64>>>(zeros(1), fixed ? 1 : ~0U, -1); }

__global__ void count_up(int* flag, int last) {
#pragma unroll 1
  for (int value = threadIdx.x == 0 ? last - 1 : last; value <= last; ++value) {
    // SITE equal_store_may_precede_an_older_one
    if (threadIdx.x % 32 == 0) asm volatile("st.u32 [%0], %1;" ::"l"(flag), "r"(value));
  }
}

// Both warps end with the same value, but the second may store it before the first has stored its other one.
// FINDING data-race: two writes
SCENARIO(equal_store_may_precede_an_older_one) { count_up<<<1, fixed ? 32 : 64>>>(zeros(1), 5); }

__global__ void vote_in_shared(int* out, unsigned voters) {
  __shared__ int any;
  if (threadIdx.x == 0) any = 0;
  __syncthreads();
  // SITE all_vote_in_shared
  if (threadIdx.x < voters) any = 1;
  __syncthreads();
  out[threadIdx.x] = any;
}

// FINDING data-race: two writes
// NOTE both store the same value
SCENARIO(all_vote_in_shared) { vote_in_shared<<<1, 128>>>(zeros(128), fixed ? 1 : 128); }

__global__ void shift_left(int* to, const int* from, int added) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  // SITE equal_values_shift_in_place new_values_shift_in_place
  to[i] = from[i + 1] + added;
}

void shift(bool is_in_place, int added) {
  int* const values = zeros(1025);
  shift_left<<<16, 64>>>(is_in_place ? values : zeros(1024), values, added);
}

// FINDING data-race: a read and a write
// NOTE the value that the read would get without it
SCENARIO(equal_values_shift_in_place) { shift(!fixed, 0); }

// FINDING data-race: a read and a write
SCENARIO(new_values_shift_in_place) { shift(!fixed, 1); }

enum class first_read { atomic, guess, also_reported };

template <first_read How>
__global__ void raise_maximum(int* maximum, int* out) {
  const cuda::atomic_ref<int, cuda::thread_scope_device> word(*maximum);
  // SITE loop_starts_with_a_guess guess_is_also_a_result
  int old = How == first_read::atomic ? word.load(cuda::memory_order_relaxed) : *maximum, seen = 0;
  if (How == first_read::also_reported) out[threadIdx.x] = old;
  do {
    seen = old;
    // SITE loop_starts_with_a_guess guess_is_also_a_result
    old = atomicCAS(maximum, seen, max(seen, static_cast<int>(threadIdx.x)));
  } while (old != seen);
}

template <first_read How>
void find_maximum(bool fixed) {
  (fixed ? raise_maximum<first_read::atomic> : raise_maximum<How>)<<<1, 64>>>(zeros(1), zeros(64));
}

// FINDING data-race: a read and a write
// NOTE first guess
// ADVICE relaxed atomic load
SCENARIO(loop_starts_with_a_guess) { find_maximum<first_read::guess>(fixed); }

// FINDING data-race: a read and a write
SCENARIO(guess_is_also_a_result) { find_maximum<first_read::also_reported>(fixed); }

enum class slip { none, computes_once, keeps_first_read, gives_up };

template <slip Made>
__global__ void take_slot(int* counter, int* slots, int tries) {
  const cuda::atomic_ref<int, cuda::thread_scope_device> word(*counter);
  // SITE guess_feeds_every_round guess_outlives_the_loop loop_gives_up
  const int first = Made == slip::none ? word.load(cuda::memory_order_relaxed) : *counter;
  int old = first, seen = 0;
  do {
    seen = old;
    // SITE guess_feeds_every_round guess_outlives_the_loop loop_gives_up
    old = atomicCAS(counter, seen, (Made == slip::computes_once ? first : seen) + 1);
  } while (old != seen && (Made != slip::gives_up || --tries > 0));
  atomicAdd(&slots[Made == slip::keeps_first_read ? first : old], 1);
}

template <slip Made>
void take_slots(bool fixed) {
  (fixed ? take_slot<slip::none> : take_slot<Made>)<<<1, 32>>>(zeros(1), zeros(64), 2);
}

// FINDING data-race: a read and a write
SCENARIO(guess_feeds_every_round) { take_slots<slip::computes_once>(fixed); }

// FINDING data-race: a read and a write
SCENARIO(guess_outlives_the_loop) { take_slots<slip::keeps_first_read>(fixed); }

// FINDING data-race: a read and a write
SCENARIO(loop_gives_up) { take_slots<slip::gives_up>(fixed); }

__global__ void pass_twice(int* out, bool syncs) {
  __shared__ int first[64], second[64];
  first[threadIdx.x] = second[threadIdx.x] = 0;
  __syncthreads();
  // SITE two_barriers_are_missing
  first[threadIdx.x] = 1;
  if (syncs) __syncthreads();
  // SITE two_barriers_are_missing
  const int passed = first[threadIdx.x ^ 32];
  second[threadIdx.x] = passed + 1;
  if (syncs) __syncthreads();
  out[threadIdx.x] = second[threadIdx.x ^ 32];
}

// FINDING data-race: different warps
// NEVER the same cause
SCENARIO(two_barriers_are_missing) { pass_twice<<<1, 64>>>(zeros(64), fixed); }

template <class T>
__global__ void use_two_tiles(T* out, bool syncs) {
  __shared__ T left[64], right[64];
  // SITE one_barrier_for_two_tiles
  left[threadIdx.x] = 1;
  right[threadIdx.x] = 2;
  if (syncs) __syncthreads();
  // SITE one_barrier_for_two_tiles
  out[threadIdx.x] = left[threadIdx.x ^ 32];
  out[64 + threadIdx.x] = right[threadIdx.x ^ 32];
}

// FINDING data-race: different warps
// ONCE
SCENARIO(one_barrier_for_two_tiles) {
  use_two_tiles<<<1, 64>>>(zeros(128), fixed);
  use_two_tiles<<<1, 64>>>(zeros<float>(128), fixed);
}

}  // namespace
