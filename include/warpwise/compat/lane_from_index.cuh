#pragma once

#include <warpwise/group/lanes.cuh>

namespace warpwise::detail {

/// The caller's place among Lanes adjacent lanes, as SGLang and CuTe find it. A kernel has threadIdx.x already, so this takes
/// fewer instructions than `lane_id`, but it is wrong in a narrow 2-D block.
template <unsigned Lanes>
WARPWISE_DEVICE unsigned lane_from_index() {
  WARPWISE_DETAIL_ASSERT(threadIdx.x % Lanes == lane_id() % Lanes,
                         "this drop-in needs a 1-D block, or a blockDim.x that is a multiple of %u", Lanes);
  return threadIdx.x % Lanes;
}

}  // namespace warpwise::detail
