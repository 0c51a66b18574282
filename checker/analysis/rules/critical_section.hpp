#pragma once

#include <array>

#include "machine/events.hpp"

namespace checker::analysis {

/// From a thread's taking a lock until it gives it back. The times are its block's.
struct critical_section {
  static constexpr machine::u32 never = ~machine::u32{0};

  machine::u64 lock;
  machine::u32 site;
  machine::u32 warp;
  machine::lane_mask lane;
  machine::u32 start;
  machine::u32 end = never;
  /// For each scope, since when it has acquired.
  std::array<machine::u32, 4> acquired_at{never, never, never, never};
};

}  // namespace checker::analysis
