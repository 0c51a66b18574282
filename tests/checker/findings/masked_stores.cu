// Spare threads that repeat another's load, and mask only their stores, as Triton's do.
#include "scenario.hpp"

using scenario::zeros;

namespace {

// Not inlined from helpers, so that each access has a line of its own.
#define LOAD(value, address) asm volatile("ld.global.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory")
#define STORE_IF(condition, address, value)                                                         \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p st.global.u32 [%0], %1; }" ::"l"(address), \
               "r"(value), "r"(static_cast<unsigned>(condition))                                    \
               : "memory")

__global__ void increment(unsigned* values, unsigned* out, unsigned reporters) {
  unsigned* mine = values + threadIdx.x % 32;
  unsigned value = 0;
  // SITE spare_thread_stores_its_copy
  LOAD(value, mine);
  // SITE spare_thread_stores_its_copy
  STORE_IF(threadIdx.x < 32, mine, value + 1);
  STORE_IF(threadIdx.x < reporters, out + threadIdx.x, value);
}

// FINDING data-race: a read and a write
SCENARIO(spare_thread_stores_its_copy) {
  increment<<<1, 64>>>(zeros<unsigned>(32), zeros<unsigned>(64), fixed ? 32 : 64);
}

__global__ void increment_if_zero(unsigned* values, unsigned* out) {
  unsigned* mine = values + threadIdx.x % 32;
  unsigned value = 0;
  // SITE copy_decides_who_stores
  LOAD(value, mine);
  // SITE copy_decides_who_stores
  STORE_IF(threadIdx.x < 32, mine, value + 1);
  STORE_IF(value == 7, out + threadIdx.x, 1U);
}

// FINDING data-race: a read and a write
SCENARIO(copy_decides_who_stores) {
  increment_if_zero<<<1, fixed ? 32 : 64>>>(zeros<unsigned>(32), zeros<unsigned>(64));
}

__global__ void divide_by_sum(unsigned* values, unsigned* out, unsigned reporter) {
  unsigned* mine = values + threadIdx.x % 32;
  unsigned value = 0;
  // SITE copy_is_shuffled_to_a_thread_that_stores
  LOAD(value, mine);
  const unsigned sum = 1 + value + __shfl_xor_sync(~0U, value, 1);
  // SITE copy_is_shuffled_to_a_thread_that_stores
  STORE_IF(threadIdx.x == 1, mine, sum);
  STORE_IF(threadIdx.x == reporter, out, sum);
}

// FINDING data-race: a read and a write
SCENARIO(copy_is_shuffled_to_a_thread_that_stores) {
  divide_by_sum<<<1, 64>>>(zeros<unsigned>(32), zeros<unsigned>(1), fixed ? 0 : 32);
}

__global__ void sum_then_store(unsigned* values, unsigned* out, unsigned steps) {
  // SITE copy_is_carried_round_a_loop
  STORE_IF(threadIdx.x == 32, values, 1U);
  unsigned sum = 0;
#pragma unroll 1
  for (unsigned step = 0; step < steps; ++step) {
    unsigned value = 0;
    // SITE copy_is_carried_round_a_loop
    LOAD(value, values + step);
    sum += value;
    STORE_IF(step == 1, out + threadIdx.x, sum);
  }
}

// FINDING data-race: a read and a write
SCENARIO(copy_is_carried_round_a_loop) {
  sum_then_store<<<1, fixed ? 32 : 33>>>(zeros<unsigned>(2), zeros<unsigned>(64), 2);
}

/// Each row has 8 columns, so most threads only repeat the loads of the first 8. The loop carries a total to a last store.
template <unsigned SpareBits, int Distance>
__global__ void normalise_rows(unsigned* values, unsigned* totals, int rows) {
  unsigned total = 0;
#pragma unroll 1
  for (int row = 0; row < rows; ++row) {
    unsigned* mine = values + row * 8 + threadIdx.x % 8;
    unsigned value = 0;
    asm volatile("{ .reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy, 1.0; }");
    // SITE spare_lane_is_shuffled_in_a_loop spare_warp_stores_its_total
    LOAD(value, mine);
    total += value;
    // SITE spare_lane_is_shuffled_in_a_loop spare_warp_stores_its_total
    STORE_IF((threadIdx.x & ~7U) == 0, mine, 1 + value + __shfl_xor_sync(~0U, value, Distance));
  }
  STORE_IF((threadIdx.x & SpareBits) == 0, totals + threadIdx.x, total);
}

template <unsigned SpareBits, int Distance>
void normalise() {
  normalise_rows<SpareBits, Distance><<<1, 64>>>(zeros<unsigned>(24), zeros<unsigned>(64), 3);
}

// FINDING data-race: a read and a write
SCENARIO(spare_lane_is_shuffled_in_a_loop) { fixed ? normalise<56, 4>() : normalise<56, 8>(); }

// FINDING data-race: a read and a write
SCENARIO(spare_warp_stores_its_total) { fixed ? normalise<56, 4>() : normalise<24, 4>(); }

template <unsigned SpareBits>
__global__ void add_the_largest(unsigned* values, unsigned* largest) {
  unsigned* mine = values + threadIdx.x % 32;
  unsigned value = 0;
  // SITE spare_warp_stores_its_reduction
  LOAD(value, mine);
  value = __reduce_max_sync(~0U, value) + __ballot_sync(~0U, value != 0);
  // SITE spare_warp_stores_its_reduction
  STORE_IF((threadIdx.x & 32) == 0, mine, 1 + value);
  STORE_IF((threadIdx.x & SpareBits) == 0, largest + threadIdx.x, value);
}

// FINDING data-race: a read and a write
SCENARIO(spare_warp_stores_its_reduction) {
  (fixed ? add_the_largest<63> : add_the_largest<31>)<<<1, 64>>>(zeros<unsigned>(32), zeros<unsigned>(64));
}

}  // namespace
