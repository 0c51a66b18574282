// Launches, their limits, and kernels that stop themselves. These pass on a GPU and in the simulator alike.
#undef NDEBUG
#include <cassert>
#include <cstdio>

#include "support/device_buffer.hpp"
#include "support/runtime.hpp"

namespace {

__global__ void nothing() {}
__global__ void __launch_bounds__(64) bounded() {}

__global__ void with_shared(int* out) {
  __shared__ int fixed[1024];
  fixed[threadIdx.x] = 1;
  __syncthreads();
  *out = fixed[*out];
}

__global__ void count_places(int* visits) {
  const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  unsigned lane = 0;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  visits[block * blockDim.x * blockDim.y * blockDim.z + thread] += lane == thread % 32 ? 1 : 100;
}

__global__ void double_late(int* value) {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
#endif
  const int seen = *value;
  __nanosleep(2000);
  *value = 2 * seen;
}

__global__ void stop(bool by_assertion) {
  if (!by_assertion) __trap();
  assert(threadIdx.x != 1);
}

__global__ void greet(const char* name) {
  printf("%d %5.2f %s %llx %c %-4u|%hd %e %%\n", -3, 2.5, name != nullptr ? name : "text", 1ULL << 40, 'x',
         7U, 70000, 1e10F);
}

template <class Kernel>
cudaError_t try_launch(Kernel kernel, dim3 grid, dim3 block, std::size_t shared = 0) {
  int* unused = nullptr;
  void* arguments[] = {static_cast<void*>(&unused)};
  return cudaLaunchKernel(kernel, grid, block, arguments, shared);
}

TEST(launch, visits_each_place_of_three_dimensions_once) {
  const test::device_buffer<int> visits(std::vector<int>(24 * 105));
  count_places<<<dim3(2, 3, 4), dim3(3, 5, 7)>>>(visits.data());
  EXPECT_TRUE(test::same(visits.read(), std::vector<int>(24 * 105, 1)));
}

TEST(launch, bad_shapes_get_error_codes) {
  EXPECT_FAILS(try_launch(nothing, 0, 1), cudaErrorInvalidValue);
  EXPECT_FAILS(try_launch(nothing, 1, 0), cudaErrorInvalidValue);
  EXPECT_FAILS(try_launch(nothing, 1, 1025), cudaErrorInvalidValue);
  EXPECT_FAILS(try_launch(nothing, 1, {32, 32, 2}), cudaErrorInvalidValue);
  EXPECT_FAILS(try_launch(nothing, 1, {1, 1, 65}), cudaErrorInvalidValue);
  EXPECT_FAILS(try_launch(nothing, {1, 65536}, 1), cudaErrorInvalidValue);
  EXPECT_FAILS(try_launch(bounded, 1, 65), cudaErrorInvalidValue);
  EXPECT_OK(try_launch(bounded, 1, 64));
  nothing<<<1, 2048>>>();
  EXPECT_FAILS(cudaPeekAtLastError(), cudaErrorInvalidValue);
  EXPECT_FAILS(cudaLaunchKernel(static_cast<const void*>(nullptr), 1, 1, nullptr, 0, nullptr),
               cudaErrorInvalidDeviceFunction);
  EXPECT_OK(cudaDeviceSynchronize());
}

TEST(launch, shared_memory_past_48_kib_needs_the_attribute) {
  const int most = test::device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  EXPECT_OK(try_launch(nothing, 1, 1, 48 << 10));
  EXPECT_FAILS(try_launch(nothing, 1, 1, (48 << 10) + 1), cudaErrorInvalidValue);
  EXPECT_FAILS(try_launch(with_shared, 1, 1, (44 << 10) + 1), cudaErrorInvalidValue);
  EXPECT_FAILS(cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, most + 1),
               cudaErrorInvalidValue);
  EXPECT_OK(cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, most));
  EXPECT_OK(try_launch(nothing, 1, 1, most));
  EXPECT_OK(cudaDeviceSynchronize());
}

