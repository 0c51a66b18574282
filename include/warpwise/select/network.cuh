// Sorting networks over integers, largest first. Thread r holds places r * N to r * N + N - 1.
#pragma once

#include <warpwise/select/items.cuh>

namespace warpwise::detail {

/// The larger of the two if `larger`, and else the smaller.
template <class Word>
WARPWISE_DEVICE Word pick(bool larger, Word own, Word other) {
  if constexpr (sizeof(Word) == 4) {
    return larger ? max(own, other) : min(own, other);
  } else {
    return choose((own < other) == larger, other, own);
  }
}

template <class Word>
WARPWISE_DEVICE void order_pair(Word& first, Word& second) {
  const Word a = first, b = second;
  first = a < b ? b : a;
  second = a < b ? a : b;
}

/// Batcher's odd-even merge sort, from the step that merges runs of Run at Distance.
template <int Run = 1, int Distance = 1, class Word, int N>
WARPWISE_DEVICE void sort_in_thread(vec<Word, N>& words) {
  if constexpr (Run < N) {
    constexpr int first = Distance % Run;
    WARPWISE_UNROLL
    for (int i = first; i + Distance < N; ++i) {
      if ((i - first) / Distance % 2 == 0 && i / (2 * Run) == (i + Distance) / (2 * Run))
        order_pair(words[i], words[i + Distance]);
    }
    sort_in_thread<(Distance > 1 ? Run : 2 * Run), (Distance > 1 ? Distance / 2 : 2 * Run)>(words);
  }
}

/// Sorts words that rise and then fall, or the reverse.
template <int Distance, class Word, int N>
WARPWISE_DEVICE void merge_in_thread(vec<Word, N>& words) {
  if constexpr (Distance >= 1) {
    WARPWISE_UNROLL
    for (int i = 0; i < N; ++i)
      if ((i & Distance) == 0) order_pair(words[i], words[i + Distance]);
    merge_in_thread<Distance / 2>(words);
  }
}

/// A bitonic network whose merges begin by mirroring, so that every comparison points the same way and one with a thread
/// that does not exist can be left out. `swap(words, bits)` gives those of rank `rank ^ bits`.
template <bool IsFull, class Word, int N, class Swap>
WARPWISE_DEVICE void sort_by_network(vec<Word, N>& words, int rank, int threads, Swap swap) {
  const auto step = [&](int distance, bool mirrors) {
    const int bits = mirrors ? 2 * distance - 1 : distance;
    const vec<Word, N> others = swap(words, bits);
    if (IsFull || max(rank, rank ^ bits) < threads) {
      WARPWISE_UNROLL
      for (int i = 0; i < N; ++i)
        words[i] = pick((rank & distance) == 0, words[i], mirrors ? others[N - 1 - i] : others[i]);
    }
  };
  const auto merge = [&](int run) {
    step(run, true);
    for (int distance = run / 2; distance >= 1; distance /= 2) step(distance, false);
    merge_in_thread<N / 2>(words);
  };
  sort_in_thread(words);
  if constexpr (IsFull) {
    WARPWISE_UNROLL
    for (int level = 0; (1 << level) < warp_size; ++level)
      if ((1 << level) < threads) merge(1 << level);
  } else {
    WARPWISE_NO_UNROLL
    for (int run = 1; run < threads; run *= 2) merge(run);
  }
}

template <class Group, class Word, int N>
WARPWISE_DEVICE void sort_by_shuffles(const Group& group, vec<Word, N>& words) {
  if constexpr (Group::static_size == 1) {
    sort_in_thread(words);
  } else {
    sort_by_network<Group::static_size != dynamic_size>(
        words, group.rank(), group.size(),
        [&](const vec<Word, N>& own, int bits) { return shuffle_xor(group, own, bits); });
  }
}

/// For a group of several warps. `list` has N words for each thread of a block.
template <class Group, int N>
WARPWISE_DEVICE void sort_through_memory(const Group& group, vec<packed_item, N>& words, packed_item* list) {
  const auto local = part_in_block(group);
  const int size = local.size(), threads = group.size();
  sort_by_network<false>(words, group.rank(), threads, [&](const vec<packed_item, N>& own, int bits) {
    if (bits < warp_size && size % warp_size == 0) return shuffle_xor(warp{}, own, bits);
    WARPWISE_UNROLL
    for (int i = 0; i < N; ++i) list[i * size + local.rank()] = own[i];
    sync(group);
    const int other = min(group.rank() ^ bits, threads - 1);
    const packed_item* from = list + other;
    if constexpr (is_cluster<Group>) from = Group::in_block(list, other / size) + other % size;
    vec<packed_item, N> others;
    WARPWISE_UNROLL
    for (int i = 0; i < N; ++i) others[i] = from[i * size];
    sync(group);
    return others;
  });
}

}  // namespace warpwise::detail
