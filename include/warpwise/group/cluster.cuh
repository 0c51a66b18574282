#pragma once

#include <warpwise/core/ordering.cuh>
#include <warpwise/group/block.cuh>

namespace warpwise {
namespace detail {

/// Takes a type, so that it fails only where a caller is instantiated.
template <class Caller>
WARPWISE_HOST_DEVICE constexpr void require_clusters() {
  static_assert(target::has_cluster || !WARPWISE_DEVICE_PASS || always_false<Caller>,
                "warpwise: clusters need sm_90; build for it, or guard the call with if constexpr "
                "(warpwise::target::has_cluster)");
}

}  // namespace detail

/// All threads of the caller's cluster, ranked block by block. A launch without clusters has clusters of one block.
struct cluster : detail::group_base<dynamic_size> {
  /// The place of the caller's block, from 0.
  template <class Caller = void>
  WARPWISE_DEVICE static int block_rank() {
    detail::require_clusters<Caller>();
    return isa::block_in_cluster();
  }

  /// How many blocks it has.
  template <class Caller = void>
  WARPWISE_DEVICE static int block_count() {
    detail::require_clusters<Caller>();
    return isa::blocks_in_cluster();
  }

  /// The caller's place, from 0, block by block.
  template <class Caller = void>
  WARPWISE_DEVICE static int rank() {
    return block_rank<Caller>() * isa::threads_in_block() + isa::thread_in_block();
  }

  /// In threads.
  template <class Caller = void>
  WARPWISE_DEVICE static int size() {
    return block_count<Caller>() * isa::threads_in_block();
  }

  /// Waits for all its threads, and makes their earlier writes visible to each other.
  template <class Caller = void>
  WARPWISE_DEVICE static void sync() {
    arrive<Caller>();
    wait<Caller>();
  }

  /// The two halves of `sync`, between which a thread may do other work. Each thread calls them in turn.
  template <class Caller = void>
  WARPWISE_DEVICE static void arrive() {
    detail::require_clusters<Caller>();
    isa::arrive_in_cluster<true>();
  }

  /// The second half of a sync: waits for all to `arrive`.
  template <class Caller = void>
  WARPWISE_DEVICE static void wait() {
    detail::require_clusters<Caller>();
    isa::wait_for_cluster();
  }

  /// With `relaxed<scope::cluster>` it publishes nothing and costs no fence, which is enough to say that the block has started.
  template <class Caller = void>
  WARPWISE_DEVICE static void arrive(detail::ordering_option<detail::order::relaxed, scope::cluster>) {
    detail::require_clusters<Caller>();
    isa::arrive_in_cluster<false>();
  }

  /// The same place in the shared memory of block `rank`. Sync the cluster before the first access, so that the block
  /// has started, and after the last, so that it does not leave.
  template <class T>
  WARPWISE_DEVICE static T* in_block(T* shared, int rank) {
    detail::require_clusters<T>();
    WARPWISE_DETAIL_ASSERT(rank >= 0 && rank < isa::blocks_in_cluster(),
                           "a cluster of %d blocks has no rank %d", isa::blocks_in_cluster(), rank);
    return static_cast<T*>(isa::in_block(shared, rank));
  }
};

}  // namespace warpwise
