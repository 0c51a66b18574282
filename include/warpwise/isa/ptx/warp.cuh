// Instructions that exchange values between the lanes of a warp. None of them orders memory.
#pragma once

#include <warpwise/core/ordering.cuh>
#include <warpwise/isa/ptx/registers.cuh>

namespace warpwise::isa {

/// Tells the compiler that all lanes hold the same `value`, so that branches on it need no reconvergence.
/// activemask, then shfl.sync.idx: the lanes that happen to be together will do, so any lane may call it.
WARPWISE_DEVICE int assume_uniform(int value) {
  const lane_mask together = __activemask();
  return __shfl_sync(together, value, warp_size - 1 - __clz(static_cast<int>(together)));
}

/// shfl.sync.idx: from the lane that has the bits `kept` of the caller's lane, and the others of `source`.
WARPWISE_DEVICE unsigned shuffle_index(lane_mask callers, unsigned value, int source, int kept) {
  asm volatile("shfl.sync.idx.b32 %0, %0, %1, %2, %3;"
               : "+r"(value)
               : "r"(source), "r"(kept << 8 | 31), "r"(callers));
  return value;
}

/// shfl.sync.bfly
WARPWISE_DEVICE unsigned shuffle_xor(lane_mask callers, unsigned value, int bits) {
  return __shfl_xor_sync(callers, value, bits);
}

/// shfl.sync.up, within runs of `width` lanes.
WARPWISE_DEVICE unsigned shuffle_up(lane_mask callers, unsigned value, int distance, int width) {
  return __shfl_up_sync(callers, value, distance, width);
}

/// shfl.sync.down, within runs of `width` lanes.
WARPWISE_DEVICE unsigned shuffle_down(lane_mask callers, unsigned value, int distance, int width) {
  return __shfl_down_sync(callers, value, distance, width);
}

/// vote.sync.ballot
WARPWISE_DEVICE lane_mask ballot(lane_mask callers, bool vote) {
  return __ballot_sync(callers, vote ? 1 : 0);
}

/// vote.sync.any
WARPWISE_DEVICE bool any(lane_mask callers, bool vote) { return __any_sync(callers, vote ? 1 : 0) != 0; }

/// match.any.sync
WARPWISE_DEVICE lane_mask match(lane_mask callers, unsigned value) {
  return __match_any_sync(callers, value);
}

/// elect.sync (sm_90)
WARPWISE_DEVICE bool elect(lane_mask callers) {
  int chosen;
  asm volatile("{ .reg .pred p; elect.sync _|p, %1; selp.b32 %0, 1, 0, p; }" : "=r"(chosen) : "r"(callers));
  return chosen != 0;
}

/// redux.sync (sm_80) on int or unsigned.
template <detail::operation Operation, class Word>
WARPWISE_DEVICE Word reduce(lane_mask callers, Word value) {
  using detail::operation;
  constexpr bool is_signed = detail::is_same<Word, int>;
#define WARPWISE_REDUX(form) asm volatile("redux.sync." form " %0, %0, %1;" : "+r"(value) : "r"(callers))
  if constexpr (Operation == operation::sum) WARPWISE_REDUX("add.u32");
  if constexpr (Operation == operation::min && is_signed) WARPWISE_REDUX("min.s32");
  if constexpr (Operation == operation::max && is_signed) WARPWISE_REDUX("max.s32");
  if constexpr (Operation == operation::min && !is_signed) WARPWISE_REDUX("min.u32");
  if constexpr (Operation == operation::max && !is_signed) WARPWISE_REDUX("max.u32");
  if constexpr (Operation == operation::bit_and) WARPWISE_REDUX("and.b32");
  if constexpr (Operation == operation::bit_or) WARPWISE_REDUX("or.b32");
  if constexpr (Operation == operation::bit_xor) WARPWISE_REDUX("xor.b32");
#undef WARPWISE_REDUX
  return value;
}

/// redux.sync.f32 (the sm_100 family)
template <detail::operation Operation>
WARPWISE_DEVICE float reduce_floats(lane_mask callers, float value) {
  using detail::operation;
#define WARPWISE_REDUX(form) asm volatile("redux.sync." form ".f32 %0, %0, %1;" : "+f"(value) : "r"(callers))
  if constexpr (Operation == operation::min) WARPWISE_REDUX("min");
  if constexpr (Operation == operation::max) WARPWISE_REDUX("max");
  if constexpr (Operation == operation::min_nan) WARPWISE_REDUX("min.NaN");
  if constexpr (Operation == operation::max_nan) WARPWISE_REDUX("max.NaN");
#undef WARPWISE_REDUX
  return value;
}

}  // namespace warpwise::isa
