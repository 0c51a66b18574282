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
  config.cluster = test::largest_cluster();
  const bool has_clusters = test::target_of(describe) >= 90;
  EXPECT_EQ(ww::launch(config, describe, out.data()).code(),
            has_clusters ? cudaSuccess : cudaErrorNotSupported);
  EXPECT_EQ(out.read()[0], has_clusters ? test::largest_cluster() : 0);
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

/// A bit for each byte of `memory` that the matrix has.
template <class T>
std::uint64_t bytes_of(const ww::matrix<T>& values, const void* memory) {
  std::uint64_t bits = 0;
  for (int row = 0; row < values.rows; ++row)
    bits |= ((std::uint64_t{1} << values.columns * sizeof(T)) - 1)
            << (reinterpret_cast<const char*>(values.row(row)) - static_cast<const char*>(memory));
  return bits;
}

template <class T>
std::vector<ww::matrix<T>> small_matrices(T* memory) {
  std::vector<ww::matrix<T>> all;
  for (int first = 0; first < 9; ++first)
    for (int rows = 0; rows <= 4; ++rows)
      for (int columns = 0; columns <= 3; ++columns)
        for (int stride = 0; stride <= 6; ++stride) all.emplace_back(memory + first, rows, columns, stride);
  return all;
}

TEST(overlaps, agrees_with_comparing_every_byte) {
  const short memory[32]{};
  const auto narrow = small_matrices(reinterpret_cast<const char*>(memory));
  for (const auto& wide : small_matrices(memory))
    for (const auto& other : narrow)
      ASSERT_EQ(ww::overlaps(wide, other), (bytes_of(wide, memory) & bytes_of(other, memory)) != 0);
}

TEST(overlaps, is_quick_for_slices_of_any_height) {
  char memory[8]{};
  const ww::matrix tall{&memory[0], std::int64_t{1} << 44, 8};
  EXPECT_FALSE(ww::overlaps(tall.slice(0, 4), tall.slice(4, 4)));
  EXPECT_TRUE(ww::overlaps(tall.slice(0, 4), tall.slice(4, 4), tall.slice(3, 2)));
}

}  // namespace
