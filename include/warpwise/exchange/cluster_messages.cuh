// Values from registers straight to another block's shared memory, by `st.async` (sm_90). Unlike a sync of the cluster, a message does
// not wait for the SM's stores to global memory, and says nothing of them.
#pragma once

#include <warpwise/collective/reduce.cuh>
#include <warpwise/isa/ptx/remote.cuh>
#include <warpwise/sync/barrier.cuh>

namespace warpwise {
namespace detail {

template <int Offset, class T>
WARPWISE_DEVICE void send_pieces(uint32_t to, const T& value, uint32_t bar) {
  constexpr int width = min<int>(alignof(T), 16);
  isa::store_async(to + Offset, extract_bytes<vec<uint32_t, width / 4>, Offset>(value), bar);
  if constexpr (Offset + width < sizeof(T)) send_pieces<Offset + width>(to, value, bar);
}

template <class T>
WARPWISE_DEVICE void assert_is_message([[maybe_unused]] int rank) {
  require_clusters<T>();
  static_assert(
      is_bit_copyable_v<T> && !is_const<T> && alignof(T) >= 4,
      "warpwise: send_to_block takes a trivially copyable value that is aligned to at least 4 bytes");
  WARPWISE_DETAIL_ASSERT(rank >= 0 && rank < cluster::block_count<T>() && cluster::block_count<T>() > 1,
                         "a message to rank %d, in a cluster of %d blocks", rank, cluster::block_count<T>());
}

/// Returns the address of the barrier in that block.
template <class T>
WARPWISE_DEVICE uint32_t send_value(int rank, T* place, const T& value, barrier<scope::cluster>& bar) {
  assert_is_message<T>(rank);
  assert_accessible<store_options<option_of<address_space::shared>>, alignof(T)>(true, place);
  const uint32_t far_barrier = isa::address_in_block(&bar, rank);
  send_pieces<0>(isa::address_in_block(place, rank), value, far_barrier);
  return far_barrier;
}

}  // namespace detail

/// Lets the cluster's next sync publish the barriers that the caller has initialised, even if its arrival is `relaxed`.
template <class Caller = void>
WARPWISE_DEVICE void fence_barrier_init() {
  detail::require_clusters<Caller>();
  isa::fence_mbarrier_init();
}

/// Writes `value` to `*place` in block `rank` of the cluster, and counts one arrival at the barrier there. Whoever waits for that phase
/// sees the value, and what the caller had done to its own block's shared memory. That block has started and initialised the barrier,
/// has finished with the place, and waits before it exits. The cluster has at least two blocks.
template <class T>
WARPWISE_DEVICE void send_to_block(int rank, T* place, const detail::non_deduced<T>& value,
                                   barrier<scope::cluster>& bar) {
  // After the value, the arrival's fence would wait for it.
  detail::assert_is_message<T>(rank);
  isa::arrive_after_shared<true>(isa::address_in_block(&bar, rank), sizeof(T));
  detail::send_value(rank, place, value, bar);
}

/// The same for a whole warp, whose lanes give the same rank and barrier. Each lane writes its own value, and together they count one
/// arrival, which is faster than 32.
template <class T>
WARPWISE_DEVICE void send_to_block(warp all, int rank, T* place, const detail::non_deduced<T>& value,
                                   barrier<scope::cluster>& bar) {
  const detail::uint32_t far_barrier = detail::send_value(rank, place, value, bar);
  sync(all);
  if (lane_id() == 0) isa::arrive_after_shared<true>(far_barrier, warp_size * sizeof(T));
}

/// One thread's message without a fence, which is faster. Whoever waits sees the value, and nothing else.
template <class T>
WARPWISE_DEVICE void send_to_block(int rank, T* place, const detail::non_deduced<T>& value,
                                   barrier<scope::cluster>& bar, decltype(relaxed<scope::cluster>)) {
  isa::announce_bytes<T>(detail::send_value(rank, place, value, bar), sizeof(T));
}

/// The same for a whole warp.
template <class T>
WARPWISE_DEVICE void send_to_block(warp, int rank, T* place, const detail::non_deduced<T>& value,
                                   barrier<scope::cluster>& bar, decltype(relaxed<scope::cluster>)) {
  const detail::uint32_t far_barrier = detail::send_value(rank, place, value, bar);
  if (lane_id() == 0) isa::announce_bytes<T>(far_barrier, warp_size * sizeof(T));
}

/// A whole block copies `count` values of its own shared memory to `places` in block `rank`, and counts one arrival there, even for no
/// values. It has synced since it wrote them. Whoever waits for that phase sees those values, and nothing else.
template <int BlockSize, class T>
WARPWISE_DEVICE void send_to_block(const block<BlockSize>& own, int rank, T* places,
                                   const detail::non_deduced<T>* values, int count,
                                   barrier<scope::cluster>& bar) {
  WARPWISE_DETAIL_ASSERT(count >= 0 && count <= (1 << 18) / static_cast<int>(sizeof(T)),
                         "a message of %d values", count);
  if (own.rank() == own.size() - 1)
    isa::announce_bytes<T>(isa::address_in_block(&bar, rank), count * sizeof(T));
  WARPWISE_NO_UNROLL
  for (int i = own.rank(); i < count; i += own.size())
    detail::send_value(rank, places + i, load(values + i, space::shared), bar);
}

/// Like `bar.wait(next)`, for a phase in which only `send_to_block` arrives. The caller then sees what those messages say that it sees, and
/// nothing of global memory. So the SM keeps what it has in L1, which an ordinary wait at a cluster's barrier throws away.
template <class Barrier>
WARPWISE_DEVICE void wait_for_messages(Barrier& bar, phase& next) {
  detail::require_clusters<Barrier>();
  static_assert(detail::is_same<Barrier, barrier<scope::cluster>>,
                "warpwise: messages arrive at a barrier<scope::cluster>");
  if constexpr (target::has_one_way_fence) {
    detail::poll([&] { return isa::has_phase_ended<Barrier>(bar.native_handle(), next.parity()); },
                 [&] {
                   WARPWISE_DETAIL_ASSERT(false, "gave up waiting for messages at %p",
                                          static_cast<void*>(&bar));
                 });
    isa::acquire_shared<Barrier>();
    next = next.next();
  } else {
    bar.wait(next);
  }
}

/// What a cluster needs to reduce values of T by messages. Declare it `__shared__`, and pass it to `with_scratch`.
template <class T>
class cluster_scratch {
  template <class, class>
  friend class cluster_reducer;

