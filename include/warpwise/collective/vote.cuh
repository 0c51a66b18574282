// Votes, and choosing one thread.
#pragma once

#include <warpwise/collective/shuffle.cuh>

namespace warpwise {

/// The lowest lane of a mask, or -1 if it is empty.
WARPWISE_DEVICE int first_lane(lane_mask mask) { return isa::first_lane(mask); }

/// The highest lane of a mask, or -1 if it is empty.
WARPWISE_DEVICE int last_lane(lane_mask mask) { return isa::last_lane(mask); }

/// The group's lanes in which `vote` is true, by lane and not by rank. It orders no memory.
template <class Group, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE lane_mask ballot(const Group& group, bool vote) {
  detail::require_lanes<Group>();
  return isa::ballot(group.callers(), vote) & group.mask();
}

/// Whether `vote` is true in any thread. One vote in a warp; for `warps` and `block` one barrier, which syncs them.
template <class Group, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE bool any(const Group& group, bool vote) {
  if constexpr (Group::static_size == 1) {
    return vote;
  } else if constexpr (!detail::is_lane_group<Group>) {
    static_assert(detail::is_made_of_warps<Group>,
                  "warpwise: any and all take groups up to a block; for a cluster, reduce with op::bit_or");
    return group.sync_any(vote);
  } else if constexpr (Group::static_size == warp_size || Group::static_size == dynamic_size) {
    return isa::any(group.callers(), vote);
  } else {
    return ballot(group, vote) != 0;
  }
}

/// Whether `vote` is true in every thread. Costs what `any` does.
template <class Group, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE bool all(const Group& group, bool vote) {
  return !any(group, !vote);
}

/// The group's lanes whose `value` has the same bits as the caller's. One match for every four bytes.
template <class Group, class T, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE lane_mask match(const Group& group, T value) {
  detail::require_lanes<Group>();
  const detail::words_of<T> words = detail::to_words(value);
  lane_mask alike = group.mask();
  WARPWISE_UNROLL
  for (int i = 0; i < words.size(); ++i) alike &= isa::match(group.callers(), words[i]);
  return alike;
}

/// True in one thread of the group, the same one at every call. It need not be rank 0, and it orders no memory.
/// From sm_90 a group of whole warps uses `elect.sync`, which tells the compiler that one thread runs what follows.
template <class Group, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE bool elect(const Group& group) {
  if constexpr (target::has_elect && Group::static_size == warp_size) {
    return isa::elect(warp::mask());
  } else if constexpr (target::has_elect && Group::static_size > warp_size) {
    return isa::assume_uniform(group.rank() / warp_size) == 0 && isa::elect(warp::mask());
  } else {
    return group.rank() == 0;
  }
}

}  // namespace warpwise
