// A dependent kernel indexes by a value that it has read before its wait.
#include "scenario.hpp"

using scenario::check;
using scenario::zeros;

namespace {

/// It writes late enough for the next kernel to come first in any schedule.
__global__ void choose_row(int* row) {
  cudaTriggerProgrammaticLaunchCompletion();
  __nanosleep(1'000'000);
  *row = 1;
}

__global__ void mark_row(int* row, int* table, bool waits) {
  if (!waits) {
    // SITE unwritten_index_before_wait
    const int early = *static_cast<volatile int*>(row);
    // SITE unwritten_index_before_wait old_index_before_wait
    table[early] = 1;
    return;
  }
  cudaGridDependencySynchronize();
  table[*row] = 2;
}

void launch_both(int* row, bool waits) {
  int* const table = zeros(2);
  choose_row<<<1, 1>>>(row);
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{1, 1, 0, nullptr, &overlap, 1};
  check(cudaLaunchKernelEx(&config, mark_row, row, table, waits));
}

// FINDING unwritten-global: before the dependency wait
// ADVICE cudaGridDependencySynchronize
// ALSO out-of-bounds
SCENARIO(unwritten_index_before_wait) {
  int* row = nullptr;
  check(cudaMalloc(&row, sizeof(int)));
  launch_both(row, fixed);
}

// FINDING out-of-bounds: comes from a load at early_loads.cu:\d+ that precedes the dependency wait
// ADVICE cudaGridDependencySynchronize
SCENARIO(old_index_before_wait) {
  int* const row = zeros(1);
  check(cudaMemset(row, 0x40, sizeof(int)));
  launch_both(row, fixed);
}

}  // namespace
