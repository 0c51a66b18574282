// Sorting among several warps.
//
// A block deals its items into about as many buckets, which divide the range of their values evenly. An item's place is then
// its bucket's start, and the number of better items there. That takes a fixed few barriers, where a network or a merge
// takes two for every doubling. Items that crowd one bucket go through the network after all.
#pragma once

#include <warpwise/select/histogram.cuh>
#include <warpwise/select/network.cuh>

namespace warpwise::detail {

/// The most threads of the group that one block can have.
template <class Group>
inline constexpr int most_threads = Group::static_size != dynamic_size ? Group::static_size : max_block_size;

template <int Buckets>
struct bucket_storage {
  histogram<int, Buckets> starts;
  scratch<vec<float, 2>> ranges;
  scratch<int> sums;
};

/// Never less for an item that ranks first, unless it is NaN.
template <class T>
WARPWISE_DEVICE float magnitude_of(packed_item item) {
  if constexpr (is_integer<T>) {
    return static_cast<float>(key_in(item));
  } else if constexpr (sizeof(T) == 2) {
    return float_layout<T>::codec::decode(bit_cast<uint16_t>(unpack<T>(item).value))[0];
  } else {
    return unpack<T>(item).value;
  }
}

/// A list has this many places after its last, so that it can be read in batches.
inline constexpr int list_margin = 4;

/// Returns false, in all threads, if a bucket is crowded or two items are equal. The threads then hold the same items as before,
/// but perhaps not each its own. Unless IsFull, `no_item` is left out.
template <class T, bool IsFull, class Group, int N, int Buckets>
WARPWISE_DEVICE bool sort_by_buckets(const Group& group, vec<packed_item, N>& items, packed_item* list,
                                     bucket_storage<Buckets>& storage) {
  constexpr int crowd = 64;
  constexpr float largest_float = 3.402823466e38F;
  const auto team = with_scratch(group, storage.sums);
  auto& starts = storage.starts;
  starts.clear(group);
  vec<float, 2> range{-largest_float, -largest_float};
  WARPWISE_UNROLL
  for (int i = 0; i < N; ++i) {
    const float x = magnitude_of<T>(items[i]);
    if (fabsf(x) <= largest_float && (IsFull || is_float<T> || items[i] != no_item))
      range = op::max(range, vec<float, 2>{x, -x});
  }
  range = reduce(with_scratch(group, storage.ranges), range, op::max);
  const float high = range[0], low = -range[1];
  // The last bucket stays empty, so that every other has an end.
  constexpr float last_bucket = Buckets - 2;
  const float scale = __fdividef(last_bucket, high - low);
  const auto bucket_of = [&](packed_item item) {
    return starts.bin(static_cast<unsigned>(
        fminf((high - fminf(fmaxf(magnitude_of<T>(item), low), high)) * scale, last_bucket)));
  };

  int* buckets[N];
  vec<int, N> places{};
  WARPWISE_UNROLL
  for (int i = 0; i < N; ++i) {
    buckets[i] = bucket_of(items[i]);
    if (IsFull || items[i] != no_item)
      places[i] = fetch_add(buckets[i], 1, relaxed<scope::block>, space::shared);
  }
  sync(group);
  const int total = starts.sum_in_place(team);
  if (any(group, fold_tree<0, N>(places, op::max) >= crowd)) return false;
  WARPWISE_UNROLL
  for (int i = 0; i < N; ++i) places[i] += *buckets[i];
  WARPWISE_UNROLL
  for (int i = 0; i < N; ++i)
    if (IsFull || items[i] != no_item) list[places[i]] = items[i];
  for (int i = group.rank(); i < list_margin; i += group.size()) list[total + i] = no_item;
  sync(group);

  // Neighbouring lanes now take neighbouring items, so that they read the same words and finish together. Whatever follows a bucket
  // is worse than its items, so a batch may run past its end.
  const auto at = [&](int i) { return i * group.size() + group.rank(); };
  const auto exists = [&](int i) { return IsFull || at(i) < total; };
  const auto count_better = [&](int first, packed_item item) {
    int better = 0;
    WARPWISE_UNROLL
    for (int j = 0; j < list_margin; ++j) better += list[first + j] > item ? 1 : 0;
    return better;
  };
  vec<int, N> next, ends;
  WARPWISE_UNROLL
  for (int i = 0; i < N; ++i) {
    items[i] = exists(i) ? list[at(i)] : no_item;
    const int* bounds = bucket_of(items[i]);
    next[i] = bounds[0] + list_margin;
    ends[i] = bounds[1];
    places[i] = bounds[0] + count_better(bounds[0], items[i]);
  }
  int moved = 0;
  WARPWISE_UNROLL
  for (int i = 0; i < N; ++i) {
    WARPWISE_NO_UNROLL
    for (; next[i] < ends[i] && exists(i); next[i] += list_margin)
      places[i] += count_better(next[i], items[i]);
    moved += exists(i) ? places[i] - at(i) : 0;
  }
  // Equal items would share a place.
  if (reduce(team, moved, op::sum) != 0) return false;
  WARPWISE_UNROLL
  for (int i = 0; i < N; ++i)
    if (exists(i)) list[places[i]] = items[i];
  sync(group);
  WARPWISE_UNROLL
  for (int i = 0; i < N; ++i)
    items[i] = IsFull || group.rank() * N + i < total ? list[group.rank() * N + i] : no_item;
  return true;
}

/// A block writes to `list` only after a barrier, and may end by reading it. A cluster writes at once, which its `top_k` can
/// allow because each thread has read only the one word that it then writes.
template <class T, bool IsFull, class Group, int N, int Buckets>
WARPWISE_DEVICE void sort_among_warps(const Group& group, vec<packed_item, N>& items, packed_item* list,
                                      bucket_storage<Buckets>& storage) {
  if constexpr (!is_cluster<Group>) {
    if (sort_by_buckets<T, IsFull>(group, items, list, storage)) return;
  }
  sort_through_memory(group, items, list);
}

}  // namespace warpwise::detail
