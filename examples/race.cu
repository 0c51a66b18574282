// A planted race, which a GPU almost always forgives: thread 0 announces the block's values without waiting for the
// other threads to write them. `ww::signal_store(ww::block<>{}, ...)` is the fix.
#include <cstdio>

#include <warpwise/warpwise.cuh>

namespace ww = warpwise;

__device__ int values[64];
__device__ int ready;
__device__ int total;

__global__ void hand_over() {
  if (blockIdx.x == 0) {
    values[threadIdx.x] = 1;
    if (threadIdx.x == 0) ww::store(&ready, 1, ww::release<ww::scope::device>);
  } else {
    ww::wait_until(ww::block<>{}, &ready, [](int flag) { return flag != 0; }, ww::acquire<ww::scope::device>);
    atomicAdd(&total, values[threadIdx.x]);
  }
}

int main() {
  hand_over<<<2, 64>>>();
  int sum = 0;
  if (cudaMemcpyFromSymbol(&sum, total, sizeof sum) != cudaSuccess) return 1;
  std::printf("The sum is %d, of 64.\n", sum);
}
