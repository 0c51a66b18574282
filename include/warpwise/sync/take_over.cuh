// A block that has done its own work takes over that of blocks which have yet to start.
#pragma once

#include <warpwise/core/vec.cuh>
#include <warpwise/group/block.cuh>

namespace warpwise {

/// A block's place in its grid, as `blockIdx` gives it.
struct block_index {
  unsigned x;  ///< It varies fastest.
  unsigned y;  ///< 0 in a grid of one dimension.
  unsigned z;  ///< 0 in a grid of one or two dimensions.
};

namespace detail {

template <class Group>
inline constexpr bool is_whole_block = false;
template <int Size>
inline constexpr bool is_whole_block<block<Size>> = true;

struct take_over_state {
  /// Only the thread that asks touches these two, so no other needs a proxy fence.
  vec<unsigned, 4> answer;
  uint64_t barrier;
  /// What that thread tells the others. Two places take turns, so that one sync in a round is enough.
  vec<unsigned, 4> news[2];
};

// A request always cancels a whole cluster. So one thread asks for all the blocks of its cluster, however the kernel was launched.
template <class Block, class Work>
WARPWISE_DEVICE void work_until_no_block_is_left(const Block& group, block_index index, Work& work) {
  __shared__ take_over_state state;
  const int blocks = isa::blocks_in_cluster();
  const bool asks = group.rank() == 0 && isa::block_in_cluster() == 0;
  if (asks) isa::init_mbarrier(&state.barrier, 1);
  // A block must have started before its shared memory is written.
  if (blocks > 1) {
    isa::arrive_in_cluster<false>();
    isa::wait_for_cluster();
  }
  WARPWISE_NO_UNROLL
  for (unsigned parity = 0;; parity ^= 1) {
    // The answer arrives while the block works.
    if (asks) {
      isa::arrive_expecting<false>(&state.barrier, sizeof state.answer);
      isa::try_cancel(&state.answer, &state.barrier);
    }
    work(block_index{index});
    if (asks) {
      while (!isa::is_phase_over<false, true>(&state.barrier, parity)) {
      }
      const vec<unsigned, 4> news = isa::read_cancel_answer(&state.answer);
      isa::fence_async_proxy<address_space::shared>();
      state.news[parity] = news;
      WARPWISE_NO_UNROLL
      for (int rank = 1; rank < blocks; ++rank)
        *static_cast<vec<unsigned, 4>*>(isa::in_block(&state.news[parity], rank)) = news;
    }
    if (blocks > 1) {
      isa::arrive_in_cluster<true>();
      isa::wait_for_cluster();
    } else {
      sync(group);
    }
    const vec<unsigned, 4> news = state.news[parity], place = isa::block_index_in_cluster();
    if (news[3] == 0) return;
    index = {news[0] + place[0], news[1] + place[1], news[2] + place[2]};
  }
}

struct no_last_step {
  WARPWISE_DEVICE void operator()() const {}
};

}  // namespace detail

/// Calls `work(block_index)` for the caller's block, and then for each block that it can cancel before that has started. So `work` is
/// called once for every index of the grid, by all threads of some block. It must use its argument, and not `blockIdx`.
///
/// All threads of the block call this together, and in a launch with clusters, all blocks of the cluster. The block syncs after each
/// call of `work`. It then calls `last_step()`, and its threads exit: code after this call would not run for the cancelled blocks.
///
/// From sm_100 it uses cluster launch control and 64 bytes of shared memory. On other targets, each block does only its own work.
template <class Group, class Work, class LastStep = detail::no_last_step,
          detail::require<detail::is_group<Group>> = 0>
[[noreturn]] WARPWISE_DETAIL_INLINE_CALLS WARPWISE_DEVICE void take_over_blocks(
    const Group& group, Work work, LastStep last_step = LastStep()) {
  static_assert(detail::is_whole_block<Group>,
                "warpwise: take_over_blocks takes a block, also in a launch with clusters");
  static_assert(
      detail::is_same<decltype(work(block_index{})), void>,
      "warpwise: the work of take_over_blocks returns nothing; a cancelled block cannot be handed back");
  const block_index own{isa::block_coordinate(0), isa::block_coordinate(1), isa::block_coordinate(2)};
  if constexpr (target::has_launch_control) {
    detail::work_until_no_block_is_left(group, own, work);
  } else {
    work(block_index{own});
    sync(group);
  }
  last_step();
  isa::exit_thread();
}

}  // namespace warpwise
