// How the threads that share a row get the summary of all its tiles, where one block holds the row.
#pragma once

#include <warpwise/rowwise/detail/layout.cuh>

namespace warpwise::detail {

/// Room for any summary.
using summary_slot = vec<float, 4>;

/// A reduction's `merge` takes this many, in each half of a warp.
inline constexpr int merged_summaries = 16;

/// A reduction takes one barrier of the block. The tiles are combined as a balanced tree.
template <class Layout>
class block_team {
 public:
  WARPWISE_DEVICE explicit block_team(const row_plan&) {}

  template <class Reduction, class Summary>
  WARPWISE_DEVICE Summary combine(const Reduction& reduction, Summary of_tile) {
    if constexpr (Layout::span == row_span::warps) {
      // The halves take turns, so that a round need not wait for the readers of the one before.
      __shared__ summary_slot of_tiles[2][slots];
      if (blockDim.x > warp_size)
        return across_warps(reduction, of_tile, reinterpret_cast<Summary*>(of_tiles[rounds_++ % 2]));
    }
    return of_tile;
  }

 private:
  static constexpr int slots = merged_summaries;
  static_assert(Layout::most_threads <= slots * warp_size);

  template <class Reduction, class Summary>
  WARPWISE_DEVICE static Summary across_warps(const Reduction& reduction, Summary own, Summary* summaries) {
    const int warps = static_cast<int>(blockDim.x / warp_size);
    if (lane_id() == 0) summaries[threadIdx.x / warp_size] = own;
    if constexpr (is_same<Summary, float>) {
      // Each thread reading all the slots is faster than shuffles.
      if (const int rank = static_cast<int>(threadIdx.x); rank >= warps && rank < slots)
        summaries[rank] = reduction.nothing();
      sync(block<>{});
      return fold_tree<0, slots>(get<vec<float, slots>, 16>(summaries), reduction.op);
    } else {
      sync(block<>{});
      const int slot = lane_id() % slots;
      return reduction.merge(slot < warps ? summaries[slot] : reduction.nothing());
    }
  }

  unsigned rounds_ = 0;
};

}  // namespace warpwise::detail