  /// A message is whole words.
  struct alignas(detail::max<int>(alignof(T), 4)) message {
    unsigned char bytes[sizeof(T)];
  };

  scratch<T> of_warps_;
  /// Two rounds take turns. A block sends the third only after it has had the second from all, who had by then read the first.
  alignas(16) alignas(message) message of_blocks_[2][max_cluster_blocks];
  barrier<scope::cluster> arrived_[2];
};

/// A cluster that `reduce` takes with no further scratch. It cannot be copied, since a copy would fall out of step.
template <class Block, class T>
class cluster_reducer {
 public:
  /// `with_scratch` makes it. It waits until all blocks have started, and publishes nothing.
  WARPWISE_DEVICE cluster_reducer(const Block& own, cluster_scratch<T>& storage)
      : block_(own, storage.of_warps_), storage_(storage) {
    if (own.rank() == 0) {
      for (auto& each : storage.arrived_) each.init(cluster::block_count<T>());
      isa::fence_mbarrier_init();
    }
    cluster::arrive<T>(relaxed<scope::cluster>);
    cluster::wait<T>();
  }

  /// What the free `reduce` calls.
  template <class Op>
  WARPWISE_DEVICE T reduce(T value, const Op& op) {
    const Block own;
    const int blocks = cluster::block_count<T>();
    const auto round = detail::begin_round<T>(block_);
    value = detail::in_own_warp(own, detail::lane_reducer{}, value, op);
    if (lane_id() == 0) detail::put(round.slots() + own.rank() / warp_size, value);
    sync(own);
    if (blocks == 1) return detail::fold_warps(own, round.slots(), op);

    // The last threads arrive while the first add up and send, so that the arrival's fence delays nothing.
    message* messages = storage_.of_blocks_[rounds_ % 2];
    auto& bar = storage_.arrived_[rounds_ % 2];
    for_each_block(own.size() - 1 - own.rank(), [&](int to) {
      isa::arrive_after_shared<true>(isa::address_in_block(&bar, to), sizeof(message));
    });
    if (own.rank() < warp_size) {
      message total{};
      detail::insert_bytes<0>(total, detail::fold_warps(own, round.slots(), op));
      for_each_block(own.rank(), [&](int to) {
        detail::send_pieces<0>(isa::address_in_block(messages + cluster::block_rank<T>(), to), total,
                               isa::address_in_block(&bar, to));
      });
    }
    phase next = rounds_++ / 2 % 2 == 0 ? phase() : phase().next();
    bar.wait(next);
    return fold_messages(messages, blocks, op);
  }

 private:
  using message = typename cluster_scratch<T>::message;

  /// Only a tiny block's threads get more than one.
  template <class Visit>
  WARPWISE_DEVICE static void for_each_block(int place, Visit visit) {
    if constexpr (Block::static_size >= max_cluster_blocks) {
      if (place < cluster::block_count<T>()) visit(place);
    } else {
      WARPWISE_NO_UNROLL
      for (int to = place; to < cluster::block_count<T>(); to += Block::size()) visit(to);
    }
  }

  template <class Op>
  WARPWISE_DEVICE static T fold_messages(const message* messages, int count, const Op& op) {
    if constexpr (sizeof(T) == sizeof(float)) {
      // For the usual sizes, each thread reading them all is faster than shuffles.
      if (count == 8) return detail::fold_tree<0, 8>(detail::get<vec<T, 8>, 16>(messages), op);
      if (count == 4) return detail::fold_tree<0, 4>(detail::get<vec<T, 4>, 16>(messages), op);
      if (count == 2) return detail::fold_tree<0, 2>(detail::get<vec<T, 2>, 8>(messages), op);
    }
    return detail::fold_slots<max_cluster_blocks>(
        Block{}, count, [&](int i) { return detail::get<T>(messages + i); }, op);
  }

  group_with_scratch<Block, scratch<T>> block_;
  cluster_scratch<T>& storage_;
  unsigned rounds_ = 0;
};

/// All threads of the cluster call it, once in a kernel for each scratch. It waits until all blocks have started, and publishes
/// nothing. Give the size of a block if it is known.
template <int BlockSize = dynamic_size, class T>
WARPWISE_DEVICE cluster_reducer<block<BlockSize>, T> with_scratch(const cluster&,
                                                                  cluster_scratch<T>& storage) {
  return {block<BlockSize>{}, storage};
}

/// `reduce` over the cluster, for one barrier of the block and one message to each block. It orders no other memory between blocks.
template <class Block, class T, class Op>
WARPWISE_DEVICE T reduce(cluster_reducer<Block, T>& team, const detail::non_deduced<T>& value, Op op) {
  return team.reduce(value, op);
}

}  // namespace warpwise
