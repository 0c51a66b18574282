// The best k items inside a warp.
#pragma once

#include <warpwise/select/network.cuh>

namespace warpwise::detail {

/// The caller's own best, in order.
template <int Most, class T, class Each>
WARPWISE_DEVICE vec<packed_item, Most> best_in_thread(const item_source<T, Each>& source) {
  auto best = repeat<Most>(packed_item{no_item});
  source.each([&](T value, int index) {
    packed_item item = pack(value, index);
    WARPWISE_UNROLL
    for (int i = 0; i < Most; ++i) order_pair(best[i], item);
  });
  return best;
}

template <int Most, class T, int N>
WARPWISE_DEVICE auto best_in_thread(const item_source<T, held_items<T, N>>& source) {
  auto all = pack(source.each.values, source.each.indices);
  sort_in_thread(all);
  vec<packed_item, min(Most, N)> best;
  WARPWISE_UNROLL
  for (int i = 0; i < best.size(); ++i) best[i] = all[i];
  return best;
}

/// Takes the best of the threads' first items, k times. Each thread gets Kept places.
template <int Kept, class Group, int N>
WARPWISE_DEVICE vec<packed_item, Kept> take_in_rounds(const Group& group, vec<packed_item, N> own, int k) {
  auto kept = repeat<Kept>(packed_item{no_item});
  // Unrolled, the last round is a predicated `redux`, which ptxas 13.0 gives the wrong predicate when it has to spill one.
  WARPWISE_NO_UNROLL
  for (int place = 0; place < k; ++place) {
    const packed_item best = reduce(group, own[0], op::max);
    WARPWISE_UNROLL
    for (int i = 0; i < Kept; ++i) kept[i] = choose(place == group.rank() * Kept + i, best, kept[i]);
    bool gives = true;
    if constexpr (Group::static_size != 1) gives = last_lane(ballot(group, own[0] == best)) == lane_id();
    WARPWISE_UNROLL
    for (int i = 0; i < N; ++i)
      own[i] = choose(gives, i + 1 < N ? own[(i + 1) % N] : packed_item{no_item}, own[i]);
  }
  return kept;
}

/// The largest K for which a warp's shortlist seldom overflows.
inline constexpr int most_by_shortlist = warp_size / 2;

struct shortlist {
  static constexpr int capacity = 2 * warp_size, at_once = 4;
  /// All the items of most callers fit, which spares them a test for each.
  static constexpr int room = 8 * warp_size;
  /// Values and indices as they are, followed by some that beat none.
  alignas(16) packed_item all[room];
  packed_item best[capacity];
};

/// A key that `own` reaches in at least k lanes.
WARPWISE_DEVICE int bound_of_top(int own, int k) {
  // The lane number takes the place of the last bits, so that each round removes exactly one.
  int key = (own & -warp_size) | lane_id();
  int largest = reduce(warp{}, key, op::max);
  // As in `take_in_rounds`.
  WARPWISE_NO_UNROLL
  for (int i = 1; i < k; ++i) {
    key = key == largest ? least_int : key;
    largest = reduce(warp{}, key, op::max);
  }
  return largest & -warp_size;
}

/// How many have a greater value, or with AmongTies, the same value and a lower index.
template <bool AmongTies, class Plain>
WARPWISE_DEVICE int count_better(const shortlist& list, int count, indexed<Plain> item) {
  // A comparison gives a float in one instruction, and at this size its last bits count.
  const float start = 1 << 23;
  float better = start;
  int first = 0;
  WARPWISE_NO_UNROLL
  do {
    WARPWISE_UNROLL
    for (const packed_item listed : load_vec<shortlist::at_once>(list.all + first, aligned<16>)) {
      const auto other = bit_cast<indexed<Plain>>(listed);
      const bool is_tie = bit_cast<int>(other.value) == bit_cast<int>(item.value);
      better += (AmongTies ? is_tie & (other.index < item.index) : other.value > item.value) ? 1.0F : 0.0F;
    }
    first += shortlist::at_once;
  } while (first < count);
  return bit_cast<int>(better) - bit_cast<int>(start);
}

/// Sorts the list into `best`, with PerLane items in each lane. Items of which neither beats the other share a place, and then the
/// places do not add up. That gives false if they are equal in value and index, or are -0 and +0.
template <int PerLane, class Plain>
WARPWISE_DEVICE bool rank_listed(shortlist& list, int count) {
  indexed<Plain> items[PerLane];
  int places[PerLane] = {};
  const auto is_listed = [&](int i) { return lane_id() + i * warp_size < count; };
  const auto move_behind = [&](bool among_ties) {
    int total = 0;
    WARPWISE_UNROLL
    for (int i = 0; i < PerLane; ++i) {
      places[i] +=
          among_ties ? count_better<true>(list, count, items[i]) : count_better<false>(list, count, items[i]);
      total += is_listed(i) ? places[i] : 0;
    }
    return 2 * reduce(warp{}, total, op::sum) == count * (count - 1);
  };
  WARPWISE_UNROLL
  for (int i = 0; i < PerLane; ++i)
    items[i] = bit_cast<indexed<Plain>>(list.all[min(lane_id() + i * warp_size, count)]);
  // Values alone mostly decide, at half the cost.
  if (!move_behind(false) && !move_behind(true)) return false;
  WARPWISE_UNROLL
  for (int i = 0; i < PerLane; ++i)
    store_if(is_listed(i), list.best + places[i], pack(items[i].value, items[i].index), space::shared);
  return true;
}

/// At least k values reach the k-th largest of the lanes' maxima, and seldom many more, so only those few are ranked, by
/// counting. Sets `own` to the caller's place, unless ties make them too many.
template <class T, int N>
WARPWISE_DEVICE bool take_by_shortlist(const held_items<T, N>& held, int k, shortlist& list,
                                       packed_item& own) {
  // Floats are compared as they are, which spares making a key of each.
  using plain = conditional<is_same<T, float>, float, int>;
  vec<plain, N> values;
  WARPWISE_UNROLL
  for (int i = 0; i < N; ++i) {
    if constexpr (is_same<T, float>) {
      values[i] = held.values[i];
    } else {
      values[i] = ordered_key(held.values[i]);
    }
  }
  const int lane = lane_id();

  plain maximum = values[0];
  WARPWISE_UNROLL
  for (int i = 1; i < N; ++i) maximum = op::max(maximum, values[i]);
  const auto bound = from_ordered_key<plain>(bound_of_top(ordered_key(maximum), k));
  int count = 0;
  WARPWISE_UNROLL
  for (int i = 0; i < N; ++i) {
    const lane_mask chosen = ballot(warp{}, values[i] >= bound);
    const int at = count + isa::count_lanes(chosen & isa::lanes_below());
    store_if(values[i] >= bound && (i < shortlist::room / warp_size || at < shortlist::room), list.all + at,
             bit_cast<packed_item>(indexed<plain>{values[i], held.indices[i]}), space::shared);
    count += isa::count_lanes(chosen);
  }
  // No value reaches a bound that is NaN.
  const bool is_short = count >= k && count <= shortlist::capacity;
  store_if(is_short && lane < shortlist::at_once, list.all + count + lane,
           bit_cast<packed_item>(indexed<plain>{from_ordered_key<plain>(least_int), last_index}),
           space::shared);
  sync(warp{});
  if (!is_short) return false;

  const bool are_distinct =
      count <= warp_size ? rank_listed<1, plain>(list, count) : rank_listed<2, plain>(list, count);
  sync(warp{});
  own = load_or(are_distinct && lane < k, list.best + lane, packed_item{no_item}, space::shared);
  return are_distinct;
}

}  // namespace warpwise::detail
