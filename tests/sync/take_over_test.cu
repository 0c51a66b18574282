// take_over_blocks, which must give the same results whether or not the target can cancel blocks.
#include <numeric>

#include <warpwise/warpwise.cuh>

#include "support/device_buffer.hpp"
#include "support/runtime.hpp"

namespace ww = warpwise;

namespace {

constexpr int take_over_threads = 64;

struct take_over_results {
  /// For each index of the grid, a value from each thread.
  int* rows;
  /// For each block that has started, how many indices it has worked on.
  int* rounds;
};

__device__ int flattened(unsigned x, unsigned y, unsigned z) {
  return static_cast<int>((z * gridDim.y + y) * gridDim.x + x);
}

/// The shared memory is reused with no sync of the kernel's own after its reads.
__global__ void reverse_rows(take_over_results out) {
  __shared__ int row[take_over_threads];
  const ww::block<take_over_threads> block;
  int rounds = 0;
  ww::take_over_blocks(
      block,
      [&](ww::block_index index) {
        const int first = flattened(index.x, index.y, index.z) * take_over_threads;
        row[block.rank()] = first + block.rank();
        ww::sync(block);
        out.rows[first + block.rank()] += row[take_over_threads - 1 - block.rank()];
        ++rounds;
      },
      [&] {
        row[block.rank()] = rounds;
        if (block.rank() == 0) out.rounds[flattened(blockIdx.x, blockIdx.y, blockIdx.z)] = row[0];
      });
}

/// Returns how many blocks started.
int expect_each_index_once(dim3 grid, dim3 cluster = {1, 1, 1}) {
  const int blocks = static_cast<int>(grid.x * grid.y * grid.z);
  std::vector<int> expected(std::size_t{take_over_threads} * blocks);
  const test::device_buffer<int> rows(std::vector<int>(expected.size(), 1)),
      rounds(std::vector<int>(blocks, 0));
  const take_over_results out{rows.data(), rounds.data()};
  if (cluster.x * cluster.y * cluster.z == 1) {
    reverse_rows<<<grid, take_over_threads>>>(out);
  } else {
    cudaLaunchAttribute shape = test::clusters_of(cluster.x);
    shape.val.clusterDim = {cluster.x, cluster.y, cluster.z};
    EXPECT_OK(test::launch_with(shape, grid, take_over_threads, nullptr, reverse_rows, out));
  }
  for (std::size_t i = 0; i < expected.size(); ++i)
    expected[i] = 1 + static_cast<int>(i ^ (take_over_threads - 1));
  EXPECT_TRUE(test::same(rows.read(), expected));
  const std::vector<int> counts = rounds.read();
  EXPECT_EQ(std::accumulate(counts.begin(), counts.end(), 0), blocks);
  return blocks - static_cast<int>(std::count(counts.begin(), counts.end(), 0));
}

TEST(take_over_blocks, does_the_work_of_each_block_once) {
  for (const dim3 grid : {dim3(1), dim3(2), dim3(7), dim3(3, 4, 2)}) expect_each_index_once(grid);
}

TEST(take_over_blocks, gives_each_block_of_a_cluster_its_own_part) {
  if (test::target_of(reverse_rows) < 90) GTEST_SKIP();
  expect_each_index_once({18}, {2});
  expect_each_index_once({4, 6, 4}, {2, 1, 2});
  expect_each_index_once({3, 6, 2}, {1, 2, 1});
}

TEST(take_over_blocks, starts_fewer_blocks_than_the_grid_has_only_from_sm_100) {
  const int blocks = 40 * test::device_attribute(cudaDevAttrMultiProcessorCount);
  EXPECT_EQ(expect_each_index_once(blocks) < blocks, test::target_of(reverse_rows) >= 100);
}

}  // namespace
