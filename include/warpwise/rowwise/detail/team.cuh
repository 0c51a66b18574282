// The threads that share a row, and how each gets the summary of them all.
#pragma once

#include <warpwise/rowwise/detail/layout.cuh>

namespace warpwise::detail {

/// Room for any summary.
using summary_slot = vec<float, 4>;

/// A power of two of lanes, chosen at run time. All of the warp that are still running call.
struct adjacent_lanes {
  int count;
};

template <int Distance, class T, class Op>
WARPWISE_DEVICE T butterfly_below(int count, T value, const Op& op) {
  if constexpr (2 * Distance < warp_size) {
    if (Distance < count)
      return butterfly_below<2 * Distance>(count, combine(op, value, shuffle_xor(warp{}, value, Distance)),
                                           op);
  }
  return value;
}

template <class T, class Op>
WARPWISE_DEVICE T reduce_among(adjacent_lanes group, T value, const Op& op) {
  return group.count == warp_size ? reduce(warp{}, value, op) : butterfly_below<1>(group.count, value, op);
}

template <class Group, class T, class Op>
WARPWISE_DEVICE T reduce_among(const Group& group, T value, const Op& op) {
  return reduce(group, value, op);
}

/// A round takes one barrier of the block, and in a cluster one message from each block to each. `reduce` would take two barriers of
/// the cluster, whose fences wait for the stores of every block on the SM.
template <class Layout>
class row_team {
 public:
  WARPWISE_DEVICE explicit row_team(const row_plan& plan) : plan_(plan) {
    if constexpr (has_cluster) {
      if (!plan.is_cluster) return;
      if (threadIdx.x == 0) {
        for (inbox& each : inboxes()) isa::init_mbarrier(&each.barrier, 1);
        isa::fence_mbarrier_init();
      }
      cluster::arrive<Layout>(relaxed<scope::cluster>);
    }
  }

  /// `reduction.merge(lanes, own)` combines the summaries of some lanes, and `reduction.nothing()` is that of no values.
  template <class Reduction, class Summary>
  WARPWISE_DEVICE Summary combine(const Reduction& reduction, Summary own) {
    if constexpr (Layout::span == row_span::lanes) {
      return reduction.merge(adjacent_lanes{Layout::lanes()}, own);
    } else {
      // The halves take turns, so that a round need not wait for the readers of the one before.
      __shared__ summary_slot of_warps[2][slots];
      own = reduction.merge(warp{}, own);
      if (blockDim.x > warp_size)
        own = across_warps(reduction, own, reinterpret_cast<Summary*>(of_warps[rounds_ % 2]));
      if constexpr (has_cluster) {
        if (plan_.is_cluster) own = across_blocks(reduction, own);
      }
      ++rounds_;
      return own;
    }
  }

 private:
  static constexpr bool has_cluster = Layout::span == row_span::batches && target::has_cluster;
  static constexpr int slots = max(16, Layout::most_threads_alone / warp_size);

  struct inbox {
    summary_slot of_blocks[max_cluster_blocks];
    uint64_t barrier;
  };

  WARPWISE_DEVICE static auto& inboxes() {
    __shared__ inbox both[2];
    return both;
  }

  template <class Reduction, class Summary>
  WARPWISE_DEVICE static Summary across_warps(const Reduction& reduction, Summary own, Summary* summaries) {
    const int warps = static_cast<int>(blockDim.x / warp_size);
    if (lane_id() == 0) summaries[threadIdx.x / warp_size] = own;
    if constexpr (is_same<Summary, float> && slots == 16) {
      // Each thread reading all the slots is faster than shuffles.
      if (const int rank = static_cast<int>(threadIdx.x); rank >= warps && rank < slots)
        summaries[rank] = reduction.nothing();
      sync(block<>{});
      return fold_tree<0, slots>(get<vec<float, slots>, 16>(summaries), reduction.op);
    } else {
      sync(block<>{});
      return reduction.merge(warp{}, lane_id() < warps ? summaries[lane_id()] : reduction.nothing());
    }
  }

  /// A block waits for all that is sent to it, so it may leave when it likes.
  template <class Reduction, class Summary>
  WARPWISE_DEVICE Summary across_blocks(const Reduction& reduction, Summary own) const {
    const unsigned blocks = plan_.blocks_per_row.value();
    inbox& turn = inboxes()[rounds_ % 2];
    if (rounds_ == 0) cluster::wait<Layout>();
    // A message says nothing of what its sender has read.
    if (rounds_ != 0 && rounds_ % 2 == 0) cluster::sync<Layout>();
    if (threadIdx.x == 0)
      isa::arrive_expecting<false>(&turn.barrier, static_cast<int>(blocks * sizeof(summary_slot)));
    vec<uint32_t, 4> words{};
    insert_bytes<0>(words, own);
    if (threadIdx.x < blocks)
      isa::store_in_block(&turn.of_blocks[blockIdx.x & (blocks - 1)], &turn.barrier,
                          static_cast<int>(threadIdx.x), words.values);
    while (!isa::is_phase_over<true, true>(&turn.barrier, rounds_ / 2 % 2)) {
    }
    return reduction.merge(warp{}, lane_id() < static_cast<int>(blocks)
                                       ? get<Summary>(&turn.of_blocks[lane_id()])
                                       : reduction.nothing());
  }

  const row_plan& plan_;
  unsigned rounds_ = 0;
};

}  // namespace warpwise::detail
