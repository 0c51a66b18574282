// The parts of the newest CUB and libcu++ that are written for Blackwell. The exit status says whether their results are right.
#include <algorithm>
#include <cstdio>
#include <numeric>
#include <vector>

#include <cub/device/device_scan.cuh>
#include <cuda/work_stealing>

namespace {

// The linter reads the headers of an older toolkit.
#if CCCL_VERSION >= 3001000
using cuda::device::for_each_canceled_block;
#else
using cuda::for_each_canceled_block;
#endif

constexpr int count = 100'003, block_threads = 64;

__global__ void number(int* values) {
  for_each_canceled_block<1>([&](dim3 block) {
    const int i = static_cast<int>(block.x * block_threads + threadIdx.x);
    if (i < count) values[i] = i % 7;
  });
}

}  // namespace

int main() {
  int *values = nullptr, *sums = nullptr;
  cudaMalloc(&values, count * sizeof(int));
  cudaMalloc(&sums, count * sizeof(int));
  number<<<count / block_threads + 1, block_threads>>>(values);

  void* scratch = nullptr;
  std::size_t scratch_bytes = 0;
  cub::DeviceScan::InclusiveSum(scratch, scratch_bytes, values, sums, count);
  cudaMalloc(&scratch, scratch_bytes);
  cub::DeviceScan::InclusiveSum(scratch, scratch_bytes, values, sums, count);

  std::vector<int> expected(count), got(count);
  std::generate(expected.begin(), expected.end(), [i = 0]() mutable { return i++ % 7; });
  std::partial_sum(expected.begin(), expected.end(), expected.begin());
  cudaMemcpy(got.data(), sums, count * sizeof(int), cudaMemcpyDeviceToHost);
  std::puts(got == expected ? "the scan is right" : "the scan is wrong");
  return got == expected ? 0 : 1;
}
