// The best k items among several warps: select a few more than k, gather them in a list, and sort that.
#pragma once

#include <warpwise/select/block_sort.cuh>
#include <warpwise/select/boundary.cuh>

namespace warpwise::detail {

/// Up to this many items, comparing each with all the others is faster than sorting.
inline constexpr int most_by_counting = 96;

template <int Capacity>
struct block_top_k_storage {
  alignas(16) packed_item list[Capacity + list_margin];
  packed_item ranked[most_by_counting];
  int listed;
  union {
    boundary_storage<int> selecting;
    bucket_storage<max(4, min(next_power_of_two(Capacity), 1024))> sorting;
  };
};

template <class Group>
WARPWISE_DEVICE void rank_by_counting(const Group& group, const packed_item* list, int count,
                                      packed_item* ranked) {
  constexpr int helpers = !Group::has_whole_warps ? 1 : Group::static_size >= 512 ? 8 : 4;
  const int part = group.rank() & (helpers - 1);
  WARPWISE_NO_UNROLL
  for (int own = static_cast<int>(static_cast<unsigned>(group.rank()) / helpers); own < count;
       own += group.size() / helpers) {
    const packed_item item = list[own];
    int better = 0;
    // Of equal items the earlier ranks first.
    WARPWISE_NO_UNROLL
    for (int i = part; i < count; i += helpers)
      better += (list[i] > item) | ((list[i] == item) & (i < own)) ? 1 : 0;
    better = reduce(lanes<helpers>{}, better, op::sum);
    if (part == 0) ranked[better] = item;
  }
}

/// Lists the best k items, and perhaps a few more, and returns how many. Each block's part has Kept for each thread.
template <int Kept, class Group, class T, class Each, int Capacity>
WARPWISE_DEVICE int list_best(const Group& group, const item_source<T, Each>& source, int k,
                              block_top_k_storage<Capacity>& storage) {
  // A cluster's list is spread over its blocks, and counted in the first.
  const auto place_in_list = [&](int place) {
    if constexpr (is_cluster<Group>) {
      const int each = block<>::size() * Kept;
      return Group::in_block(storage.list, place / each) + place % each;
    } else {
      return storage.list + place;
    }
  };
  const int room = group.size() * Kept, most = min(k + k / 8 + 12, room);
  if constexpr (is_dealt<Each>) {
    if (const int count = max(source.each.count, 0); count <= min(max(most, most_by_counting), room)) {
      sync(group);
      WARPWISE_NO_UNROLL
      for (int i = group.rank(); i < count; i += group.size()) {
        const indexed<T> item = source.each.at(i);
        *place_in_list(i) = pack(item.value, item.index);
      }
      sync(group);
      return count;
    }
  }

  int* listed = &storage.listed;
  if (group.rank() == 0) *listed = 0;
  const boundary<int> found = find_boundary(group, source, k, most, storage.selecting);
  if constexpr (is_cluster<Group>) listed = Group::in_block(listed, 0);

  // Only copies of the last item can overflow the list, so those that are needed are made afterwards.
  const bool overflows = found.weight > most;
  const packed_item least = found.least + (overflows ? 1 : 0);
  source.each([&](T value, int index) {
    const packed_item item = pack(value, index);
    if (item < least) return;
    if constexpr (is_cluster<Group>) {
      *place_in_list(fetch_add(listed, 1, relaxed<scope::cluster>)) = item;
    } else {
      *place_in_list(fetch_add(listed, 1, relaxed<scope::block>, space::shared)) = item;
    }
  });
  sync(group);
  if (overflows) {
    for (int place = *listed + group.rank(); place < k; place += group.size())
      *place_in_list(place) = found.least;
    sync(group);
  }

  return overflows ? k : found.weight;
}

/// Each thread gets Kept places, of which those from k on hold anything.
template <int Kept, class Group, class T, class Each, int Capacity>
WARPWISE_DEVICE vec<packed_item, Kept> take_among_warps(const Group& group,
                                                        const item_source<T, Each>& source, int k,
                                                        block_top_k_storage<Capacity>& storage) {
  const int count = list_best<Kept>(group, source, k, storage);
  const bool is_counted = !is_cluster<Group> && count <= most_by_counting;
  if (is_counted) {
    rank_by_counting(group, storage.list, count, storage.ranked);
    sync(group);
  }
  const packed_item* own = (is_counted ? storage.ranked : storage.list) + part_in_block(group).rank() * Kept;
  vec<packed_item, Kept> kept;
  WARPWISE_UNROLL
  for (int i = 0; i < Kept; ++i) kept[i] = group.rank() * Kept + i < count ? own[i] : no_item;
  if (!is_counted) sort_among_warps<T, false>(group, kept, storage.list, storage.sorting);
  return kept;
}

}  // namespace warpwise::detail
