// What the lanes of a store are about to write.
#pragma once

#include <cstddef>
#include <span>

#include "machine/basics.hpp"

namespace checker::machine {

struct stored_values {
  /// In the order of their addresses. Each row has 64 bits for each lane, of which the low `row_bytes` bytes are stored.
  std::span<const u64* const> rows;
  int row_bytes;

  /// The lanes whose store will change nothing, if the lanes store one after the other.
  lane_mask lanes_that_keep(lane_mask lanes, const per_lane<std::byte*>& targets) const;
};

}  // namespace checker::machine
