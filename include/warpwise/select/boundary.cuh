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

  /// The largest key and the complement of the least; every bit of the keys' magnitudes and of the indices; the weight.
  using survey = tuple<vec<int, 2>, vec<unsigned, 2>, Weight>;

  struct chosen_bin {
    unsigned number;
    Weight before;
    Weight weight;
  };

  /// The bins past the digits take the items that are out of the question, which spares a branch for each.
  static constexpr int digits = 1 << digit_bits;
  histogram<Weight, digits + 4> bins;
  scratch<survey> surveys;

  chosen_bin chosen;
};

/// Chooses the bin of quad `number` in which the running sum, which is `before` at its start, reaches `wanted`.
template <class Weight>
WARPWISE_DEVICE void choose_in_quad(const vec<Weight, 4>& quad, unsigned number, Weight before, Weight wanted,
                                    boundary_storage<Weight>& storage) {
  typename boundary_storage<Weight>::chosen_bin chosen{4 * number, before, quad[0]};
  WARPWISE_UNROLL
  for (int i = 1; i < 4; ++i) {
    before += quad[i - 1];
    if (before < wanted) chosen = {4 * number + i, before, quad[i]};
  }
  storage.chosen = chosen;
}

/// A whole warp finds that quad: first among rows of a quad for each lane, and then in the row.
template <class Weight, class QuadAt>
WARPWISE_DEVICE void choose_bin_in_warp(QuadAt quad_at, Weight wanted, boundary_storage<Weight>& storage) {
  constexpr unsigned rows = boundary_storage<Weight>::digits / 4 / warp_size;
  unsigned number = lane_id();
  Weight before = 0, through = 0;
  WARPWISE_UNROLL
  for (unsigned row = 0; row + 1 < rows; ++row) {
    through += reduce(warp{}, sum_of(quad_at(row * warp_size + lane_id())), op::sum);
    number += through < wanted ? warp_size : 0;
    before = through < wanted ? through : before;
  }
  const vec<Weight, 4> quad = quad_at(number);
  through = before + inclusive_scan(warp{}, sum_of(quad), op::sum);
  before = through - sum_of(quad);
  if (before < wanted && through >= wanted) choose_in_quad(quad, number, before, wanted, storage);
}

/// The other warps only wait, which leaves the first their turns to issue.
template <class Group, class Weight>
WARPWISE_DEVICE auto choose_bin(const Group& group, Weight wanted, boundary_storage<Weight>& storage) {
  const auto quad_at = [&](unsigned i) {
    if constexpr (is_cluster<Group>) {
      vec<Weight, 4> sums{};
      for (int other = 0; other < Group::block_count(); ++other)
        sums = op::sum(sums, *Group::in_block(storage.bins.quads + i, other));
      return sums;
    } else {
      return storage.bins.quads[i];
    }
  };
  const auto local = part_in_block(group);
  sync(group);
  if (local.size() >= warp_size) {
    // Where ptxas cannot tell that the warp is whole, it adds a second copy of the choice, which takes many registers.
    if (isa::assume_uniform(local.rank() / warp_size) == 0) choose_bin_in_warp(quad_at, wanted, storage);
  } else if (local.rank() == 0) {
    Weight before = 0;
    unsigned number = 0;
    for (; before + sum_of(quad_at(number)) < wanted; ++number) before += sum_of(quad_at(number));
    choose_in_quad(quad_at(number), number, before, wanted, storage);
  }
  sync(group);
  return storage.chosen;
}

/// Digits for distances from the best key, with 64 to each doubling from 2^16 on. Keys of both signs, or one -inf, span so much that
/// even digits would put all the best items in one bin.
struct growing_digits {
  static constexpr unsigned least_span = 1U << 22;

  WARPWISE_DEVICE static unsigned of(unsigned distance) {
    return max((bit_cast<int>(isa::truncate_to_float(distance)) >> 17) - (127 + 16) * 64, 0);
  }
  WARPWISE_DEVICE static unsigned first_of(unsigned digit) {
    return digit == 0 ? 0 : (64 + digit % 64) << (10 + digit / 64);
  }
};

