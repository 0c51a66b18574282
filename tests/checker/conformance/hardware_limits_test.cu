// Registers, the stack and the heap. These pass on an H100 and in the simulator alike.
#include "checker/findings/many_registers.cuh"
#include "support/device_buffer.hpp"
#include "support/runtime.hpp"

namespace {

template <int Registers>
__global__ void __maxnreg__(Registers) with_registers(float* values, int rounds) {
  keep_floats_alive<Registers + 8>(values, rounds);
}

template <int Registers>
void expect_limits(int most_threads, const std::vector<int>& blocks) {
  const auto kernel = with_registers<Registers>;
  cudaFuncAttributes attributes{};
  EXPECT_OK(cudaFuncGetAttributes(&attributes, kernel));
  EXPECT_EQ(attributes.numRegs, Registers);
  EXPECT_EQ(attributes.maxThreadsPerBlock, most_threads);
  std::vector<int> found;
  for (const int threads : {32, 96, 160, 288, 416, 608})
    EXPECT_OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&found.emplace_back(), kernel, threads, 0));
  EXPECT_EQ(found, blocks);

  const test::device_buffer<float> values(std::vector<float>((Registers + 8) * 1024));
  kernel<<<1, most_threads>>>(values.data(), 0);
  EXPECT_OK(cudaGetLastError());
  kernel<<<1, most_threads + 1>>>(values.data(), 0);
  EXPECT_EQ(cudaGetLastError(), most_threads < 1024 ? cudaErrorLaunchOutOfResources : cudaErrorInvalidValue);
  EXPECT_OK(cudaDeviceSynchronize());
}

TEST(registers, limit_blocks_and_occupancy) {
  expect_limits<40>(1024, {32, 16, 9, 5, 3, 2});
  expect_limits<66>(896, {28, 9, 5, 3, 2, 1});
  expect_limits<100>(512, {16, 5, 3, 1, 1, 0});
}

std::size_t limit_of(cudaLimit which) {
  std::size_t value = 0;
  EXPECT_OK(cudaDeviceGetLimit(&value, which));
  return value;
}

__global__ void with_large_frame(int* out, int index) {
  volatile int frame[2000];
  frame[index] = 1;
  *out = frame[index];
}

TEST(stack, grows_for_good_to_a_kernels_frame) {
  EXPECT_OK(cudaDeviceReset());
  EXPECT_EQ(limit_of(cudaLimitStackSize), 1024);
  EXPECT_OK(cudaDeviceSetLimit(cudaLimitStackSize, 100));
  EXPECT_EQ(limit_of(cudaLimitStackSize), 112);
  EXPECT_FAILS(cudaDeviceSetLimit(cudaLimitStackSize, 512 << 10), cudaErrorInvalidValue);
  const test::device_buffer<int> out(std::vector{0});
  with_large_frame<<<1, 1>>>(out.data(), 5);
  EXPECT_EQ(out.read()[0], 1);
  EXPECT_EQ(limit_of(cudaLimitStackSize), 8000);
}

__global__ void allocate_and_free(int* succeeded, std::size_t bytes) {
  void* block = malloc(bytes);
  *succeeded = block != nullptr ? 1 : 0;
  free(block);
}

bool heap_has(std::size_t bytes) {
  const test::device_buffer<int> succeeded(std::vector{0});
  allocate_and_free<<<1, 1>>>(succeeded.data(), bytes);
  return succeeded.read()[0] != 0;
}

TEST(heap, has_a_little_less_than_its_size) {
  EXPECT_OK(cudaDeviceReset());
  EXPECT_TRUE(heap_has(7'600'000));
  EXPECT_TRUE(heap_has(7'600'000));
  EXPECT_FALSE(heap_has(7'700'000));
  EXPECT_FAILS(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 32 << 20), cudaErrorInvalidValue);

  EXPECT_OK(cudaDeviceReset());
  EXPECT_OK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 1000));
  EXPECT_EQ(limit_of(cudaLimitMallocHeapSize), 4 << 20);
  EXPECT_OK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 32 << 20));
  EXPECT_TRUE(heap_has(30'000'000));
  EXPECT_FALSE(heap_has(31'000'000));
}

struct heap_block {
  void* start;
};

__global__ void allocate(heap_block* block) { block->start = malloc(64); }

TEST(heap, is_not_the_hosts_to_free) {
  const test::device_buffer<heap_block> block(std::vector<heap_block>(1));
  allocate<<<1, 1>>>(block.data());
  EXPECT_FAILS(cudaFree(block.read()[0].start), cudaErrorInvalidValue);
}

}  // namespace
