#pragma once

#include "analysis/order/history.hpp"

namespace checker::analysis {

/// One instruction's access by some lanes of a warp, as it goes through the analysis.
struct warp_access {
  record what;
  const traits& how;
  /// Of each lane's.
  int bytes;
  const machine::per_lane<u64>& addresses;
  /// The lanes that store what their bytes hold already.
  lane_mask keeps_value = 0;
  /// See machine::memory_access.
  machine::byte_range range = {};
};

}  // namespace checker::analysis
