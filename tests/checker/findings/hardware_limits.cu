// Kernels that need more registers or stack than a GPU gives them.
#include "many_registers.cuh"
#include "scenario.hpp"

using scenario::check;
using scenario::zeros;

namespace {

/// Its 384 threads start with 168 registers each, so the three warpgroups have 504 between them.
template <int ForConsumers>
__global__ void __launch_bounds__(384, 1) trade_registers() {
  if (threadIdx.x < 128) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
  } else {
    // SITE registers_never_granted
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" : : "n"(ForConsumers));
  }
}

// FINDING deadlock: no thread can go on
// ADVICE ask for fewer registers
SCENARIO(registers_never_granted) { (fixed ? trade_registers<232> : trade_registers<240>)<<<2, 384>>>(); }

__global__ void __launch_bounds__(384, 1) give_up_registers(unsigned threads) {
  // SITE registers_of_one_warp
  if (threadIdx.x < threads) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
}

// FINDING warp-misuse: has exited without a setmaxnreg that another warp of its warpgroup runs
// ADVICE all four warps
SCENARIO(registers_of_one_warp) { give_up_registers<<<1, 384>>>(fixed ? 128 : 32); }

__global__ void __launch_bounds__(384, 1) keep_two_counts(int* out, unsigned keep_more) {
  if (threadIdx.x < keep_more) {
    // SITE registers_differ_in_warpgroup
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
  } else {
    // SITE registers_differ_in_warpgroup
    asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
  }
  out[threadIdx.x] = 1;
}

// FINDING warp-misuse: give setmaxnreg different counts
// NEVER 0 kernels ran
SCENARIO(registers_differ_in_warpgroup) {
  keep_two_counts<<<1, 384>>>(scenario::zeros(384), fixed ? 128 : 96);
}

__global__ void ask_with_no_limit() { asm volatile("setmaxnreg.inc.sync.aligned.u32 240;"); }

// ptxas drops the instruction from a kernel that has no limit of registers.
SCENARIO(registers_with_no_limit) { ask_with_no_limit<<<1, 128>>>(); }

__device__ int arrived;

/// Its registers let an SM hold one block of 384 threads.
__global__ void wait_for_all_blocks(float* values, int rounds) {
  if (rounds != 0) keep_floats_alive<96>(values, rounds);
  if (threadIdx.x != 0) return;
  atomicAdd(&arrived, 1);
  // SITE blocks_kept_out_by_registers
  while (*static_cast<volatile int*>(&arrived) < static_cast<int>(gridDim.x)) continue;
}

// FINDING deadlock: 2 wait, 1 never started
// OPTIONS --sms 2 --host-wait 0
SCENARIO(blocks_kept_out_by_registers) { wait_for_all_blocks<<<fixed ? 2 : 3, 384>>>(nullptr, 0); }

// NOLINTNEXTLINE(misc-no-recursion)
__device__ __noinline__ int descend_with_frame(int depth) {
  volatile int frame[64];
  frame[depth % 64] = depth;
  // SITE stack_limit_too_low
  return depth == 0 ? 0 : descend_with_frame(depth - 1) * 3 ^ frame[depth % 64];
}

__global__ void recurse_with_frames(int* out, int depth) { *out = descend_with_frame(depth); }

// FINDING stack-overflow: needs \d+ bytes of stack, but a GPU gives it 1024
// ADVICE raise cudaLimitStackSize
SCENARIO(stack_limit_too_low) {
  if (fixed) check(cudaDeviceSetLimit(cudaLimitStackSize, 4096));
  recurse_with_frames<<<1, 1>>>(zeros(1), 10);
}

__global__ void use_heap(std::size_t bytes) {
  auto* block = static_cast<volatile char*>(malloc(bytes));
  // SITE heap_too_small
  block[0] = 1;
}

// FINDING out-of-bounds: null
SCENARIO(heap_too_small) {
  if (fixed) check(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 128 << 20));
  use_heap<<<1, 1>>>(64 << 20);
}

}  // namespace
