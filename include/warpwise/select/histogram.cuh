// A histogram in shared memory that the threads of a block's group clear and sum together.
#pragma once

#include <warpwise/select/items.cuh>

namespace warpwise::detail {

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

  /// Calls `visit` with the number of each quad that is the caller's. They are adjacent, and follow the ranks.
  template <class Group, class Visit>
  WARPWISE_DEVICE static void for_own_quads(const Group& group, Visit visit) {
    const int each = (quad_count + group.size() - 1) / group.size();
    const int first = group.rank() * each;
    for (int i = 0; i < each; ++i)
      if (quad_count % group.size() == 0 || first + i < quad_count) visit(first + i);
  }

  template <class Group>
  WARPWISE_DEVICE void clear(const Group& group) {
    for_own_quads(group, [&](int i) { quads[i] = {}; });
  }
};

template <class Weight>
WARPWISE_DEVICE Weight sum_of(const vec<Weight, 4>& quad) {
  return (quad[0] + quad[1]) + (quad[2] + quad[3]);
}

}  // namespace warpwise::detail
