// Launches that fail, and kernels that stop themselves.
#undef NDEBUG
#include <cassert>

#include <unistd.h>

#include "many_registers.cuh"
#include "scenario.hpp"

using scenario::check;
using scenario::zeros;

namespace {

__global__ void expect_few_threads() {
  // SITE failed_assertion
  assert(threadIdx.x < 8);
}

// FINDING trap: the assertion `threadIdx.x < 8` fails
SCENARIO(failed_assertion) { expect_few_threads<<<1, fixed ? 8 : 9>>>(); }

__global__ void trap_if_set(const int* flag) {
  // SITE trap_unnoticed
  if (*flag != 0) asm volatile("trap;");
}

// FINDING trap: a kernel traps
// ADVICE suppress the finding
SCENARIO(trap_unnoticed) {
  int* flag = zeros(1);
  if (!fixed) check(cudaMemset(flag, 1, 1));
  trap_if_set<<<1, 1>>>(flag);
  cudaDeviceSynchronize();
  std::exit(0);
}

__global__ void nothing() {}

/// Ends as a test that checks no errors does. One kernel has run, so that the run is not refused for having none.
[[noreturn]] void end_carelessly() {
  nothing<<<1, 1>>>();
  cudaDeviceSynchronize();
  _exit(0);
}

// FINDING failed-launch: nothing.* was not run.*cudaErrorInvalidValue, since it cannot have blocks of 2048 threads
// ADVICE with cudaGetLastError after
SCENARIO(block_too_large) {
  // SITE block_too_large
  nothing<<<1, 2048>>>();
  if (fixed && cudaGetLastError() != cudaErrorInvalidValue) std::exit(1);
  end_carelessly();
}

// FINDING failed-launch: asks for 65536 bytes of dynamic shared memory.* is 49152
SCENARIO(shared_memory_not_allowed) {
  if (fixed) check(cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, 64 << 10));
  // SITE shared_memory_not_allowed
  nothing<<<1, 1, 64 << 10>>>();
  end_carelessly();
}

// FINDING failed-launch: no GPU takes a grid of 0 blocks
SCENARIO(result_dropped) {
  const cudaLaunchConfig_t config{dim3(0), dim3(1), 0, nullptr, nullptr, 0};
  if (fixed) {
    if (cudaLaunchKernelEx(&config, nothing) != cudaErrorInvalidValue) std::exit(1);
  } else {
    // SITE result_dropped
    cudaLaunchKernelEx(&config, nothing);
  }
  end_carelessly();
}

// FINDING failed-launch: 32 of its 132 blocks fit at once on the 16 simulated SMs.*pass --sms 132
SCENARIO(grid_for_a_real_gpu) {
  // SITE grid_for_a_real_gpu
  cudaLaunchCooperativeKernel(reinterpret_cast<void*>(nothing), fixed ? 32 : 132, 1024, nullptr);
  end_carelessly();
}

__global__ void use_many_registers(float* values, int rounds) { keep_floats_alive<96>(values, rounds); }

// FINDING failed-launch: cudaErrorLaunchOutOfResources, since it has 1\d\d registers.*512 threads and not 1024
SCENARIO(too_many_registers) {
  auto* values = zeros<float>(96 << 10);
  // SITE too_many_registers
  use_many_registers<<<1, fixed ? 288 : 1024>>>(values, 1);
  end_carelessly();
}

}  // namespace
