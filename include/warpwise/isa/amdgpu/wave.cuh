// Masks, shuffles and votes on a wave of 64 lanes, with the meanings that ptx/ gives them.
#pragma once

#include <warpwise/isa/amdgpu/hardware.cuh>

namespace warpwise::isa {

WARPWISE_DEVICE lane_mask lanes_below() { return (lane_mask{1} << lane_id()) - 1; }
WARPWISE_DEVICE int count_lanes(lane_mask mask) { return __builtin_popcountll(mask); }
WARPWISE_DEVICE int first_lane(lane_mask mask) { return mask == 0 ? -1 : __builtin_ctzll(mask); }
WARPWISE_DEVICE int last_lane(lane_mask mask) {
  return mask == 0 ? -1 : warp_size - 1 - __builtin_clzll(mask);
}

/// The lane with n lanes of the mask below it, by bisection.
WARPWISE_DEVICE int nth_lane(lane_mask mask, int n) {
  int lane = 0;
  WARPWISE_UNROLL
  for (int step = warp_size / 2; step >= 1; step /= 2)
    if (count_lanes(mask & ((lane_mask{1} << (lane + step)) - 1)) <= n) lane += step;
  return lane;
}

WARPWISE_DEVICE unsigned shuffle_index(lane_mask callers, unsigned value, int source, int kept) {
  return read_lane(callers, value, (lane_id() & kept) | (source & ~kept & (warp_size - 1)));
}

WARPWISE_DEVICE unsigned shuffle_xor(lane_mask callers, unsigned value, int bits) {
  return read_lane(callers, value, lane_id() ^ bits);
}

WARPWISE_DEVICE unsigned shuffle_up(lane_mask callers, unsigned value, int distance, int width) {
  return read_lane(callers, value, lane_id() - ((lane_id() & (width - 1)) >= distance ? distance : 0));
}

WARPWISE_DEVICE unsigned shuffle_down(lane_mask callers, unsigned value, int distance, int width) {
  return read_lane(callers, value, lane_id() + ((lane_id() & (width - 1)) + distance < width ? distance : 0));
}

WARPWISE_DEVICE bool any(lane_mask callers, bool vote) { return ballot(callers, vote) != 0; }

/// There is no such instruction, so it takes a vote on each bit.
WARPWISE_DEVICE lane_mask match(lane_mask callers, unsigned value) {
  lane_mask alike = callers;
  for (int bit = 0; bit < 32; ++bit) {
    const bool is_set = (value >> bit & 1) != 0;
    const lane_mask set = ballot(callers, is_set);
    alike &= is_set ? set : ~set;
  }
  return alike;
}

}  // namespace warpwise::isa
