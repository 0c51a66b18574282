#pragma once

#include "analysis/order/threads.hpp"

namespace checker::analysis {

struct batch_stores;
struct block_state;

/// An access that is being made, by lanes that know the same.
struct current_access {
  record what;
  traits how;
  const actor& who;
  const view& known;
  /// Null for the host.
  const own_knowledge* own;
  /// For the flags that it has seen. It may be null if there are none.
  const block_state* block;
  memory_space space;
  /// The lanes that store what their bytes hold already, as far as their own cluster can see.
  lane_mask keeps_value = 0;
  /// Set if its cluster ran ahead, and so did not see what the others of its batch stored.
  const batch_stores* batch = nullptr;
  /// For a read by tcgen05, the actor of the block whose shared memory and tensor core it uses. Otherwise 0.
  u32 multiplying_block = 0;
};

}  // namespace checker::analysis
