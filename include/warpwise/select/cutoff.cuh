// Selection: where the best items end, without putting them in order.
//
// All threads of the group call, with the same counts, and all get the same result. A group inside a warp needs no scratch.
// A larger one takes it as the last argument, which is always safe to repeat; it goes through its items once, and once more
// for every ten bits that it takes to tell them apart, with two or three barriers each time.
#pragma once

#include <warpwise/select/boundary.cuh>

namespace warpwise {

/// Declare one `__shared__` for each group of several warps. It needs no initialising.
struct select_scratch : detail::boundary_storage<int> {};
struct weighted_select_scratch : detail::boundary_storage<unsigned long long> {};

/// A place in the ranking. It need not be that of an item.
template <class T>
struct cutoff {
  /// The last that is admitted.
  indexed<T> last;
  /// How many of the items it admits.
  int count;

  /// Whether an item is among the best.
  WARPWISE_DEVICE bool admits(T value, int index) const { return !outranks(last, indexed<T>{value, index}); }
};

namespace detail {

WARPWISE_DEVICE void assert_wanted(int k) { WARPWISE_DETAIL_ASSERT(k >= 1, "k is %d, but counts from 1", k); }

template <class Weight, class Group, class T, class Each, class... Storage>
WARPWISE_DEVICE indexed<T> item_reaching(const Group& group, const item_source<T, Each>& source,
                                         Weight wanted, Storage&... storage) {
  const boundary<Weight> found = find_boundary(group, source, wanted, wanted, storage...);
  packed_item last = ~no_item;
  source.each([&](T value, int index, Weight weight = 1) {
    const packed_item item = pack(value, index);
    if (item >= found.least && weight != 0) last = min(last, item);
  });
  if constexpr (is_within_warp<Group> || sizeof...(Storage) == 1)
    last = reduce(group, last, op::min, storage.surveys...);
  return unpack<T>(found.weight == 0 ? no_item : last);
}

}  // namespace detail

/// A cutoff that admits the best `least` to `most` items, or all if there are fewer. The more room between the two, the
/// sooner it is found. Only items that are equal in value and in index can take the count past `most`.
template <class Group, class T, class Each, class... Scratch, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE cutoff<T> top_cutoff(const Group& group, const detail::item_source<T, Each>& source,
                                     int least, int most, Scratch&... storage) {
  detail::assert_wanted(least);
  const auto found = detail::find_boundary(detail::without_scratch(group), source, least, most, storage...);
  const indexed<T> last = detail::unpack<T>(found.least);
  // No float has a key between those of NaN and -inf.
  if (ordered_key(last.value) < detail::key_in(found.least))
    return {{identity<T>(op::max), detail::last_index}, found.weight};
  return {last, found.weight};
}

/// The same for items in registers.
template <class Group, class T, int N, class... Scratch, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE cutoff<T> top_cutoff(const Group& group, const vec<T, N>& values, const vec<int, N>& indices,
                                     int least, int most, Scratch&... storage) {
  return top_cutoff(group, items<T>(detail::held_items<T, N>{values, indices}), least, most, storage...);
}

/// The item that ranks k-th, counting from 1, or the last if there are fewer. With no items at all it is NaN, or the least
/// integer, with the index INT_MAX.
template <class Group, class T, class Each, class... Scratch, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE indexed<T> kth_largest(const Group& group, const detail::item_source<T, Each>& source, int k,
                                       Scratch&... storage) {
  detail::assert_wanted(k);
  return detail::item_reaching(detail::without_scratch(group), source, k, storage...);
}

/// The same for items in registers.
template <class Group, class T, int N, class... Scratch, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE indexed<T> kth_largest(const Group& group, const vec<T, N>& values,
                                       const vec<int, N>& indices, int k, Scratch&... storage) {
  return kth_largest(group, items<T>(detail::held_items<T, N>{values, indices}), k, storage...);
}

/// The first item at which the weights so far add up to `weight` or more, or the last if they never do. Items that weigh
/// nothing are passed over. Weights are integers, so that no order of summing can change the result: scale probabilities by
/// 2^32, say. Their sum must fit in 64 bits.
template <class Group, class T, class Each, class... Scratch, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE indexed<T> kth_largest_by_weight(const Group& group,
                                                 const detail::item_source<T, Each>& source,
                                                 unsigned long long weight, Scratch&... storage) {
  return detail::item_reaching(detail::without_scratch(group), source, weight, storage...);
}

/// The same for items in registers.
template <class Group, class T, int N, class... Scratch, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE indexed<T> kth_largest_by_weight(const Group& group, const vec<T, N>& values,
                                                 const vec<int, N>& indices,
                                                 const vec<unsigned long long, N>& weights,
                                                 unsigned long long weight, Scratch&... storage) {
  return kth_largest_by_weight(group, items<T>(detail::held_weighted_items<T, N>{values, indices, weights}),
                               weight, storage...);
}

}  // namespace warpwise
