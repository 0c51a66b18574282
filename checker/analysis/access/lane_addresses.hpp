// The two commonest patterns of a warp's addresses, which the rules take as one range.
#pragma once

#include <optional>

#include "machine/events.hpp"

namespace checker::analysis {

/// The bytes that a whole warp accesses, if all its lanes name the same ones, or each lane's follow those of the lane before.
inline std::optional<machine::byte_range> range_of_warp(machine::lane_mask lanes,
                                                        const machine::per_lane<machine::u64>& addresses,
                                                        machine::u64 bytes) {
  if (lanes != machine::all_lanes) return std::nullopt;
  const machine::u64 step = addresses[1] - addresses[0];
  if (step != 0 && step != bytes) return std::nullopt;
  // Two halves that overlap make a loop that vectorises with nothing left over.
  machine::u64 differences = 0;
  for (int lane = 0; lane < machine::warp_size / 2; ++lane)
    differences |= ((addresses[lane + 1] - addresses[lane]) ^ step) |
                   ((addresses[lane + 16] - addresses[lane + 15]) ^ step);
  if (differences != 0) return std::nullopt;
  return machine::byte_range{addresses[0], bytes + step * (machine::warp_size - 1)};
}

}  // namespace checker::analysis
