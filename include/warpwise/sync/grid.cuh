#pragma once

#include <warpwise/sync/flags.cuh>

namespace warpwise {

/// What a grid's barrier keeps in global memory. Zero it once; it then serves any number of launches of any size, one
/// after the other, and graph replays.
struct grid_state {
  unsigned counter;  ///< Only the grid may touch it.
};

/// All threads of a launch whose blocks are resident together: use `launch` with `cooperative`.
class grid : public detail::group_base<dynamic_size> {
 public:
  /// All threads give the same state.
  WARPWISE_HOST_DEVICE constexpr explicit grid(grid_state* state) : state_(state) {}

  /// The place of the caller's block, from 0.
  WARPWISE_DEVICE static int block_rank() { return isa::block_in_grid(); }
  /// How many blocks it has.
  WARPWISE_DEVICE static int block_count() { return isa::blocks_in_grid(); }
  /// The caller's place, from 0, block by block.
  WARPWISE_DEVICE static int rank() {
    return block_rank() * isa::threads_in_block() + isa::thread_in_block();
  }
  /// In threads.
  WARPWISE_DEVICE static int size() { return block_count() * isa::threads_in_block(); }

  /// Two block barriers, and one atomic for each block.
  WARPWISE_DEVICE void sync() const {
    // The blocks add up to exactly the top bit, so the others are zero again afterwards, and nothing is ever reset.
    constexpr unsigned top_bit = 1U << 31;
    unsigned* counter = &state_->counter;
    isa::sync_block();
    if (isa::thread_in_block() == 0) {
      const unsigned share = block_rank() == 0 ? top_bit - (block_count() - 1) : 1;
      const unsigned before = fetch_add(counter, share, acq_rel<scope::device>, space::global);
      const auto has_flipped = [&](unsigned now) { return ((now ^ before) & top_bit) != 0; };
      // The last block to arrive sees that in its own sum, and saves a trip to memory.
      if (!has_flipped(before + share))
        wait_until(counter, has_flipped, acquire<scope::device>, space::global);
    }
    isa::sync_block();
  }

 private:
  grid_state* state_;
};

}  // namespace warpwise
