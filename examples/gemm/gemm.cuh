// C = A * transpose(B) in bf16, as a linear layer computes it. One thread of a block loads tiles while two warpgroups multiply them. Two
// blocks work on the same columns of C, and each loads half of B for both.
#pragma once

#include <algorithm>

#include <warpwise/host.cuh>

#include "wgmma.cuh"

namespace gemm {

namespace ww = warpwise;
using bf16 = __nv_bfloat16;

inline constexpr int blocks_in_cluster = 2, consumers = 2, stages = 4, stage_depth = 64;
inline constexpr int block_rows = consumers * wgmma::rows, cluster_rows = blocks_in_cluster * block_rows;
inline constexpr int threads = (1 + consumers) * wgmma::threads;

using a_tile = ww::swizzled_tile<bf16, wgmma::rows, stage_depth>;
using b_tile = ww::swizzled_tile<bf16, wgmma::columns / blocks_in_cluster, stage_depth>;
using c_tile = ww::swizzled_tile<bf16, wgmma::rows, 64>;

struct stage {
  a_tile a[consumers];
  b_tile b[blocks_in_cluster];
};

struct shared_memory {
  /// One is filled while the other is stored.
  c_tile results[consumers][2];
  ww::cluster_pipeline<stage, stages> pipe;
};

struct problem {
  ww::tensor_map<const a_tile> a;
  ww::tensor_map<const b_tile> b;
  ww::tensor_map<c_tile> c;
  /// In a cluster's share of C, and in stages.
  int rows, columns, depth;

  /// Calls `visit(row, column)` with where each of the block's shares starts. Clusters that run at once take a patch, not a strip, so
  /// that L2 holds what they read.
  template <class Visit>
  __device__ void for_each_share(Visit visit) const {
    constexpr int band = 8;
    for (int i = blockIdx.x / blocks_in_cluster; i < rows * columns; i += gridDim.x / blocks_in_cluster) {
      const int top = i / (band * columns) * band, height = min(band, rows - top),
                inside = i % (band * columns);
      visit((top + inside % height) * cluster_rows + ww::cluster::block_rank() * block_rows,
            inside / height * wgmma::columns);
    }
  }
};

__device__ inline void produce(const problem& p, shared_memory& shared) {
  auto producer = shared.pipe.producer(ww::thread{});
  p.for_each_share([&](int row, int column) {
    for (int k = 0; k < p.depth * stage_depth; k += stage_depth) {
      const auto empty = producer.acquire();
      for (int i = 0; i < consumers; ++i)
        empty.load_tile(empty.get().a[i], p.a, {row + i * wgmma::rows, k}, ww::already_fenced);
      empty.multicast_tiles(empty.get().b, p.b, {column, k}, ww::already_fenced);
    }
  });
}

template <class Group>
__device__ void store(const Group& group, const problem& p, c_tile (&tiles)[2],
                      const wgmma::accumulator& sums, int row, int column) {
  const int own_rows = 16 * (ww::warp_id() % 4);
#pragma unroll
  for (int first = 0; first < wgmma::columns; first += c_tile::columns) {
    c_tile& tile = tiles[first / c_tile::columns % 2];
    ww::wait_bulk_read<1>(group);
#pragma unroll
    for (int i = 0; i < c_tile::columns; i += 16) {
      ww::vec<float, 8> values;
#pragma unroll
      for (int j = 0; j < values.size(); ++j) values[j] = sums[(first + i) / 2 + j];
      ww::store_matrices(ww::warp{}, tile, own_rows, i, ww::convert<bf16>(values));
    }
    ww::fence_async_proxy(ww::space::shared);
    ww::store_tile(group, p.c, {row, column + first}, tile, ww::already_fenced);
    ww::commit_bulk();
  }
}

__device__ inline void consume(const problem& p, shared_memory& shared, int own) {
  const ww::warps<> group{4 * (1 + own), 4, 1 + own};
  auto consumer = shared.pipe.consumer();
  wgmma::accumulator sums = {};
  p.for_each_share([&](int row, int column) {
    for (int step = 0; step < p.depth; ++step) {
      const stage& full = consumer.hold();
      wgmma::fence();
#pragma unroll
      for (int k = 0; k < stage_depth; k += wgmma::depth)
        wgmma::multiply(sums, wgmma::describe(full.a[own], k), wgmma::describe(full.b[0], k),
                        step != 0 || k != 0);
      wgmma::commit();
      // The tensor cores have finished with the stage before this one.
      wgmma::wait<1>();
      if (step != 0) consumer.release();
    }
    wgmma::wait<0>();
    wgmma::pin(sums);
    consumer.release();
    store(group, p, shared.results[own], sums, row + own * wgmma::rows, column);
  });
  ww::wait_bulk_read<0>(group);
}

static __global__ void __launch_bounds__(threads, 1) multiply_tiles(const __grid_constant__ problem p) {
  auto& shared = ww::shared_at<shared_memory>();
  ww::init(ww::cluster{}, shared.pipe, 1, consumers * wgmma::threads);
  ww::dependency_wait();
  ww::dependency_trigger();
  if (const int role = ww::warp_id() / 4; role == 0) {
    ww::shrink_registers<40>();
    if (threadIdx.x == 0) produce(p, shared);
  } else {
    ww::grow_registers<232>();
    consume(p, shared, role - 1);
  }
}

/// A is M x K, B is N x K, and C is M x N, of any sizes whose rows start at multiples of 16 bytes.
inline ww::status multiply(const ww::matrix<bf16>& c, const ww::matrix<const bf16>& a,
                           const ww::matrix<const bf16>& b, cudaStream_t stream) {
  const auto count = [](std::int64_t size, int unit) { return static_cast<int>((size + unit - 1) / unit); };
  problem p{};
  p.rows = count(c.rows, cluster_rows);
  p.columns = count(c.columns, wgmma::columns);
  p.depth = count(a.columns, stage_depth);
  ww::launch_config config{1, threads, sizeof(shared_memory), stream, true, blocks_in_cluster};
  int resident = 0;
  const ww::status checked =
      ww::first_error({ww::require_that(a.rows == c.rows && b.rows == c.columns && a.columns == b.columns,
                                        "the matrices' shapes do not agree"),
                       ww::make_tensor_map(p.a, a), ww::make_tensor_map(p.b, b), ww::make_tensor_map(p.c, c),
                       ww::resident_blocks(resident, config, multiply_tiles)});
  if (!checked.ok()) return checked;
  config.grid = std::min(resident, p.rows * p.columns * blocks_in_cluster);
  return ww::launch(config, multiply_tiles, p);
}

}  // namespace gemm
