// Loads and stores of tensor memory, and its allocation.
#include "../scenario.hpp"
#include "tcgen05.cuh"

using scenario::zeros;

namespace {

enum class mistake {
  none,
  odd_size,
  grows,
  after_relinquish,
  no_room,
  takes_address_as_zero,
  lanes_of_first_warp,
  address_of_each_thread,
  no_wait_for_store,
  unwritten,
  past_the_end,
  freed_twice,
  never_freed,
};

/// Each warp stores a column, and loads it again.
__global__ void store_and_load(int* out, mistake made) {
  __shared__ unsigned first, second;
  if (threadIdx.x < 32) {
    // SITE tensor_memory_of_odd_size larger_allocation_comes_second tensor_memory_never_freed
    raw::allocate(&first, made == mistake::odd_size ? 96 : made == mistake::no_room ? 512 : 64);
    // SITE allocation_after_relinquish
    if (made == mistake::after_relinquish) raw::relinquish();
    // SITE larger_allocation_comes_second allocation_after_relinquish no_room_in_tensor_memory
    raw::allocate(&second, made == mistake::grows ? 128 : 32);
    raw::deallocate(second, made == mistake::grows ? 128 : 32);
  }
  // SITE no_room_in_tensor_memory
  __syncthreads();
  const unsigned start = made == mistake::takes_address_as_zero ? 0 : first;
  unsigned own = made == mistake::lanes_of_first_warp ? start : raw::own_lanes(start);
  if (made == mistake::address_of_each_thread) own += threadIdx.x % 32 << 16;
  // SITE tensor_address_taken_as_zero lanes_of_another_warp address_for_each_thread load_under_own_store
  raw::store_column(own, 1);
  if (made != mistake::no_wait_for_store) raw::wait_for_stores();
  const unsigned column = made == mistake::unwritten ? 1 : made == mistake::past_the_end ? 64 : 0;
  // SITE load_under_own_store unwritten_column column_past_the_allocation
  const int value = raw::load_column(own + column);
  raw::wait_for_loads();
  raw::wait_for_stores();
  // SITE unwritten_column
  out[blockIdx.x * blockDim.x + threadIdx.x] = value;
  __syncthreads();
  const unsigned freeing_threads = made == mistake::freed_twice ? 64 : made == mistake::never_freed ? 0 : 32;
  // SITE tensor_memory_freed_twice
  if (threadIdx.x < freeing_threads) raw::deallocate(first, 64);
  // SITE tensor_memory_never_freed
}

void run(bool fixed, mistake made, int blocks = 1) {
  store_and_load<<<blocks, 64>>>(zeros(128), fixed ? mistake::none : made);
}

// FINDING tensor-memory-misuse: allocates 96 columns
// ADVICE ask for 32, 64, 128, 256 or 512
SCENARIO(tensor_memory_of_odd_size) { run(fixed, mistake::odd_size); }

// FINDING tensor-memory-misuse: allocates 128 columns of tensor memory after it has allocated only 64
SCENARIO(larger_allocation_comes_second) { run(fixed, mistake::grows); }

// FINDING tensor-memory-misuse: after it has given up the right
SCENARIO(allocation_after_relinquish) { run(fixed, mistake::after_relinquish); }

// FINDING deadlock: no thread can go on
// ADVICE free tensor memory
SCENARIO(no_room_in_tensor_memory) { run(fixed, mistake::no_room); }

// FINDING out-of-bounds: holds columns 448 to 511
// ADVICE count from the address that tcgen05.alloc gave
SCENARIO(tensor_address_taken_as_zero) { run(fixed, mistake::takes_address_as_zero, 2); }

// FINDING tensor-memory-misuse: warp 1 names lane 0 of tensor memory, but can reach only lanes 32 to 63
SCENARIO(lanes_of_another_warp) { run(fixed, mistake::lanes_of_first_warp); }

// FINDING warp-misuse: lanes 0 and 1 give one tcgen05 instruction different addresses
// ADVICE give all 32 threads the same operands
SCENARIO(address_for_each_thread) { run(fixed, mistake::address_of_each_thread); }

// FINDING missing-wait: a tcgen05.st and a later tcgen05.ld
// ADVICE run tcgen05.wait::st after it
SCENARIO(load_under_own_store) { run(fixed, mistake::no_wait_for_store); }

// FINDING unwritten-tensor-memory: column 1 of tensor memory
SCENARIO(unwritten_column) { run(fixed, mistake::unwritten); }

// FINDING out-of-bounds: a load is in column 64 of tensor memory, but the block of rank 0 holds columns 0 to 63
SCENARIO(column_past_the_allocation) { run(fixed, mistake::past_the_end); }

// FINDING tensor-memory-misuse: frees 64 columns of tensor memory at 0x0, but its block holds no columns
SCENARIO(tensor_memory_freed_twice) { run(fixed, mistake::freed_twice); }

// FINDING tensor-memory-misuse: exits while it holds columns 0 to 63
SCENARIO(tensor_memory_never_freed) { run(fixed, mistake::never_freed); }

enum class hand_over { fenced, no_fence_before, no_fence_after, no_sync };

/// Warps 0 and 4 have the same lanes. The first stores a column for the other, and says so with a relaxed arrival, as in the PTX manual.
__global__ void pass_a_column(hand_over how) {
  __shared__ raw::barrier stored;
  __shared__ unsigned address;
  if (threadIdx.x < 32) raw::allocate(&address, 32);
  raw::init_for_block(&stored, 32);
  if (threadIdx.x < 32) {
    // SITE relaxed_arrival_without_fence relaxed_wait_without_fence column_passed_without_sync
    raw::store_column(address, 1);
    raw::wait_for_stores();
    if (how != hand_over::no_fence_before) raw::fence_before_sync();
    asm volatile("mbarrier.arrive.relaxed.cluster.shared.b64 _, [%0];" ::"r"(raw::shared(&stored))
                 : "memory");
  } else if (threadIdx.x >= 128) {
    if (how != hand_over::no_sync) {
      asm volatile(
          "{ .reg .pred p; again: mbarrier.try_wait.parity.relaxed.cluster.shared.b64 p, [%0], 0; @!p bra "
          "again; }" ::"r"(raw::shared(&stored))
          : "memory");
    }
    if (how != hand_over::no_fence_after) raw::fence_after_sync();
    // SITE relaxed_arrival_without_fence relaxed_wait_without_fence column_passed_without_sync
    raw::load_column(address);
    raw::wait_for_loads();
  }
  __syncthreads();
  if (threadIdx.x < 32) raw::deallocate(address, 32);
}

void run(bool fixed, hand_over how) { pass_a_column<<<1, 160>>>(fixed ? hand_over::fenced : how); }

// FINDING missing-tcgen05-fence: a tcgen05.st and a later tcgen05.ld
// ADVICE tcgen05.fence::before_thread_sync before the sync
SCENARIO(relaxed_arrival_without_fence) { run(fixed, hand_over::no_fence_before); }

// FINDING missing-tcgen05-fence: a tcgen05.st and a later tcgen05.ld
SCENARIO(relaxed_wait_without_fence) { run(fixed, hand_over::no_fence_after); }

// FINDING data-race: of tensor memory: nothing orders the two
// ADVICE then sync the two warps
SCENARIO(column_passed_without_sync) { run(fixed, hand_over::no_sync); }

}  // namespace
