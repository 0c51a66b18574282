// Finding the place in the ranking where the items so far reach a weight. To count items, each weighs 1.
#pragma once

#include <warpwise/select/histogram.cuh>

namespace warpwise::detail {

/// The items that are not below `least` weigh `weight` together. It need not be an item itself.
template <class Weight>
struct boundary {
  packed_item least;
  Weight weight;
};

template <class Weight>
struct boundary_storage {
  static constexpr int digit_bits = 10;

  /// The largest and the least key, every bit of the indices, and the weight.
  using survey = tuple<int, int, unsigned, Weight>;

  struct chosen_bin {
    unsigned number;
    Weight before;
    Weight weight;
  };

  histogram<Weight, 1 << digit_bits> bins;
  scratch<survey> surveys;
  scratch<Weight> sums;
  chosen_bin chosen;
};

/// The bin in which the running sum reaches `wanted`. It leaves the bins clear.
template <class Group, class Team, class Weight>
WARPWISE_DEVICE auto choose_bin(const Group& group, const Team& local, Weight wanted,
                                boundary_storage<Weight>& storage) {
  const auto quad_at = [&](int i) {
    if constexpr (is_cluster<Group>) {
      vec<Weight, 4> sums{};
      for (int other = 0; other < Group::block_count(); ++other)
        sums = op::sum(sums, *Group::in_block(storage.bins.quads + i, other));
      return sums;
    } else {
      return storage.bins.quads[i];
    }
  };
  sync(group);
  Weight own = 0;
  storage.bins.for_own_quads(local, [&](int i) { own += sum_of(quad_at(i)); });
  // With the total, the scan reads all its slots at once.
  Weight before = exclusive_scan(local, own, op::sum, with_total).value;
  if (before < wanted && wanted - before <= own) {
    storage.bins.for_own_quads(local, [&](int i) {
      const vec<Weight, 4> quad = quad_at(i);
      WARPWISE_UNROLL
      for (int j = 0; j < 4; ++j) {
        if (before < wanted && wanted - before <= quad[j]) storage.chosen = {4U * i + j, before, quad[j]};
        before += quad[j];
      }
    });
  }
  if constexpr (is_cluster<Group>) sync(group);
  storage.bins.clear(local);
  sync(local);
  return storage.chosen;
}

/// A radix selection whose digits divide the range that the keys really have, so that one round often suffices. Once a
/// single key is left, further rounds divide the indices of the items that have it.
template <class Group, class T, class Each, class Weight>
WARPWISE_DEVICE boundary<Weight> find_by_digits(const Group& group, const item_source<T, Each>& source,
                                                Weight least, Weight most,
                                                boundary_storage<Weight>& storage) {
  const auto local = with_scratch(part_in_block(group), storage.sums);
  storage.bins.clear(local);
  typename boundary_storage<Weight>::survey seen{least_int, last_index, 0, 0};
  source.each([&](T value, int index, Weight weight = 1) {
    const int key = key_in(pack(value, index));
    seen = {max(seen.first, key), min(seen.second, key), seen.third | index, seen.fourth + weight};
  });
  const auto [high, low, index_bits, total] =
      reduce(with_scratch(group, storage.surveys), seen, tuple{op::max, op::min, op::bit_or, op::sum});
  if (total <= most) {
    sync(local);
    return {no_item, total};
  }

  // The keys, or else the complements of the indices, that are still in question go down from `top` by `span`.
  unsigned top = high, span = top - low;
  bool by_index = false;
  int tied_key = 0;
  Weight before = 0;
  for (;;) {
    if (span == 0 && !by_index) {
      by_index = true;
      tied_key = static_cast<int>(top);
      top = index_bits <= last_index ? ~0U : last_index;
      span = index_bits <= last_index ? index_bits : ~0U;
    }
    const int shift = max(last_lane(span) + 1 - storage.digit_bits, 0);
    source.each([&](T value, int index, Weight weight = 1) {
      const int key = ordered_key(value);
      const unsigned distance = top - (by_index ? ~index : key);
      if ((distance <= span) & (!by_index | (key == tied_key))) storage.bins.add(distance >> shift, weight);
    });
    const auto chosen = choose_bin(group, local, least - before, storage);
    before += chosen.before;
    top -= chosen.number << shift;
    span = min(span - (chosen.number << shift), (1U << shift) - 1);
    if (before + chosen.weight <= most || (by_index && span == 0)) {
      const auto edge = static_cast<int>(top - span);
      return {by_index ? pack_key(tied_key, ~edge) : pack_key(edge, last_index), before + chosen.weight};
    }
  }
}

/// The group without any promise about the rest of the warp, for loops whose length depends on its own items.
template <class Group>
WARPWISE_DEVICE Group on_its_own(const Group& group) {
  if constexpr (Group::static_size == dynamic_size) {
    return group;
  } else {
    return Group{};
  }
}

/// Inside a warp a sum is so cheap that halving the range beats a histogram.
template <class Group, class T, class Each, class Weight>
WARPWISE_DEVICE boundary<Weight> find_by_halves(const Group& group, const item_source<T, Each>& source,
                                                Weight least, Weight most) {
  tuple<packed_item, packed_item, Weight> seen{no_item, ~no_item, 0};
  source.each([&](T value, int index, Weight weight = 1) {
    const packed_item item = pack(value, index);
    seen = {max(seen.first, item), min(seen.second, item), seen.third + weight};
  });
  seen = reduce(group, seen, tuple{op::max, op::min, op::sum});
  if (seen.third <= most) return {no_item, seen.third};

  boundary<Weight> found{seen.second, seen.third};
  for (packed_item high = seen.first; found.least < high && found.weight > most;) {
    const packed_item middle =
        high - static_cast<packed_item>((static_cast<uint64_t>(high) - found.least) / 2);
    Weight sum = 0;
    source.each(
        [&](T value, int index, Weight weight = 1) { sum += pack(value, index) >= middle ? weight : 0; });
    sum = reduce(group, sum, op::sum);
    if (sum < least) {
      high = middle - 1;
    } else {
      found = {middle, sum};
    }
  }
  return found;
}

/// A boundary whose weight is from `least` to `most`. Where there is none, it is the first item that passes `least`; and
/// if all weigh less, it is `no_item`.
template <class Group, class T, class Each, class Weight, class... Storage>
WARPWISE_DEVICE boundary<Weight> find_boundary(const Group& group, const item_source<T, Each>& source,
                                               Weight least, Weight most, Storage&... storage) {
  least = max(least, Weight{1});
  most = max(most, least);
  if constexpr (is_within_warp<Group>) {
    return find_by_halves(on_its_own(group), source, least, most);
  } else {
    static_assert(
        sizeof...(Storage) == 1 && (__is_base_of(boundary_storage<Weight>, Storage) && ...),
        "warpwise: a group of several warps needs scratch: pass a __shared__ select_scratch, or for "
        "weights a weighted_select_scratch");
    return find_by_digits(group, source, least, most, storage...);
  }
}

}  // namespace warpwise::detail
