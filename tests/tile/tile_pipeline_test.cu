#include <warpwise/tile.cuh>

#include "support/device_buffer.hpp"
#include "support/runtime.hpp"

namespace ww = warpwise;
using test::check;
using test::device_buffer;

namespace {

constexpr int consumers = 64, steps = 7;
using tile = ww::swizzled_tile<unsigned, 2, 32>;
using map = ww::tensor_map<const tile>;
constexpr int rows = 8, columns = steps * tile::columns;

__host__ __device__ unsigned value_at(int row, int column) { return row * 1000 + column + 1; }
/// Depends on the order of the items.
__host__ __device__ unsigned fold(unsigned digest, unsigned word) { return digest * 31 + word; }

/// The tensor is written in the kernel that loads it.
template <class Group>
__device__ void write_tensor(const Group& all, const map& from) {
  for (int i = all.rank(); i < rows * columns; i += all.size())
    const_cast<unsigned*>(from.tensor().data)[i] = value_at(i / columns, i % columns);
}

__device__ unsigned own_word(const tile& full) { return full(threadIdx.x / 32 - 1, 31 - threadIdx.x % 32); }

unsigned digest_of(int consumer, const std::vector<int>& first_rows) {
  unsigned digest = 0;
  for (int step = 0; step < steps; ++step) {
    for (const int row : first_rows)
      digest = fold(digest, value_at(row + consumer / 32, 32 * step + 31 - consumer % 32));
  }
  return digest;
}

template <class Kernel, class Rows>
void expect_digests(Kernel kernel, unsigned blocks, Rows first_rows) {
  const device_buffer<unsigned> tensor(rows * columns), out(blocks * consumers);
  map from;
  check(ww::make_tensor_map(from, ww::matrix{tensor.data(), rows, columns}));
  check(ww::launch({blocks, 32 + consumers, 0, nullptr, false, blocks}, kernel, from, out.data()));
  std::vector<unsigned> expected(blocks * consumers);
  for (int i = 0; i < static_cast<int>(expected.size()); ++i)
    expected[i] = digest_of(i % consumers, first_rows(i / consumers));
  EXPECT_TRUE(test::same(out.read(), expected));
}

__global__ void in_one_block(const __grid_constant__ map from, unsigned* out) {
  __shared__ ww::pipeline<tile, 3> pipe;
  write_tensor(ww::block<>{}, from);
  ww::init(ww::block<>{}, pipe, 32, consumers);
  if (ww::warp_id() == 0) {
    auto producer = pipe.producer(ww::warp{});
    for (int step = 0; step < steps; ++step) {
      const auto empty = producer.acquire();
      empty.load_tile(empty.get(), from, {4, 32 * step});
    }
    return;
  }
  auto consumer = pipe.consumer();
  unsigned digest = 0;
  for (int step = 0; step < steps; ++step) digest = fold(digest, own_word(consumer.acquire().get()));
  out[threadIdx.x - 32] = digest;
}

TEST(pipeline, loads_tiles) {
  expect_digests(in_one_block, 1, [](int) { return std::vector{4}; });
}

bool has_clusters() { return test::target_of(in_one_block) >= 90; }

/// With Lags, a consumer reads each stage only after it has taken the next. Without Reuses, blocks exit as soon as they can.
template <int Blocks, bool Lags, bool Reuses>
__global__ void among_all(const __grid_constant__ map from, unsigned* out) {
  if constexpr (ww::target::has_cluster) {
    using stage = tile[Blocks];
    __shared__ ww::cluster_pipeline<stage, 2> pipe;
    const ww::cluster all;
    auto* words = reinterpret_cast<unsigned*>(&pipe);
    write_tensor(all, from);
    if (threadIdx.x < 64) words[threadIdx.x] = 0;
    ww::init(all, pipe, 1, consumers);
    if (threadIdx.x == 0) {
      auto producer = pipe.producer(ww::thread{});
      for (int step = 0; step < steps; ++step) {
        const auto empty = producer.acquire();
        empty.multicast_tiles(empty.get(), from, {0, 32 * step}, ww::l2::evict_first);
      }
    } else if (threadIdx.x >= 32) {
      auto consumer = pipe.consumer();
      unsigned digest = 0;
      const auto use = [&](const stage& full) {
        for (const tile& each : full) digest = fold(digest, own_word(each));
      };
      const stage* held = Lags ? &consumer.hold() : nullptr;
      for (int step = 0; step < steps; ++step) {
        if constexpr (Lags) {
          const stage* next = step + 1 < steps ? &consumer.hold() : nullptr;
          use(*held);
          consumer.release();
          held = next;
        } else {
          use(consumer.acquire().get());
        }
      }
      out[blockIdx.x * consumers + threadIdx.x - 32] = digest;
    }
    if constexpr (Reuses) {
      ww::invalidate(ww::block<>{}, pipe);
      for (unsigned i = threadIdx.x; i < sizeof pipe / 4; i += blockDim.x) words[i] = 0;
    }
  }
}

TEST(cluster_pipeline, gives_every_block_the_tiles_of_all) {
  if (!has_clusters()) GTEST_SKIP();
  expect_digests(among_all<1, false, false>, 1, [](int) { return std::vector{0}; });
  expect_digests(among_all<2, true, false>, 2, [](int) { return std::vector{0, 2}; });
  expect_digests(among_all<4, false, true>, 4, [](int) { return std::vector{0, 2, 4, 6}; });
}

/// A square of four blocks, which share one pair of tiles along their row and another down their column.
__global__ void in_a_square(const __grid_constant__ map from, unsigned* out) {
  if constexpr (ww::target::has_cluster) {
    __shared__ ww::cluster_pipeline<tile[2][2], 3> pipe;
    const unsigned x = blockIdx.x % 2, y = blockIdx.x / 2, along = 0b11 << 2 * y, down = 0b101 << x;
    write_tensor(ww::cluster{}, from);
    ww::init(ww::cluster{}, pipe, 32, consumers, along | down);
    if (ww::warp_id() == 0) {
      auto producer = pipe.producer(ww::warp{});
      for (int step = 0; step < steps; ++step) {
        const auto empty = producer.acquire();
        empty.multicast_tiles(empty.get()[0], from, {4 * y, 32 * step}, along);
        empty.multicast_tiles(empty.get()[1], from, {4 * x, 32 * step}, down);
      }
      return;
    }
    auto consumer = pipe.consumer();
    unsigned digest = 0;
    for (int step = 0; step < steps; ++step) {
      const auto full = consumer.acquire();
      for (int i = 0; i < 4; ++i) digest = fold(digest, own_word(full.get()[i / 2][i % 2]));
    }
    out[blockIdx.x * consumers + threadIdx.x - 32] = digest;
  }
}

TEST(cluster_pipeline, serves_blocks_that_each_have_other_partners) {
  if (!has_clusters()) GTEST_SKIP();
  expect_digests(in_a_square, 4,
                 [](int b) { return std::vector{b / 2 * 4, b / 2 * 4 + 2, b % 2 * 4, b % 2 * 4 + 2}; });
}

__global__ void without_a_pipeline(const __grid_constant__ map from, unsigned* out) {
  if constexpr (ww::target::has_cluster) {
    __shared__ tile parts[2];
    __shared__ ww::barrier<ww::scope::block> bar;
    const ww::block<> own;
    write_tensor(ww::cluster{}, from);
    ww::init(ww::cluster{}, bar, own.size());
    unsigned digest = 0;
    for (int step = 0; step < steps; ++step) {
      ww::multicast_tiles(own, parts, from, {2, 32 * step}, bar, 0b11);
      bar.arrive_and_wait();
      for (int i = 0; i < 2 && threadIdx.x >= 32; ++i) digest = fold(digest, own_word(parts[i]));
      ww::fence_async_proxy(ww::space::shared);
      ww::sync(ww::cluster{});
    }
    if (threadIdx.x >= 32) out[blockIdx.x * consumers + threadIdx.x - 32] = digest;
  }
}

TEST(multicast_tiles, works_on_a_barrier) {
  if (!has_clusters()) GTEST_SKIP();
  expect_digests(without_a_pipeline, 2, [](int) { return std::vector{2, 4}; });
}

}  // namespace
