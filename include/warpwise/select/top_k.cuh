// The best k items of a group, in order.
#pragma once

#include <warpwise/select/block_top_k.cuh>
#include <warpwise/select/lane_top_k.cuh>

namespace warpwise {
namespace detail {

/// How many places of the result each thread gets.
template <class Group, int K>
inline constexpr int places_per_thread =
    Group::static_size == dynamic_size
        ? 1
        : next_power_of_two((K + most_threads<Group> - 1) / most_threads<Group>);

template <class Group, int K>
using top_k_storage = conditional<is_within_warp<Group>, shortlist,
                                  block_top_k_storage<most_threads<Group> * places_per_thread<Group, K>>>;

template <int K, class Group, class T, class Each, class... Storage>
WARPWISE_DEVICE auto take_best(const Group& group, const item_source<T, Each>& source, int k,
                               Storage&... storage) {
  constexpr int kept = places_per_thread<Group, K>;
  constexpr bool has_storage = sizeof...(Storage) <= 1 &&
                               (sizeof...(Storage) == 1 || is_within_warp<Group>) &&
                               (__is_base_of(top_k_storage<Group, K>, Storage) && ...);
  static_assert(
      has_storage,
      "warpwise: pass a __shared__ top_k_scratch<Group, K>; only a group inside a warp can do without");
  if constexpr (!has_storage) {
    return vec<packed_item, kept>{};
  } else if constexpr (is_within_warp<Group>) {
    if constexpr (sizeof...(Storage) == 1 && Group::static_size == warp_size && K <= most_by_shortlist &&
                  is_held<Each>) {
      vec<packed_item, 1> own;
      if (take_by_shortlist(source.each, k, storage..., own[0])) return own;
    }
    return take_in_rounds<kept>(group, best_in_thread<K>(source), k);
  } else {
    auto best = take_among_warps<kept>(group, source, k, storage...);
    WARPWISE_UNROLL
    for (int i = 0; i < kept; ++i) best[i] = group.rank() * kept + i < k ? best[i] : no_item;
    return best;
  }
}

}  // namespace detail

/// For a `top_k<K>` of a Group. Declare one `__shared__` for each group. It needs no initialising.
template <class Group, int K>
struct top_k_scratch : detail::top_k_storage<Group, K> {};

/// The best k of the group's items, best first, where k is from 1 to K and the same in all callers. The result is a
/// `vec<indexed<T>, M>`, and the thread of rank r gets places `r * M` to `r * M + M - 1`. M is the least power of two that gives
/// K places; in a group of run-time size it is 1, so k is at most the size. A place past k, or past the last item, holds NaN or
/// the least integer, with the index INT_MAX.
///
/// A group of several warps takes a `top_k_scratch`, which is always safe to repeat. A whole warp may, and is then faster
/// for a K of up to 16.
template <int K, class Group, class T, class Each, class... Scratch,
          detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE auto top_k(const Group& group, const detail::item_source<T, Each>& source, int k,
                           Scratch&... storage) {
  static_assert(K >= 1, "warpwise: top_k<K> takes a K of at least 1");
  constexpr int kept = detail::places_per_thread<Group, K>;
  WARPWISE_DETAIL_ASSERT(k >= 1 && k <= detail::min(K, group.size() * kept), "k is %d, and not from 1 to %d",
                         k, detail::min(K, group.size() * kept));
  const vec<detail::packed_item, kept> packed =
      detail::take_best<K>(detail::without_scratch(group), source, k, storage...);
  vec<indexed<T>, kept> best;
  WARPWISE_UNROLL
  for (int i = 0; i < kept; ++i) best[i] = detail::unpack<T>(packed[i]);
  return best;
}

/// The same for items in registers.
template <int K, class Group, class T, int N, class... Scratch, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE auto top_k(const Group& group, const vec<T, N>& values, const vec<int, N>& indices, int k,
                           Scratch&... storage) {
  return top_k<K>(group, items<T>(detail::held_items<T, N>{values, indices}), k, storage...);
}

/// The same with K for k.
template <int K, class Group, class T, class Each, class... Scratch,
          detail::require<detail::is_group<Group> && (__is_class(Scratch) && ...)> = 0>
WARPWISE_DEVICE auto top_k(const Group& group, const detail::item_source<T, Each>& source,
                           Scratch&... storage) {
  return top_k<K>(group, source, K, storage...);
}

/// The same for items in registers.
template <int K, class Group, class T, int N, class... Scratch,
          detail::require<detail::is_group<Group> && (__is_class(Scratch) && ...)> = 0>
WARPWISE_DEVICE auto top_k(const Group& group, const vec<T, N>& values, const vec<int, N>& indices,
                           Scratch&... storage) {
  return top_k<K>(group, values, indices, K, storage...);
}

}  // namespace warpwise
