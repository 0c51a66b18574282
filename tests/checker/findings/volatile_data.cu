// Data and flags in volatile memory.
#include "scenario.hpp"

using scenario::zeros;

namespace {

enum class fences { device, writers_is_narrow, reader_has_none };

template <bool Compares>
__global__ void hand_over(volatile int* payload, volatile int* flag, int* out, fences has) {
  if (blockIdx.x == 0) {
    // SITE volatile_behind_narrow_fence volatile_without_acquire volatile_compared_behind_flag
    *payload = 42;
    has == fences::writers_is_narrow ? __threadfence_block() : __threadfence();
    *flag = 1;
    return;
  }
  while (*flag == 0) continue;
  if (has != fences::reader_has_none) __threadfence();
  // SITE volatile_behind_narrow_fence volatile_without_acquire volatile_compared_behind_flag
  const int value = *payload;
  if (!Compares) *out = value;
  if (Compares && value != 42) atomicAdd(out, 1);
}

template <bool Compares>
void hand_over(bool fixed, fences has) {
  hand_over<Compares><<<2, 1>>>(zeros(1), zeros(1), zeros(1), fixed ? fences::device : has);
}

// FINDING volatile-race: the release at .* has block scope
// ADVICE both at device scope
SCENARIO(volatile_behind_narrow_fence) { hand_over<false>(fixed, fences::writers_is_narrow); }

// FINDING volatile-race: with no fence of device scope after it
SCENARIO(volatile_without_acquire) { hand_over<false>(fixed, fences::reader_has_none); }

// FINDING volatile-race: has block scope
SCENARIO(volatile_compared_behind_flag) { hand_over<true>(fixed, fences::writers_is_narrow); }

__global__ void pass_through_shared(int* out, bool syncs) {
  __shared__ volatile int values[64];
  __shared__ int copies[64];
  values[threadIdx.x] = 0;
  __syncthreads();
  // SITE volatile_goes_on_through_shared
  values[threadIdx.x] = 1;
  if (syncs) __syncthreads();
  // SITE volatile_goes_on_through_shared
  copies[threadIdx.x] = values[threadIdx.x ^ 32];
  __syncthreads();
  out[threadIdx.x] = copies[63 - threadIdx.x];
}

// FINDING volatile-race: different warps
SCENARIO(volatile_goes_on_through_shared) { pass_through_shared<<<1, 64>>>(zeros(64), fixed); }

__global__ void sum_in_step(int* out, bool syncs) {
  __shared__ volatile int sums[64];
  sums[threadIdx.x] = sums[threadIdx.x + 32] = 1;
  __syncwarp();
#pragma unroll 1
  for (unsigned distance = 16; distance != 0; distance /= 2) {
    // SITE volatile_warp_in_step
    const int other = sums[threadIdx.x + distance];
    if (syncs) __syncwarp();
    // SITE volatile_warp_in_step
    sums[threadIdx.x] += other;
    if (syncs) __syncwarp();
  }
  out[threadIdx.x] = sums[threadIdx.x];
}

// FINDING volatile-race: lanes of one warp
// ADVICE __syncwarp
// HARM
SCENARIO(volatile_warp_in_step) { sum_in_step<<<1, 32>>>(zeros(32), fixed); }

__global__ void largest_in_step(int* out, bool syncs) {
  __shared__ volatile int values[64];
  values[threadIdx.x] = static_cast<int>(threadIdx.x);
  values[threadIdx.x + 32] = 0;
  __syncwarp();
#pragma unroll
  for (unsigned distance = 16; distance != 0; distance /= 2) {
    // SITE volatile_compared_in_step
    const int other = values[threadIdx.x + distance];
    if (syncs) __syncwarp();
    // SITE volatile_compared_in_step
    if (other > values[threadIdx.x]) values[threadIdx.x] = other;
    if (syncs) __syncwarp();
  }
  if (threadIdx.x == 0) *out = values[0];
}

// FINDING volatile-race: lanes of one warp
// NEVER flag
SCENARIO(volatile_compared_in_step) { largest_in_step<<<1, 32>>>(zeros(1), fixed); }

__global__ void all_store(volatile unsigned* word, bool same_value) {
  // SITE volatile_stores_differ
  *word = same_value ? 1 : blockIdx.x;
}

// FINDING volatile-race: two writes of volatile data
// HARM
SCENARIO(volatile_stores_differ) { all_store<<<3, 64>>>(zeros<unsigned>(1), fixed); }

__global__ void carry_own_flags(volatile long long* packets, volatile int* word, volatile int* stop,
                                int* out) {
  if (blockIdx.x == 0) {
    for (int i = 0; i < 3; ++i) packets[i * 32 + threadIdx.x] = 1LL << 32 | i;
    if (threadIdx.x == 0) *word = 7;
    return;
  }
  for (int i = 2; i >= 0; --i) {
    long long packet = 0;
    while ((packet = packets[i * 32 + threadIdx.x]) >> 32 == 0) continue;
    out[threadIdx.x] += static_cast<int>(packet);
  }
  while (threadIdx.x == 0 && *word == 0) continue;
  __syncthreads();
  out[threadIdx.x] += *word;
  *stop = 1;
}

SCENARIO(data_carries_its_flag) {
  carry_own_flags<<<2, 32>>>(zeros<long long>(96), zeros(1), zeros(1), zeros(32));
}

__global__ void search(volatile int* found, int* steps) {
  if (*found != 0) return;
  atomicAdd(steps, 1);
  if (blockIdx.x == 2) *found = 1;
}

__global__ void glance(int* steps, int* glances) {
  if (blockIdx.x == 0) glances[threadIdx.x] = *static_cast<volatile int*>(steps);
  if (blockIdx.x != 0) atomicAdd(steps, 1);
}

SCENARIO(single_looks_need_no_order) {
  search<<<8, 32>>>(zeros(1), zeros(1));
  glance<<<4, 32>>>(zeros(1), zeros(32));
}

}  // namespace
