// Bit manipulation.
#pragma once

#include <warpwise/core/traits.cuh>

namespace warpwise::isa {

/// popc
WARPWISE_DEVICE int count_lanes(lane_mask mask) { return __popc(mask); }

/// selp. `first` is any value but 0 for true, because making a bool of a bit takes an instruction.
WARPWISE_DEVICE unsigned select(unsigned first, unsigned a, unsigned b) {
  asm("{ .reg .pred p; setp.ne.b32 p, %2, 0; selp.b32 %0, %0, %1, p; }" : "+r"(a) : "r"(b), "r"(first));
  return a;
}

/// prmt: each hex digit of `selector` picks one byte of high:low.
WARPWISE_DEVICE unsigned permute_bytes(unsigned low, unsigned high, unsigned selector) {
  return __byte_perm(low, high, selector);
}

/// mov.b32 from two halves.
WARPWISE_DEVICE detail::uint32_t join_halves(detail::uint16_t low, detail::uint16_t high) {
  detail::uint32_t joined;
  asm("mov.b32 %0, {%1, %2};" : "=r"(joined) : "h"(low), "h"(high));
  return joined;
}

/// mov.b32 into two halves.
WARPWISE_DEVICE void split_halves(detail::uint32_t joined, detail::uint16_t& low, detail::uint16_t& high) {
  asm("mov.b32 {%0, %1}, %2;" : "=h"(low), "=h"(high) : "r"(joined));
}

/// -1 for an empty mask.
WARPWISE_DEVICE int first_lane(lane_mask mask) { return __ffs(static_cast<int>(mask)) - 1; }
WARPWISE_DEVICE int last_lane(lane_mask mask) { return warp_size - 1 - __clz(static_cast<int>(mask)); }

/// fns: the lane with n lanes of the mask below it.
WARPWISE_DEVICE int nth_lane(lane_mask mask, int n) { return static_cast<int>(__fns(mask, 0, n + 1)); }

/// shf.r.wrap.b32: the word that starts `bits` into two, where `bits` is below 32.
WARPWISE_DEVICE detail::uint32_t funnel_right(detail::uint32_t low, detail::uint32_t high, int bits) {
  return __funnelshift_r(low, high, bits);
}

}  // namespace warpwise::isa
