#pragma once

#include <warpwise/collective/reduce.cuh>

namespace warpwise {
namespace detail {

/// At each step a lane gives half of its values away, and combines the half that it gets.
template <int Bit = 1, class Group, class T, int N, class Op>
WARPWISE_DEVICE T scatter_lanes(const Group& group, const vec<T, N>& values, const Op& op) {
  if constexpr (N == 1) {
    return butterfly<Bit>(group, values[0], op);
  } else {
    const bool upper = (group.rank() & Bit) != 0;
    uninitialized<vec<T, N / 2>> kept;
    WARPWISE_UNROLL
    for (int i = 0; i < N / 2; ++i) {
      const T even = values[2 * i], odd = values[2 * i + 1];
      kept.value[i] = combine_in_order(op, choose(upper, odd, even),
                                       shuffle_xor(group, choose(upper, even, odd), Bit), upper);
    }
    return scatter_lanes<2 * Bit>(group, kept.value, op);
  }
}

template <class Op>
struct elementwise {
  Op op;

  template <class T, int N>
  WARPWISE_DEVICE vec<T, N> operator()(vec<T, N> a, const vec<T, N>& b) const {
    WARPWISE_UNROLL
    for (int i = 0; i < N; ++i) a[i] = combine(op, a[i], b[i]);
    return a;
  }
};

}  // namespace detail

/// N reductions at once: the thread of rank r gets that of `values[r % N]`. N is a power of two, at most the warp size
/// and the size of a `lanes` group. Eight values over a warp take 9 shuffles, where `reduce` takes 40. Scratch is for
/// `vec<T, N>`.
template <class Group, class T, int N, class Op, class... Scratch,
          detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE T reduce_scatter(const Group& group, const vec<T, N>& values, Op op, Scratch&... storage) {
  static_assert(
      detail::is_power_of_two(N) && N <= warp_size &&
          (!detail::is_within_warp<Group> || Group::static_size == dynamic_size || N <= Group::static_size),
      "warpwise: reduce_scatter takes a power of two of values, at most the lanes of the group");
  if constexpr (detail::is_within_warp<Group> && Group::static_size != dynamic_size) {
    return detail::scatter_lanes(group, values, op);
  } else if constexpr (Group::has_whole_warps) {
    const auto round = detail::begin_round<vec<T, N>>(group, storage...);
    const T own = detail::scatter_lanes(warp{}, values, op);
    if (lane_id() < N) detail::put(&round.slots()[group.rank() / warp_size][lane_id()], own);
    sync(group);
    const T total = detail::fold_in_turn(
        group.size() / warp_size, [&](int i) { return detail::get<T>(&round.slots()[i][lane_id() % N]); },
        op);
    round.finish();
    return total;
  } else {
    const vec<T, N> totals = warpwise::reduce(group, values, detail::elementwise<Op>{op}, storage...);
    T own = totals[0];
    WARPWISE_UNROLL
    for (int i = 1; i < N; ++i) own = group.rank() % N == i ? totals[i] : own;
    return own;
  }
}

}  // namespace warpwise
