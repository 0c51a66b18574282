#include <warpwise/host.cuh>
#include <warpwise/warpwise.cuh>

#include "support/device_buffer.hpp"
#include "support/runtime.hpp"

namespace ww = warpwise;

namespace {

__global__ void describe(int* out) {
  int blocks = 1;
  if constexpr (ww::target::has_cluster) blocks = ww::cluster{}.block_count();
  if (blockIdx.x == 0 && threadIdx.x == 0) *out = blocks;
}

// llama.cpp#24030; and cccl#9134, when older PTX runs on a newer device.
__global__ void double_value(int* value) {
  ww::dependency_trigger();
  ww::dependency_wait();
  if (threadIdx.x == 33) ww::store(value, 2 * ww::load(value, ww::cache::l2));
}

TEST(launch, dependent_launches_follow_each_other) {
  const test::device_buffer<int> value(std::vector{1});
  for (int i = 0; i < 20; ++i) test::check(ww::launch({1, 64, 0, nullptr, true}, double_value, value.data()));
  EXPECT_EQ(value.read()[0], 1 << 20);
}

// vllm#41189
TEST(launch, refuses_a_grid_that_cannot_be_resident) {
  const test::device_buffer<int> out(std::vector{0});
  ww::launch_config config{1, 1024, 60 << 10};
  config.cooperative = true;
  int room = 0;
  test::check(ww::resident_blocks(room, config, describe));
  config.grid = room + 1;
  const ww::status refused = ww::launch(config, describe, out.data());
  EXPECT_EQ(refused.code(), cudaErrorCooperativeLaunchTooLarge);
  EXPECT_NE(std::string(refused.message()).find("resident"), std::string::npos);
  EXPECT_EQ(out.read()[0], 0);
  config.grid = room;
  test::check(ww::launch(config, describe, out.data()));
  EXPECT_EQ(out.read()[0], 1);
}

TEST(launch, clusters_of_up_to_16_where_the_kernel_has_them) {
  const test::device_buffer<int> out(std::vector{0});
  ww::launch_config config{32, 64};
  config.cluster = 16;
  const bool has_clusters = test::target_of(describe) >= 90;
  EXPECT_EQ(ww::launch(config, describe, out.data()).code(),
            has_clusters ? cudaSuccess : cudaErrorNotSupported);
  EXPECT_EQ(out.read()[0], has_clusters ? 16 : 0);
}

__global__ void do_nothing() {}

// Threads that set different limits could lower each other's.
TEST(launch, raises_the_limit_of_shared_memory_to_one_value) {
  test::check(ww::launch({1, 1, 50 << 10}, do_nothing).code());
  cudaFuncAttributes raised{};
  int room = 0;
  test::check(cudaFuncGetAttributes(&raised, do_nothing));
  test::check(cudaDeviceGetAttribute(&room, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0));
  EXPECT_EQ(raised.maxDynamicSharedSizeBytes, room);
}

TEST(launch, says_when_shared_memory_is_too_much) {
  const ww::status refused = ww::launch({1, 1, 1 << 20}, describe, nullptr);
  EXPECT_NE(std::string(refused.message()).find("shared memory"), std::string::npos);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidValue);
}

}  // namespace
