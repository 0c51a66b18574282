// Reductions and scans inside one warp, by the fastest route that the target has.
#pragma once

#include <warpwise/collective/vote.cuh>
#include <warpwise/memory/ordered_key.cuh>

namespace warpwise::detail {

/// Whether `redux` can do it. With several masks in one warp it runs once for each, and shuffles are faster.
template <class Group, class T, class Op>
WARPWISE_HOST_DEVICE constexpr bool uses_redux() {
  if constexpr (!target::has_redux || !is_builtin<Op> ||
                (Group::static_size != warp_size && Group::static_size != dynamic_size)) {
    return false;
  } else {
    return is_integer<T> || (is_float<T> && (Op::is_min || Op::is_max));
  }
}

template <operation Operation, class T>
WARPWISE_DEVICE T redux_integer(lane_mask callers, T value) {
  using word = conditional<is_signed<T>, int, unsigned>;
  if constexpr (sizeof(T) <= 4) {
    return static_cast<T>(isa::reduce<Operation>(callers, static_cast<word>(value)));
  } else if constexpr (Operation == operation::sum) {
    // Parts narrow enough that a warp's sum of each fits in a word.
    const auto part = [&](int shift, uint64_t mask) {
      return uint64_t{isa::reduce<Operation>(callers, static_cast<unsigned>(value >> shift & mask))} << shift;
    };
    return static_cast<T>(part(0, 0xffff) + part(16, 0xffff) + part(32, ~0U));
  } else {
    const auto high = static_cast<word>(value >> 32);
    const word best = isa::reduce<Operation>(callers, high);
    // In a minimum or maximum, only the lanes with the best high half still compete.
    const bool competes = operation_traits<Operation>::is_bitwise || high == best;
    const unsigned low = isa::reduce<Operation>(callers, competes ? static_cast<unsigned>(value)
                                                         : Operation == operation::min ? ~0U
                                                                                       : 0);
    return static_cast<T>(static_cast<uint64_t>(best) << 32 | low);
  }
}

template <class Op, class T>
WARPWISE_DEVICE T redux(lane_mask callers, T value) {
  if constexpr (is_integer<T>) {
    return redux_integer<Op::on_integers>(callers, value);
  } else if constexpr (is_same<T, float> && target::has_float_redux) {
    return isa::reduce_floats<Op::code>(callers, value);
  } else if constexpr (float_layout<T>::is_pair) {
    const auto halves = bit_cast<vec<decltype(value.x), 2>>(value);
    return bit_cast<T>(
        vec<decltype(value.x), 2>{redux<Op>(callers, halves[0]), redux<Op>(callers, halves[1])});
  } else {
    return from_ordered_key<T>(redux_integer<Op::on_integers>(callers, key_for<Op>(value)));
  }
}

/// Of two NaNs, NVIDIA's GPUs keep one by its position only in f64. AMD's do so in every float type.
template <class T>
inline constexpr bool keeps_nan_by_position = WARPWISE_DETAIL_AMD ? is_float<T> : is_same<T, double>;

/// Whether swapping the operands leaves every bit as it is.
template <class T, class Op>
inline constexpr bool commutes = is_known_operation<T, Op> && !keeps_nan_by_position<T> && !is_tuple<T>;
template <class T, int N, class Op>
inline constexpr bool commutes<vec<T, N>, Op> = commutes<T, Op>;

/// Combines with the value of another rank, the lower rank's on the left, so that both get the same bits.
template <class T, class Op>
WARPWISE_DEVICE T combine_in_order(const Op& op, const T& own, const T& other, bool other_is_lower) {
  if constexpr (commutes<T, Op>) {
    return combine(op, own, other);
  } else {
    return combine(op, choose(other_is_lower, other, own), choose(other_is_lower, own, other));
  }
}

/// Combines the ranks that differ in the bits from First up.
template <int First = 1, class Group, class T, class Op>
WARPWISE_DEVICE T butterfly(const Group& group, T value, const Op& op) {
  if constexpr (First >= Group::static_size) {
    return value;
  } else {
    return butterfly<2 * First>(
        group, combine_in_order(op, value, shuffle_xor(group, value, First), (group.rank() & First) != 0),
        op);
  }
}

template <class Group, class T, class Op>
WARPWISE_DEVICE T scan_lanes(const Group& group, T value, const Op& op) {
  if constexpr (Group::static_size == dynamic_size) {
    // Each lane also follows a link to the lane twice as far below, which saves searching the mask.
    int below = last_lane(group.mask() & isa::lanes_below());
    WARPWISE_NO_UNROLL
    for (int distance = 1; distance < group.size(); distance *= 2) {
      const int source = below >= 0 ? below : lane_id();
      const T earlier = from_lane(group.mask(), value, source);
      if (below >= 0) value = combine(op, earlier, value);
      below = from_lane(group.mask(), below, source);
    }
  } else if constexpr (Group::static_size > 1) {
    WARPWISE_UNROLL
    for (int distance = 1; distance < Group::static_size; distance *= 2) {
      const T earlier = shuffle_up(group, value, distance);
      if constexpr (is_known_operation<T, Op> && sizeof(T) <= 8) {
        if (group.rank() >= distance) value = combine(op, earlier, value);
      } else {
        value = choose(group.rank() >= distance, combine(op, earlier, value), value);
      }
    }
  }
  return value;
}

template <class Group, class T>
WARPWISE_DEVICE T from_last_rank(const Group& group, const T& value) {
  if constexpr (Group::static_size == dynamic_size) {
    return from_lane(group.mask(), value, last_lane(group.mask()));
  } else if constexpr (Group::static_size == 1) {
    return value;
  } else {
    return shuffle(group, value, Group::static_size - 1);
  }
}

/// An operation may bring a route of its own.
template <class Op, class = void>
inline constexpr bool has_own_route = false;
template <class Op>
inline constexpr bool has_own_route<Op, typename Op::own_route> = true;

template <class Group, class T, class Op>
WARPWISE_DEVICE T reduce_by_shuffles(const Group& group, const T& value, const Op& op) {
  if constexpr (Group::static_size == dynamic_size) {
    return from_last_rank(group, scan_lanes(group, value, op));
  } else {
    return butterfly(group, value, op);
  }
}

template <class Group, class T, class Op>
WARPWISE_DEVICE T reduce_lanes(const Group& group, T value, const Op& op);

struct lane_reducer {
  template <class Group, class T, class Op>
  WARPWISE_DEVICE T operator()(const Group& group, const T& value, const Op& op) const {
    return reduce_lanes(group, value, op);
  }
};

template <class Group, class T, class Op>
WARPWISE_DEVICE T reduce_lanes(const Group& group, T value, const Op& op) {
  if constexpr (is_tuple<T> && (is_tuple<Op> || is_builtin<Op>)) {
    return per_member<T>(lane_reducer{}, group, value, op);
  } else if constexpr (has_own_route<Op>) {
    return op.reduce(group, value);
  } else if constexpr (uses_redux<Group, T, Op>()) {
    return redux<Op>(group.callers(), value);
  } else {
    if constexpr (is_vec<T>) {
      if constexpr (uses_redux<Group, typename T::value_type, Op>()) {
        WARPWISE_UNROLL
        for (int i = 0; i < T::size(); ++i) value[i] = redux<Op>(group.callers(), value[i]);
        return value;
      }
    }
    return reduce_by_shuffles(group, value, op);
  }
}

}  // namespace warpwise::detail
