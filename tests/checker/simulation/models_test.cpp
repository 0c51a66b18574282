// Each simulated device has the limits of its card. The figures are those of libcu++'s arch_traits, and occupancy is that of the toolkit's calculator.
#include <map>

#include <cuda_occupancy.h>

#include "checker/conformance/ptx_kernel.hpp"

namespace {

struct card_limits {
  std::string name;
  int threads_per_sm, blocks_per_sm, shared_kib_per_sm, shared_kib_per_block, largest_cluster, memory_gib;
};

card_limits limits_of_device() {
  return std::map<int, card_limits>{
      {75, {"T4", 1024, 16, 64, 64, 1, 16}},        {80, {"A100", 2048, 32, 164, 163, 1, 80}},
      {86, {"A10", 1536, 16, 100, 99, 1, 24}},      {89, {"L4", 1536, 24, 100, 99, 1, 24}},
      {90, {"H100", 2048, 32, 228, 227, 16, 80}},   {100, {"B200", 2048, 32, 228, 227, 16, 180}},
      {103, {"B300", 2048, 32, 228, 227, 16, 270}}, {120, {"RTX 5090", 1536, 24, 100, 99, 8, 32}}}
      .at(test::device_arch());
}

class models : public testing::Test {
 protected:
  void SetUp() override { EXPECT_OK(cudaGetDeviceProperties(&device_, 0)); }

  cudaError_t launch(std::size_t shared_bytes, unsigned cluster = 1) const {
    cudaLaunchAttribute attribute = test::clusters_of(cluster);
    const cudaLaunchConfig_t config{cluster, 32, shared_bytes, nullptr, &attribute, cluster > 1 ? 1U : 0U};
    return cudaLaunchKernelExC(&config, kernel_, nullptr);
  }

  const card_limits limits_ = limits_of_device();
  const int most_shared_ = limits_.shared_kib_per_block << 10;
  const test::ptx_kernel module_{
      ".version 8.0\n.target sm_75\n.address_size 64\n.entry k() .maxnreg 32 { ret; }"};
  const void* const kernel_ = module_;
  cudaDeviceProp device_{};
};

TEST_F(models, have_the_properties_of_their_cards) {
  EXPECT_EQ(device_.name, "Simulated sm_" + std::to_string(test::device_arch()) + " (" + limits_.name + ")");
  EXPECT_EQ(device_.maxThreadsPerMultiProcessor, limits_.threads_per_sm);
  EXPECT_EQ(device_.maxBlocksPerMultiProcessor, limits_.blocks_per_sm);
  EXPECT_EQ(device_.sharedMemPerMultiprocessor, limits_.shared_kib_per_sm << 10);
  EXPECT_EQ(device_.sharedMemPerBlockOptin, most_shared_);
  EXPECT_EQ(device_.clusterLaunch, limits_.largest_cluster > 1 ? 1 : 0);
  EXPECT_EQ(device_.totalGlobalMem >> 30, limits_.memory_gib);
}

TEST_F(models, refuse_more_shared_memory_than_a_block_has) {
  EXPECT_FAILS(cudaFuncSetAttribute(kernel_, cudaFuncAttributeMaxDynamicSharedMemorySize, most_shared_ + 1),
               cudaErrorInvalidValue);
  EXPECT_OK(cudaFuncSetAttribute(kernel_, cudaFuncAttributeMaxDynamicSharedMemorySize, most_shared_));
  EXPECT_OK(launch(most_shared_));
  EXPECT_FAILS(launch(most_shared_ + 1), cudaErrorInvalidValue);
  EXPECT_OK(cudaDeviceSynchronize());
}

TEST_F(models, refuse_a_cluster_that_is_too_large) {
  if (limits_.largest_cluster > 1) {
    EXPECT_OK(cudaFuncSetAttribute(kernel_, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  }
  EXPECT_OK(launch(0, limits_.largest_cluster));
  EXPECT_FAILS(launch(0, limits_.largest_cluster + 1), cudaErrorInvalidClusterSize);
  EXPECT_OK(cudaDeviceSynchronize());
}

TEST_F(models, run_out_of_memory) {
  void *most = nullptr, *more = nullptr;
  EXPECT_OK(cudaMalloc(&most, static_cast<std::size_t>(limits_.memory_gib - 1) << 30));
  EXPECT_FAILS(cudaMalloc(&more, std::size_t{2} << 30), cudaErrorMemoryAllocation);
  EXPECT_OK(cudaFree(most));
}

TEST_F(models, hold_as_many_blocks_as_the_toolkit_calculates) {
  EXPECT_OK(cudaFuncSetAttribute(kernel_, cudaFuncAttributeMaxDynamicSharedMemorySize, most_shared_));
  cudaFuncAttributes attributes{};
  EXPECT_OK(cudaFuncGetAttributes(&attributes, kernel_));
  const cudaOccDeviceProp card(device_);
  const cudaOccFuncAttributes kernel(attributes);
  const cudaOccDeviceState state;
  for (const int threads : {32, 64, 96, 256, 512, 800, 1024}) {
    for (const int shared : {0, 3000, 7200, 24 << 10, 49 << 10, 50 << 10, most_shared_}) {
      cudaOccResult expected{};
      ASSERT_EQ(cudaOccMaxActiveBlocksPerMultiprocessor(&expected, &card, &kernel, &state, threads, shared),
                CUDA_OCC_SUCCESS);
      int blocks = 0;
      EXPECT_OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel_, threads, shared));
      EXPECT_EQ(blocks, expected.activeBlocksPerMultiprocessor)
          << threads << " threads, " << shared << " bytes";
    }
  }
}

}  // namespace