/// Floats that were narrower once, or are round numbers, leave their last bits unused. Narrowing a range to the keys that can
/// occur spares the rounds that would divide those bits.
struct key_spacing {
  unsigned unused;

  /// They are all set in a negative key.
  WARPWISE_DEVICE unsigned down(unsigned key) const {
    return key <= last_index ? key & ~unused : ((key + 1) & ~unused) - 1;
  }
  WARPWISE_DEVICE unsigned up(unsigned key) const { return ~down(~key); }
};

/// A radix selection whose digits divide the range that the keys really have, so that one round often suffices. Once a
/// single key is left, further rounds divide the indices of the items that have it.
template <class Group, class T, class Each, class Weight>
WARPWISE_DEVICE boundary<Weight> find_by_digits(const Group& group, const item_source<T, Each>& source,
                                                Weight least, Weight most,
                                                boundary_storage<Weight>& storage) {
  const auto local = part_in_block(group);
  storage.bins.clear(local);
  int high = least_int, low = last_index;
  unsigned key_bits = 0, index_bits = 0;
  Weight own = 0;
  source.each([&](T value, int index, Weight weight = 1) {
    const int key = key_in(pack(value, index));
    high = max(high, key);
    low = min(low, key);
    key_bits |= key ^ key >> 31;
    index_bits |= index;
    own += weight;
  });
  const auto [ends, bits, total] =
      reduce(with_scratch(group, storage.surveys),
             typename boundary_storage<Weight>::survey{{high, ~low}, {key_bits, index_bits}, own},
             tuple{op::max, op::bit_or, op::sum});
  index_bits = bits[1];
  const key_spacing spacing{(bits[0] - 1) & ~bits[0] & last_index};
  if (total <= most) {
    sync(local);
    return {no_item, total};
  }

  // The keys, or else the complements of the indices, that are still in question go down from `top` by `span`.
  unsigned top = ends[0], span = top - ~ends[1];
  bool by_index = false;
  int tied_key = 0;
  Weight before = 0;
  for (bool grows = span >= growing_digits::least_span;; grows = false) {
    if (span == 0 && !by_index) {
      by_index = true;
      tied_key = static_cast<int>(top);
      top = index_bits <= last_index ? ~0U : last_index;
      span = index_bits <= last_index ? index_bits : ~0U;
    }
    const int shift = max(last_lane(span) + 1 - storage.digit_bits, 0);
    if (grows) {
      source.each([&](T value, int, Weight weight = 1) {
        storage.bins.add(growing_digits::of(top - ordered_key(value)), weight);
      });
    } else {
      source.each([&](T value, int index, Weight weight = 1) {
        const int key = ordered_key(value);
        const unsigned distance = top - (by_index ? ~index : key);
        const bool counts = (distance <= span) & (!by_index | (key == tied_key));
        // The hardware merges a warp's increments of one bin, but not its sums.
        if (counts || sizeof(Weight) == 4)
          storage.bins.add(counts ? distance >> shift : storage.digits, weight);
      });
    }
    const auto chosen = choose_bin(group, least - before, storage);
    before += chosen.before;
    const auto first_of = [&](unsigned digit) {
      return grows ? growing_digits::first_of(digit) : digit << shift;
    };
    top -= first_of(chosen.number);
    span = min(span, first_of(chosen.number + 1) - 1) - first_of(chosen.number);
    if (!by_index) {
      const unsigned bottom = spacing.up(top - span);
      top = spacing.down(top);
      span = top - bottom;
    }
    if (before + chosen.weight <= most || (by_index && span == 0)) {
      const auto edge = static_cast<int>(top - span);
      return {by_index ? pack_key(tied_key, ~edge) : pack_key(edge, last_index), before + chosen.weight};
    }
    storage.bins.clear(local);
    sync(local);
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
    constexpr bool has_storage =
        sizeof...(Storage) == 1 && (__is_base_of(boundary_storage<Weight>, Storage) && ...);
    static_assert(
        has_storage,
        "warpwise: a group of several warps needs scratch: pass a __shared__ select_scratch, or for "
        "weights a weighted_select_scratch");
    if constexpr (has_storage) {
      return find_by_digits(group, source, least, most, storage...);
    } else {
      return {};
    }
  }
}

}  // namespace warpwise::detail
