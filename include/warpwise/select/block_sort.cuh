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

/// How many of `list[first]`, `list[first + step]` and so on rank before the one at `own`. Of equal items the earlier does.
WARPWISE_DEVICE int count_better(const packed_item* list, int first, int end, int step, int own) {
  const packed_item item = list[own];
  int better = 0;
  WARPWISE_NO_UNROLL
  for (int i = first; i < end; i += step) better += (list[i] > item) | ((list[i] == item) & (i < own));
  return better;
}

/// Returns false, in all threads and with the items as they were, if a bucket is crowded.
template <class T, class Group, int N, int Buckets>
WARPWISE_DEVICE bool sort_by_buckets(const Group& group, vec<packed_item, N>& items, packed_item* list,
                                     bucket_storage<Buckets>& storage) {
  constexpr int crowd = 64;
  constexpr float largest_float = 3.402823466e38F;
  auto& starts = storage.starts;
  starts.clear(group);
  vec<float, 2> range{-largest_float, -largest_float};
  WARPWISE_UNROLL
  for (int i = 0; i < N; ++i) {
    const float x = magnitude_of<T>(items[i]);
    if (fabsf(x) <= largest_float) range = op::max(range, vec<float, 2>{x, -x});
  }
  range = reduce(with_scratch(group, storage.ranges), range, op::max);
  const float high = range[0], low = -range[1];
  // The last bucket stays empty, so that every other has an end.
  constexpr float last_bucket = Buckets - 2;
  const float scale = __fdividef(last_bucket, high - low);
  const auto bucket_of = [&](packed_item item) {
    return static_cast<unsigned>(
        fminf((high - fminf(fmaxf(magnitude_of<T>(item), low), high)) * scale, last_bucket));
  };

  vec<unsigned, N> buckets;
  vec<int, N> places{};
  WARPWISE_UNROLL
  for (int i = 0; i < N; ++i) {
    buckets[i] = bucket_of(items[i]);
    if (items[i] != no_item)
      places[i] = fetch_add(starts.bin(buckets[i]), 1, relaxed<scope::block>, space::shared);
  }
  sync(group);
  int own = 0;
  starts.for_own_quads(group, [&](int i) { own += sum_of(starts.quads[i]); });
  const scanned<int> sums = exclusive_scan(with_scratch(group, storage.sums), own, op::sum, with_total);
  int start = sums.value;
  starts.for_own_quads(group, [&](int i) {
    const vec<int, 4> sizes = starts.quads[i];
    starts.quads[i] = {start, start + sizes[0], start + sizes[0] + sizes[1],
                       start + sum_of(sizes) - sizes[3]};
    start += sum_of(sizes);
  });
  bool is_crowded = false;
  WARPWISE_UNROLL
  for (int i = 0; i < N; ++i) is_crowded |= places[i] >= crowd;
  if (any(group, is_crowded)) return false;
  WARPWISE_UNROLL
  for (int i = 0; i < N; ++i)
    if (items[i] != no_item) list[*starts.bin(buckets[i]) + places[i]] = items[i];
  sync(group);

  // Neighbouring lanes now take neighbouring items, so that they read the same words and finish together.
  WARPWISE_UNROLL
  for (int i = 0; i < N; ++i) {
    if (const int at = i * group.size() + group.rank(); at < sums.total) {
      items[i] = list[at];
      const int* bounds = starts.bin(bucket_of(items[i]));
      places[i] = bounds[0] + count_better(list, bounds[0], bounds[1], 1, at);
    }
  }
  sync(group);
  WARPWISE_UNROLL
  for (int i = 0; i < N; ++i)
    if (i * group.size() + group.rank() < sums.total) list[places[i]] = items[i];
  sync(group);
  WARPWISE_UNROLL
  for (int i = 0; i < N; ++i)
    items[i] = group.rank() * N + i < sums.total ? list[group.rank() * N + i] : no_item;
  return true;
}

/// Ranks from `threads` up hold `no_item`. It writes to `list` only after a barrier, and may end by reading it.
template <class T, class Group, int N, int Buckets>
WARPWISE_DEVICE void sort_among_warps(const Group& group, vec<packed_item, N>& items, int threads,
                                      packed_item* list, bucket_storage<Buckets>& storage) {
  if constexpr (is_cluster<Group>) {
    sync(group);
  } else {
    if (sort_by_buckets<T>(group, items, list, storage)) return;
  }
  sort_through_memory(group, items, threads, list);
}

}  // namespace warpwise::detail
