// Groups of whole warps, up to the block.
#pragma once

#include <warpwise/core/assert.cuh>
#include <warpwise/group/group.cuh>
#include <warpwise/isa.cuh>

namespace warpwise {

/// The most threads in a block.
inline constexpr int max_block_size = 1024;
/// The most blocks in a cluster.
inline constexpr int max_cluster_blocks = 16;

namespace detail {

/// Whether it is `warps` or `block`.
template <class Group, class = void>
inline constexpr bool is_made_of_warps = false;
template <class Group>
inline constexpr bool is_made_of_warps<Group, void_t<decltype(Group::barrier_choices)>> = true;

template <int Id>
struct named_barrier {
  static_assert(Id >= 1 && Id < isa::barriers_per_block,
                "warpwise: barrier_id<N> takes 1 to 15; 0 belongs to the block, and 16 wraps round to it");
};

}  // namespace detail

/// One of a block's named barriers. Groups that can be waiting at the same time need different ones.
template <int Id>
WARPWISE_TAG detail::named_barrier<Id> barrier_id{};

/// Count full warps of the block, from warp `first`, on a named barrier.
template <int Count = dynamic_size>
class warps : public detail::group_base<Count * warp_size> {
  static_assert(Count >= 0 && Count * warp_size <= max_block_size,
                "warpwise: warps<N> counts warps, not threads, and a block has at most 1024 threads");

 public:
  /// No warp of it is short.
  static constexpr bool has_whole_warps = true;
  /// How many barriers such groups may be on.
  static constexpr int barrier_choices = isa::barriers_per_block;

  /// For `warps<Count>`; the id is a `barrier_id`.
  template <int Id>
  WARPWISE_HOST_DEVICE constexpr warps(int first, detail::named_barrier<Id>) : first_(first), id_(Id) {
    static_assert(Count != dynamic_size, "warpwise: write warps<N>{first, id} or warps<>{first, count, id}");
  }

  /// For `warps<>`, with a `barrier_id`.
  template <int Id>
  WARPWISE_HOST_DEVICE constexpr warps(int first, int count, detail::named_barrier<Id>)
      : warps(first, count, Id) {}

  /// An id that is not a constant reserves all 16 barriers, which costs occupancy.
  WARPWISE_HOST_DEVICE constexpr warps(int first, int count, int id) : first_(first), count_(count), id_(id) {
    static_assert(Count == dynamic_size, "warpwise: write warps<N>{first, id} or warps<>{first, count, id}");
  }

  /// The caller's place, from 0.
  WARPWISE_DEVICE int rank() const {
    assert_valid();
    return isa::thread_in_block() - first_ * warp_size;
  }
  /// In threads.
  WARPWISE_HOST_DEVICE constexpr int size() const {
    return (Count == dynamic_size ? count_ : Count) * warp_size;
  }

  /// Waits for all its threads, and makes their earlier writes visible to each other.
  WARPWISE_DEVICE void sync() const {
    assert_valid();
    isa::sync_named(id_, size());
  }

  /// Syncs, and returns whether any thread voted true.
  WARPWISE_DEVICE bool sync_any(bool vote) const {
    assert_valid();
    return isa::sync_named_any(id_, size(), vote);
  }

  /// Takes the place of `sync` in warps that need not wait: it publishes their writes to those that do. They must hear
  /// from one of those before they arrive again.
  WARPWISE_DEVICE void arrive() const {
    assert_valid();
    isa::arrive_named(id_, size());
  }

  /// Its barrier's id.
  WARPWISE_HOST_DEVICE constexpr int barrier() const { return id_; }

 private:
  WARPWISE_DEVICE void assert_valid() const {
    const int begin = first_ * warp_size;
    const int end = begin + size();
    WARPWISE_DETAIL_ASSERT(id_ >= 1 && id_ < isa::barriers_per_block, "barrier id %d is not from 1 to 15",
                           id_);
    WARPWISE_DETAIL_ASSERT(begin >= 0 && end <= isa::threads_in_block(),
                           "the group has threads %d to %d, but the block has only %d", begin, end - 1,
                           isa::threads_in_block());
    WARPWISE_DETAIL_ASSERT(isa::thread_in_block() >= begin && isa::thread_in_block() < end,
                           "the caller is not in its group of threads %d to %d", begin, end - 1);
  }

  int first_;
  int count_ = Count;
  int id_;
};

/// Waits on a named barrier with any whole warps, `threads` in all, that do the same, and orders memory as `sync` does. It is for
/// warps that are not adjacent, and so are no `warps` group.
WARPWISE_DEVICE void sync_on_barrier(int id, int threads) {
  WARPWISE_DETAIL_ASSERT(id >= 0 && id < isa::barriers_per_block && threads > 0 && threads % warp_size == 0,
                         "barrier %d is not from 0 to 15, or %d threads are not whole warps", id, threads);
  isa::sync_named(id, threads);
}

/// The caller's block, of any shape. Give Size when it is known: loops over the group then unroll.
template <int Size = dynamic_size>
struct block : detail::group_base<Size> {
  static_assert(Size >= 0 && Size <= max_block_size, "warpwise: a block has at most 1024 threads");

  /// No warp of it can be short.
  static constexpr bool has_whole_warps = Size != dynamic_size && Size % warp_size == 0;
  /// How many barriers such groups may be on.
  static constexpr int barrier_choices = 1;

  /// The caller's place, from 0, with x varying fastest.
  WARPWISE_DEVICE static int rank() {
    assert_valid();
    return isa::thread_in_block();
  }

  /// In threads.
  WARPWISE_DEVICE static constexpr int size() {
    if constexpr (Size == dynamic_size) {
      return isa::threads_in_block();
    } else {
      return Size;
    }
  }

  /// As `__syncthreads()`: all threads reach this same call.
  WARPWISE_DEVICE static void sync() {
    assert_valid();
    isa::sync_block();
  }

  /// Syncs, and returns whether any thread voted true.
  WARPWISE_DEVICE static bool sync_any(bool vote) {
    assert_valid();
    return isa::sync_block_any(vote);
  }

  /// Its barrier's id.
  WARPWISE_HOST_DEVICE static constexpr int barrier() { return 0; }

 private:
  WARPWISE_DEVICE static void assert_valid() {
    WARPWISE_DETAIL_ASSERT(size() == isa::threads_in_block(), "block<%d> in a launch of %d threads per block",
                           Size, isa::threads_in_block());
  }
};

}  // namespace warpwise
