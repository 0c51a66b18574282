#pragma once

#include <warpwise/select/block_sort.cuh>
#include <warpwise/select/lane_sort.cuh>

namespace warpwise {

/// For a `sort` of N items in each thread of a Group of several warps, at 12 to 16 bytes an item; a group of run-time size counts as
/// 1,024 threads. Declare one `__shared__` for each group. It needs no initialising.
template <class Group, int N>
struct sort_scratch {
  /// The most items that it serves in one block.
  static constexpr int capacity = detail::most_threads<Group> * N;
  /// Only `sort` may touch this.
  alignas(16) detail::packed_item list[capacity + detail::list_margin];
  /// Nor this.
  detail::bucket_storage<detail::max(4, detail::next_power_of_two(capacity) * (capacity <= 2048 ? 2 : 1))>
      buckets;
};

namespace detail {

template <class Scratch, int Items>
inline constexpr bool is_sort_scratch_for = false;
template <class Group, int N, int Items>
inline constexpr bool is_sort_scratch_for<sort_scratch<Group, N>, Items> =
    sort_scratch<Group, N>::capacity >= Items;

}  // namespace detail

/// Sorts the group's items, largest first: the thread of rank r gets places `r * N` to `r * N + N - 1`. N is a power of two.
/// A NaN comes back with other bits. A group of several warps takes a `sort_scratch`, which is always safe to repeat.
template <class Group, class T, int N, class... Scratch, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE void sort(const Group& group, vec<T, N>& values, vec<int, N>& indices, Scratch&... storage) {
  static_assert(
      detail::is_power_of_two(N),
      "warpwise: sort takes a power of two of items in each thread; fill the rest with the lowest value");
  auto packed = detail::pack(values, indices);
  if constexpr (detail::is_within_warp<Group>) {
    detail::sort_in_warp<T>(group, packed);
  } else {
    static_assert(
        sizeof...(Scratch) == 1 &&
            (detail::is_sort_scratch_for<Scratch, detail::most_threads<Group> * N> && ...),
        "warpwise: a group of several warps needs scratch: pass a __shared__ sort_scratch<Group, N>");
    (detail::sort_among_warps<T, true>(detail::without_scratch(group), packed, storage.list, storage.buckets),
     ...);
  }
  WARPWISE_UNROLL
  for (int i = 0; i < N; ++i) {
    const indexed<T> item = detail::unpack<T>(packed[i]);
    values[i] = item.value;
    indices[i] = item.index;
  }
}

}  // namespace warpwise