TEST(launch, attributes_and_occupancy_agree_with_the_device) {
  cudaDeviceProp device{};
  cudaFuncAttributes kernel{};
  EXPECT_OK(cudaGetDeviceProperties(&device, 0));
  EXPECT_OK(cudaFuncGetAttributes(&kernel, with_shared));
  EXPECT_EQ(kernel.sharedSizeBytes, 4096);
  EXPECT_EQ(kernel.maxDynamicSharedSizeBytes, 44 << 10);
  EXPECT_EQ(kernel.binaryVersion, device.major * 10 + device.minor);
  EXPECT_OK(cudaFuncGetAttributes(&kernel, bounded));
  EXPECT_EQ(kernel.maxThreadsPerBlock, 64);
  EXPECT_EQ(device.multiProcessorCount, test::device_attribute(cudaDevAttrMultiProcessorCount));
  EXPECT_EQ(device.sharedMemPerBlockOptin, test::device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin));
  EXPECT_EQ(device.clusterLaunch, device.major >= 9);
  EXPECT_EQ(device.cooperativeLaunch + device.unifiedAddressing + device.managedMemory +
                device.memoryPoolsSupported,
            4);

  const auto blocks_of = [](int threads, std::size_t shared) {
    int blocks = -1;
    EXPECT_OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, with_shared, threads, shared));
    return blocks;
  };
  EXPECT_EQ(blocks_of(256, 0), device.maxThreadsPerMultiProcessor / 256);
  EXPECT_EQ(blocks_of(32, 36 << 10),
            device.sharedMemPerMultiprocessor / ((40 << 10) + device.reservedSharedMemPerBlock));
  EXPECT_EQ(blocks_of(32, 100 << 10), 0);
}

TEST(launch, a_cooperative_grid_must_fit) {
  const int room = test::device_attribute(cudaDevAttrMultiProcessorCount) *
                   test::device_attribute(cudaDevAttrMaxThreadsPerMultiProcessor) / 1024;
  EXPECT_OK(cudaLaunchCooperativeKernel(reinterpret_cast<void*>(nothing), room, 1024, nullptr, 0, nullptr));
  EXPECT_FAILS(
      cudaLaunchCooperativeKernel(reinterpret_cast<void*>(nothing), room + 1, 1024, nullptr, 0, nullptr),
      cudaErrorCooperativeLaunchTooLarge);
}

TEST(launch, clusters_must_divide_the_grid_and_be_small) {
  if (test::device_attribute(cudaDevAttrClusterLaunch) == 0) GTEST_SKIP();
  EXPECT_OK(test::launch_with(test::clusters_of(8), 16, 32, nullptr, nothing));
  EXPECT_FAILS(test::launch_with(test::clusters_of(4), 6, 32, nullptr, nothing), cudaErrorInvalidClusterSize);
  EXPECT_FAILS(test::launch_with(test::clusters_of(16), 16, 32, nullptr, nothing),
               cudaErrorInvalidClusterSize);
  EXPECT_OK(cudaFuncSetAttribute(nothing, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  EXPECT_OK(test::launch_with(test::clusters_of(16), 16, 32, nullptr, nothing));
  EXPECT_OK(cudaDeviceSynchronize());
}

TEST(launch, dependent_kernels_wait_for_their_input) {
  if (test::target_of(double_late) < 90) GTEST_SKIP();
  const test::device_buffer<int> value(std::vector{1});
  for (int i = 0; i < 20; ++i)
    EXPECT_OK(test::launch_with(test::overlapping(), 1, 1, nullptr, double_late, value.data()));
  EXPECT_EQ(value.read()[0], 1 << 20);
}

/// Exits with 0 if the error comes, and stays.
[[noreturn]] void expect_lasting_error(bool by_assertion, cudaError_t expected) {
  stop<<<1, 2>>>(by_assertion);
  void* memory = nullptr;
  const bool right = cudaGetLastError() == cudaSuccess && cudaDeviceSynchronize() == expected &&
                     cudaMalloc(&memory, 4) == expected;
  std::exit(right ? 0 : 1);
}

TEST(kernels, that_stop_leave_a_lasting_error) {
  EXPECT_EXIT(expect_lasting_error(false, cudaErrorLaunchFailure), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(
      expect_lasting_error(true, cudaErrorAssert), testing::ExitedWithCode(0),
      R"(launch_test.cu:[0-9]+: .*stop.*: block: \[0,0,0\], thread: \[1,0,0\] Assertion `threadIdx.x != 1` failed)");
}

TEST(kernels, print) {
  testing::internal::CaptureStdout();
  greet<<<1, 1>>>(nullptr);
  EXPECT_OK(cudaDeviceSynchronize());
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "-3  2.50 text 10000000000 x 7   |4464 1.000000e+10 %\n");
}

}  // namespace
