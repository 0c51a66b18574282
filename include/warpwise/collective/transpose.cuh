#pragma once

#include <warpwise/collective/shuffle.cuh>

namespace warpwise {

/// Element i of the result in rank r is element r of `values` in rank i. The group is K lanes, at any stride.
/// It takes K / 2 * log2(K) shuffles, except that 2 x 2 takes two, which is quicker than one with more selects.
template <class Group, class T, int K, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE vec<T, K> transpose(const Group& group, vec<T, K> values) {
  static_assert(detail::is_lane_group<Group> && Group::static_size == K,
                "warpwise: transpose takes a vec<T, K> and a group of K lanes");
  WARPWISE_UNROLL
  for (int bit = 1; bit < K; bit *= 2) {
    const unsigned upper = lane_id() & bit * Group::stride;
    WARPWISE_UNROLL
    for (int i = 0; i < K; ++i) {
      if ((i & bit) != 0) continue;
      const T low = values[i], high = values[i | bit];
      const T for_upper = shuffle_xor(group, K == 2 ? high : choose(upper, low, high), bit);
      const T for_lower = K == 2 ? shuffle_xor(group, low, bit) : for_upper;
      values[i] = choose(upper, for_upper, low);
      values[i | bit] = choose(upper, high, for_lower);
    }
  }
  return values;
}

}  // namespace warpwise
