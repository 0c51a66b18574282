// Sorting inside a warp.
//
// A network moves and compares 32-bit words in a third of the instructions that whole items take. So it sorts each key's
// leading bits, with the item's place in the rest, and the items follow in one move. The few that those bits could not
// tell apart are then put right.
#pragma once

#include <warpwise/select/network.cuh>

namespace warpwise::detail {

/// The word of each place that `sorted` names in its last bits.
template <class Group, int N>
WARPWISE_DEVICE vec<unsigned, N> follow(const Group& group, const vec<int, N>& sorted,
                                        const vec<unsigned, N>& words) {
  vec<unsigned, N> moved{};
  WARPWISE_UNROLL
  for (int i = 0; i < N; ++i) {
    const unsigned place = ~sorted[i] & (Group::static_size * N - 1);
    WARPWISE_UNROLL
    for (int j = 0; j < N; ++j) {
      const unsigned each = shuffle(group, words[j], static_cast<int>(place / N));
      moved[i] = j == 0 || place % N == j ? each : moved[i];
    }
  }
  return moved;
}

template <class T, class Group, int N>
WARPWISE_DEVICE void sort_by_leading_bits(const Group& group, vec<packed_item, N>& items) {
  constexpr unsigned places = Group::static_size * N;
  // Unsigned types of fewer than 4 bytes need one bit more, as their keys are signed.
  constexpr int spare_bits = max(0, 31 - 8 * static_cast<int>(sizeof(T)));
  vec<int, N> words;
  // The key's last bits and the index's follow in one word. Only very large indices need a second.
  vec<unsigned, N> rests, indices;
  unsigned index_bits = 0;
  WARPWISE_UNROLL
  for (int i = 0; i < N; ++i) {
    const unsigned key = static_cast<unsigned>(key_in(items[i])) << spare_bits;
    index_bits |= indices[i] = index_in(items[i]);
    words[i] = static_cast<int>((key | (places - 1)) ^ (group.rank() * N + i));
    rests[i] = indices[i] * places + key % places;
  }
  sort_by_shuffles(group, words);
  rests = follow(group, words, rests);
  if (isa::any(group.callers(), index_bits > ~0U / places)) {
    indices = follow(group, words, indices);
  } else {
    WARPWISE_UNROLL
    for (int i = 0; i < N; ++i) indices[i] = rests[i] / places;
  }
  WARPWISE_UNROLL
  for (int i = 0; i < N; ++i) {
    const auto key = static_cast<int>((words[i] & ~(places - 1)) | rests[i] % places);
    items[i] = pack_key(key >> spare_bits, static_cast<int>(indices[i]));
  }
}

/// Whether it holds in all the groups that call together, so that they stay together.
template <class Group, int N>
WARPWISE_DEVICE bool is_sorted(const Group& group, const vec<packed_item, N>& items) {
  bool is_wrong = (shuffle_down(group, items[0], 1) > items[N - 1]) && (group.rank() + 1 < group.size());
  WARPWISE_UNROLL
  for (int i = 1; i < N; ++i) is_wrong |= items[i] > items[i - 1];
  return !isa::any(group.callers(), is_wrong);
}

/// One round of odd-even transposition.
template <class Group, int N>
WARPWISE_DEVICE void order_neighbours(const Group& group, vec<packed_item, N>& items) {
  WARPWISE_UNROLL
  for (int i = 0; i + 1 < N; i += 2) order_pair(items[i], items[i + 1]);
  WARPWISE_UNROLL
  for (int i = 1; i + 1 < N; i += 2) order_pair(items[i], items[i + 1]);
  const packed_item previous = shuffle_up(group, items[N - 1], 1), next = shuffle_down(group, items[0], 1);
  items[0] = choose((group.rank() > 0) && (previous < items[0]), previous, items[0]);
  items[N - 1] = choose((group.rank() + 1 < group.size()) && (next > items[N - 1]), next, items[N - 1]);
}

template <class T, class Group, int N>
WARPWISE_DEVICE void sort_in_warp(const Group& group, vec<packed_item, N>& items) {
  // Moving the items costs N shuffles for each. The leading bits of an `int` are often all alike.
  if constexpr (Group::static_size >= 16 && N <= 8 && (is_float<T> || sizeof(T) < 4)) {
    sort_by_leading_bits<T>(group, items);
    constexpr int repairs = N > 1 ? 2 : 0;
    WARPWISE_NO_UNROLL
    for (int round = 0;; ++round) {
      if (is_sorted(group, items)) return;
      if (round == repairs) break;
      order_neighbours(group, items);
    }
  }
  sort_by_shuffles(group, items);
}

}  // namespace warpwise::detail
