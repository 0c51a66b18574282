// The shared memory through which the warps of a group combine their values.
#pragma once

#include <warpwise/collective/shuffle.cuh>

namespace warpwise {
namespace detail {
template <class T, class Group, class Scratch, bool Alternates>
class exchange_round;
}  // namespace detail

/// Room for a T from each of up to Warps warps, twice. Declare it `__shared__`, one for each group; it needs no
/// initialising. It also serves any type that is no larger.
template <class T, int Warps = max_block_size / warp_size>
struct alignas(detail::max(16, static_cast<int>(alignof(T)))) scratch {
  static_assert(Warps >= 1 && Warps <= max_block_size / warp_size,
                "warpwise: scratch<T, Warps> counts the warps of one block");
  using value_type = T;                     ///< The largest type that it serves.
  static constexpr int warp_count = Warps;  ///< The most warps that it serves.
  /// The room for one collective.
  static constexpr int half_bytes = (sizeof(T) * Warps + 15) / 16 * 16;
  /// Only collectives may touch these.
  unsigned char bytes[2 * half_bytes];
};

/// A group that knows which half of its scratch is next. It cannot be copied, since a copy would fall out of step.
template <class Group, class Scratch>
class group_with_scratch : public Group {
 public:
  using plain_group = Group;  ///< The group without its scratch.
  /// `with_scratch` makes it.
  WARPWISE_DEVICE group_with_scratch(const Group& group, Scratch& storage)
      : Group(group), storage_(storage) {}
  group_with_scratch(const group_with_scratch&) = delete;
  group_with_scratch& operator=(const group_with_scratch&) = delete;

 private:
  template <class, class, class, bool>
  friend class detail::exchange_round;

  Scratch& storage_;
  mutable int next_offset_ = 0;
};

/// Binds a scratch to its group, so that each collective on the result needs one barrier and not two. Sync the group
/// before the scratch is used in any other way.
template <class Group, class T, int Warps, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE group_with_scratch<Group, scratch<T, Warps>> with_scratch(const Group& group,
                                                                          scratch<T, Warps>& storage) {
  return {group, storage};
}

namespace detail {

template <class T>
inline constexpr bool is_scratch = false;
template <class T, int Warps>
inline constexpr bool is_scratch<scratch<T, Warps>> = true;

template <class Group>
inline constexpr bool is_cluster = __is_base_of(cluster, Group);

/// 0 if it is known only at run time.
template <class Group>
inline constexpr int static_warps = (Group::static_size + warp_size - 1) / warp_size;

/// One use of a scratch: the threads write slots, sync, read slots, and call `finish`.
template <class T, class Group, class Scratch, bool Alternates>
class exchange_round {
  static_assert(is_made_of_warps<Group> || is_cluster<Group>,
                "warpwise: collectives take groups up to a cluster");
  static_assert(sizeof(T) <= sizeof(typename Scratch::value_type) && alignof(T) <= alignof(Scratch) &&
                    Scratch::half_bytes % alignof(T) == 0,
                "warpwise: too little scratch: declare it for the type of the value");
  static_assert((static_warps<Group> != 0 ? static_warps<Group> : max_block_size / warp_size) <=
                    Scratch::warp_count,
                "warpwise: too little scratch: it needs a slot for each warp, and for a group of run-time "
                "size the default count");

 public:
  WARPWISE_DEVICE exchange_round(const Group& group, Scratch& storage) : group_(group), storage_(storage) {}

  WARPWISE_DEVICE explicit exchange_round(const group_with_scratch<Group, Scratch>& team)
      : group_(team), storage_(team.storage_), offset_(team.next_offset_) {
    team.next_offset_ ^= Scratch::half_bytes;
  }

  WARPWISE_DEVICE T* slots() const { return reinterpret_cast<T*>(storage_.bytes + offset_); }
  /// A cluster's blocks leave their totals in the other half, which its second sync frees.
  WARPWISE_DEVICE T* spare_slot() const {
    return reinterpret_cast<T*>(storage_.bytes + (offset_ ^ Scratch::half_bytes));
  }

  /// The caller's part of the group that is in its block.
  WARPWISE_DEVICE auto local() const {
    if constexpr (is_cluster<Group>) {
      return block<>{};
    } else {
      return group_;
    }
  }

  /// The next round writes the other half, and its barrier frees this one.
  WARPWISE_DEVICE void finish() const {
    if constexpr (!Alternates || is_cluster<Group>) sync(group_);
  }

 private:
  Group group_;
  Scratch& storage_;
  int offset_ = 0;
};

template <class T, class Group, class Scratch, class... Others>
WARPWISE_DEVICE auto begin_round(const group_with_scratch<Group, Scratch>& team, Others&...) {
  static_assert(!(is_scratch<Others> || ...), "warpwise: a group from with_scratch takes no other scratch");
  return exchange_round<T, Group, Scratch, true>(team);
}

/// Finds the scratch among the arguments.
template <class T, class Group, class First, class... Others, require<!has_scratch<Group>> = 0>
WARPWISE_DEVICE auto begin_round(const Group& group, First& first, Others&... others) {
  if constexpr (is_scratch<First>) {
    return exchange_round<T, Group, First, false>(group, first);
  } else {
    return begin_round<T>(group, others...);
  }
}

template <class T, class Group, require<!has_scratch<Group>> = 0>
WARPWISE_DEVICE auto begin_round(const Group& group) {
  static_assert(
      always_false<T>,
      "warpwise: a group of several warps needs scratch: pass a __shared__ scratch<T>, or use with_scratch");
  // Never run: it spares the caller further errors.
  scratch<T> stand_in;
  return begin_round<T>(group, stand_in);
}

/// Calls `action` with the caller's warp, or with the lanes that exist of a block's short last warp.
template <class Group, class Action, class... Arguments>
WARPWISE_DEVICE auto in_own_warp(const Group& group, Action action, const Arguments&... arguments) {
  if constexpr (!Group::has_whole_warps) {
    const int lanes = group.size() - group.rank() / warp_size * warp_size;
    if (lanes < warp_size) return action(masked_lanes{(lane_mask{1} << lanes) - 1}, arguments...);
  }
  return action(warp{}, arguments...);
}

/// Whether a collective can do without scratch.
template <class Group>
inline constexpr bool is_within_warp = is_lane_group<Group> || __is_base_of(thread, Group);

}  // namespace detail
}  // namespace warpwise
