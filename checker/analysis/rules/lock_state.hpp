// What lock_rules keeps for a block.
#pragma once

#include <unordered_map>

#include "analysis/order/history.hpp"

namespace checker::analysis {

struct lock_state {
  struct holding {
    critical_section section;
    u64 free_value;
    /// The last that conflicts with another holder's, and the scope that reaches all of those.
    record last_shared_access = {};
    memory_scope needed = memory_scope::block;
  };

  std::vector<holding> held;
  u32 last_barrier = 0;
  /// It has read a lock that some thread had given back. What follows is kept only from then on.
  bool is_handed_over = false;
  /// What its threads would know in whatever order the locks were taken.
  clock certain;
  /// By address, a read and a write of others that the block's own accesses may have pushed out of the shadow.
  std::unordered_map<u64, std::array<record, 2>> displaced;
};

}  // namespace checker::analysis
