// Instructions that exchange values between the lanes of a warp.
#pragma once

#include <warpwise/core/traits.cuh>

namespace warpwise::isa {

/// Tells the compiler that all lanes hold the same `value`, so that branches on it need no reconvergence.
/// activemask, then shfl.sync.idx: the lanes that happen to be together will do, so any lane may call it.
WARPWISE_DEVICE int assume_uniform(int value) {
  const lane_mask together = __activemask();
  return __shfl_sync(together, value, warp_size - 1 - __clz(static_cast<int>(together)));
}

}  // namespace warpwise::isa
