// Races in a function that has a known race of its vendor's.
#include "scenario.hpp"

namespace cub::stand_in {

// NOLINTNEXTLINE(readability-identifier-naming): it is the name that counts.
__global__ void DeviceMergeSortMergeKernel(int* scratch, int value) {
  // SITE two_sorts_share_scratch known_function_has_another_race
  scratch[threadIdx.x] = value + static_cast<int>(blockIdx.x);
}

}  // namespace cub::stand_in

namespace {

// FINDING data-race: different streams
// ADVICE use one stream
SCENARIO(two_sorts_share_scratch) {
  int* const scratch = scenario::zeros(32);
  cudaStream_t first = scenario::new_stream(), second = fixed ? first : scenario::new_stream();
  cub::stand_in::DeviceMergeSortMergeKernel<<<1, 32, 0, first>>>(scratch, 1);
  cub::stand_in::DeviceMergeSortMergeKernel<<<1, 32, 0, second>>>(scratch, 2);
}

// FINDING data-race: two writes
SCENARIO(known_function_has_another_race) {
  cub::stand_in::DeviceMergeSortMergeKernel<<<fixed ? 1 : 2, 32>>>(scenario::zeros(32), 1);
}

}  // namespace
