// A histogram in shared memory that the threads of a block's group clear and sum together.
#pragma once

#include <warpwise/select/items.cuh>

namespace warpwise::detail {

template <class Weight>
WARPWISE_DEVICE Weight sum_of(const vec<Weight, 4>& quad) {
  return (quad[0] + quad[1]) + (quad[2] + quad[3]);
}

template <class Weight, int Bins>
struct histogram {
  /// Threads take the bins four at a time.
  using quad = vec<Weight, 4>;
  static constexpr int quad_count = Bins / 4;

  quad quads[quad_count];

  WARPWISE_DEVICE Weight* bin(unsigned i) { return reinterpret_cast<Weight*>(quads) + i; }

  WARPWISE_DEVICE void add(unsigned i, Weight weight) {
    if constexpr (sizeof(Weight) == 4) {
      update(bin(i), weight, op::sum, relaxed<scope::block>, space::shared);
    } else {
      // Shared memory has no 64-bit sum, and the loop that stands in for it collapses when many items share a bin.
      auto* halves = reinterpret_cast<unsigned*>(bin(i));
      const auto low = static_cast<unsigned>(weight);
      const unsigned old = fetch_add(halves, low, relaxed<scope::block>, space::shared);
      const auto high = static_cast<unsigned>((weight + old) >> 32);
      if (high != 0) update(halves + 1, high, op::sum, relaxed<scope::block>, space::shared);
    }
  }

  /// Replaces each bin by the sum of those before it, and returns the sum of all.
  template <class Team>
  WARPWISE_DEVICE Weight sum_in_place(const Team& team) {
    const int each = (quad_count + team.size() - 1) / team.size(), first = team.rank() * each;
    const auto exists = [&](int i) { return quad_count % team.size() == 0 || first + i < quad_count; };
    Weight own = 0;
    for (int i = 0; i < each; ++i)
      if (exists(i)) own += sum_of(quads[first + i]);
    const scanned<Weight> sums = exclusive_scan(team, own, op::sum, with_total);
    Weight start = sums.value;
    for (int i = 0; i < each; ++i) {
      if (!exists(i)) break;
      const quad sizes = quads[first + i];
      quads[first + i] = {start, start + sizes[0], start + sizes[0] + sizes[1],
                          start + sum_of(sizes) - sizes[3]};
      start += sum_of(sizes);
    }
    return sums.total;
  }

  template <class Group>
  WARPWISE_DEVICE void clear(const Group& group) {
    for (int first = 0; first < quad_count; first += group.size())
      if (first + group.rank() < quad_count) quads[first + group.rank()] = {};
  }
};

}  // namespace warpwise::detail
