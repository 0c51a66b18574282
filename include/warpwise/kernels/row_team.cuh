// The threads that share a row: some lanes of a warp, a block, or a cluster, as the launch's shape says. A block's x is
// the row's threads and its y the rows; a cluster's y is the row's blocks.
#pragma once

#include <warpwise/warpwise.cuh>

namespace warpwise::detail {

inline constexpr int max_blocks_per_row = 16;

/// A power of two of lanes, chosen at run time. The whole warp calls.
struct adjacent_lanes {
  int count;

  template <class Op>
  WARPWISE_DEVICE float reduce(float value, Op op) const {
    if (count >= warp_size) return warpwise::reduce(warp{}, value, op);
    WARPWISE_NO_UNROLL
    for (int distance = 1; distance < count; distance *= 2)
      value = op(value, shuffle_xor(warp{}, value, distance));
    return value;
  }
};

template <bool MaySpanBlocks>
struct row_team {
  static constexpr bool has_cluster = MaySpanBlocks && target::has_cluster;

  WARPWISE_DEVICE row_team() {
    // Tells the other blocks that this one has started, so that they may write to it.
    if constexpr (has_cluster) {
      if (gridDim.y > 1) cluster::arrive(relaxed<scope::cluster>);
    }
  }

  WARPWISE_DEVICE static int64_t row() { return int64_t{blockIdx.x} * blockDim.y + threadIdx.y; }
  WARPWISE_DEVICE static int rank() {
    return static_cast<int>((has_cluster ? blockIdx.y * blockDim.x : 0) + threadIdx.x);
  }
  WARPWISE_DEVICE static int size() { return static_cast<int>((has_cluster ? gridDim.y : 1) * blockDim.x); }

  /// Gives every thread the row's summary, once in a kernel. `merge(lanes, own)` combines those of some lanes.
  template <class Summary, class Merge>
  WARPWISE_DEVICE Summary combine(Summary own, Summary nothing, Merge merge) const {
    const int threads = static_cast<int>(blockDim.x), lane = lane_id();
    own = merge(adjacent_lanes{threads}, own);
    if (threads > warp_size) {
      __shared__ Summary of_warps[max_block_size / warp_size];
      if (lane == 0) of_warps[threadIdx.x / warp_size] = own;
      sync(block<>{});
      own = merge(adjacent_lanes{warp_size}, lane < threads / warp_size ? of_warps[lane] : nothing);
    }
    if constexpr (has_cluster) {
      if (gridDim.y > 1) {
        // Each block writes to the others, so that none has to stay for a reader.
        __shared__ Summary of_blocks[max_blocks_per_row];
        cluster::wait();
        if (threadIdx.x < gridDim.y)
          cluster::in_block(of_blocks, static_cast<int>(threadIdx.x))[blockIdx.y] = own;
        sync(cluster{});
        own =
            merge(adjacent_lanes{warp_size}, lane < static_cast<int>(gridDim.y) ? of_blocks[lane] : nothing);
      }
    }
    return own;
  }
};

}  // namespace warpwise::detail
