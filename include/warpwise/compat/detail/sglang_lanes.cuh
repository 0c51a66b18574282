// The reductions and scans behind both of SGLang's interfaces. They combine values in the original's order, so that a sum keeps its bits.
#pragma once

#include <cstdint>

#include <warpwise/collective.cuh>
#include <warpwise/memory.cuh>

namespace warpwise::detail::sglang {

using mask = conditional<warp_size == 64, std::uint64_t, std::uint32_t>;
inline constexpr mask full_mask = ~mask{0};

/// SGLang's kernels count 32 threads to a warp on every device.
inline constexpr int width = 32;
using logical_warp = lanes<width>;

/// From the hardware, since threadIdx.x is not the lane in a narrow 2-D block.
template <std::uint32_t Lanes>
WARPWISE_DEVICE std::uint32_t lane_in() {
  const auto lane = static_cast<std::uint32_t>(lane_id());
  return lanes<Lanes>::size() == warp_size ? lane : lane % Lanes;
}

/// It takes float2 and float4 as vecs.
template <class T>
using operand = conditional<is_one_of<T, float2, float4>, vec<float, (sizeof(T) + 3) / 4>, T>;

/// Choice is the SUM, MAX or MIN of an enum of the caller's.
template <auto Choice>
WARPWISE_DEVICE auto operation_for() {
  using choices = decltype(Choice);
  static_assert(Choice == choices::SUM || Choice == choices::MAX || Choice == choices::MIN,
                "warpwise: reduce takes SUM, MAX or MIN");
  return builtin<Choice == choices::SUM   ? operation::sum
                 : Choice == choices::MAX ? operation::max
                                          : operation::min>{};
}

template <bool FarthestFirst, class Group, class T, class Op>
WARPWISE_DEVICE T combine_lanes(const Group& group, T value, Op op) {
  WARPWISE_UNROLL
  for (int i = 1; i < Group::static_size; i *= 2)
    value = op(value, shuffle_xor(group, value, FarthestFirst ? Group::static_size / 2 / i : i));
  return value;
}

template <class Group, bool FarthestFirst, class T, class Op>
WARPWISE_DEVICE T reduce_operand(T value, mask callers, Op op) {
  constexpr bool is_one_redux = target::has_redux && Group::static_size == warp_size && sizeof(T) <= 4 &&
                                (is_integer<T> || (is_same<T, float> && (Op::is_min || Op::is_max)));
  if constexpr (is_one_redux) {
    return warpwise::reduce(masked_lanes{callers}, value, op);
  } else {
    if (callers == full_mask) return combine_lanes<FarthestFirst>(Group{whole_warp}, value, op);
    const lane_mask present = Group{}.mask() & callers;
    return present == Group{}.mask() ? combine_lanes<FarthestFirst>(Group{}, value, op)
                                     : warpwise::reduce(masked_lanes{present}, value, op);
  }
}

/// Among the lanes whose numbers differ only in the bits from the smaller of Start and Finish to below the larger. The lanes of
/// the mask call, and only they count.
template <std::uint32_t Start, std::uint32_t Finish, class T, class Op>
WARPWISE_DEVICE T reduce_between(T value, mask callers, Op op) {
  constexpr bool are_widths =
      is_power_of_two(Start) && is_power_of_two(Finish) && max(Start, Finish) <= warp_size;
  static_assert(are_widths,
                "warpwise: SGLang's widths are powers of two up to a warp; from 0.5.21, reduce<N, false> is "
                "reduce<N, 32>");
  constexpr int low = are_widths ? min(Start, Finish) : 1, high = are_widths ? max(Start, Finish) : 1;
  return bit_cast<T>(
      reduce_operand<lanes<high / low, low>, (Start > Finish)>(bit_cast<operand<T>>(value), callers, op));
}

/// A scan of segments of Width lanes. It goes forward if Start is below Finish, and takes every Start-th lane up to Finish lanes
/// back. Otherwise it goes backward, and takes every Finish-th lane of the segment's first Start.
template <std::uint32_t Width, std::uint32_t Start, std::uint32_t Finish>
struct segment_scan {
  static_assert(is_power_of_two(Start) && is_power_of_two(Finish) && max(Start, Finish) <= Width,
                "warpwise: a scan's start and finish are powers of two, up to its width");

  /// `rank` is the caller's place in its segment.
  template <class T, class Op>
  WARPWISE_DEVICE static T of(T value, std::uint32_t rank, mask callers, Op op) {
    using segment = lanes<Width>;
    const auto own = bit_cast<operand<T>>(value);
    if constexpr (Width < width) rank %= Width;
    if (callers == full_mask) return bit_cast<T>(by_doubling(segment{whole_warp}, own, rank, op));
    const lane_mask present = segment{}.mask() & callers;
    return bit_cast<T>(present == segment{}.mask() ? by_doubling(segment{}, own, rank, op)
                                                   : one_by_one(present, own, rank, op));
  }

 private:
  static constexpr bool is_forward = Start < Finish;
  static constexpr std::uint32_t step = min(Start, Finish), reach = max(Start, Finish);

  WARPWISE_DEVICE static bool has_lane_at(std::uint32_t distance, std::uint32_t rank) {
    return is_forward ? rank >= distance : rank < reach - distance;
  }

  template <class Group, class T, class Op>
  WARPWISE_DEVICE static T by_doubling(const Group& group, T value, std::uint32_t rank, Op op) {
    WARPWISE_UNROLL
    for (int distance = step; distance < static_cast<int>(reach); distance *= 2) {
      const T other = is_forward ? shuffle_up(group, value, distance) : shuffle_down(group, value, distance);
      if (has_lane_at(distance, rank)) value = op(value, other);
    }
    return value;
  }

  /// Doubling would pass sums on through lanes that are absent.
  template <class T, class Op>
  WARPWISE_DEVICE static T one_by_one(lane_mask present, T value, std::uint32_t rank, Op op) {
    T total = value;
    WARPWISE_NO_UNROLL
    for (int distance = step; distance < static_cast<int>(reach); distance += step) {
      const int lane = lane_id() + (is_forward ? -distance : distance);
      const bool counts = has_lane_at(distance, rank) && (present >> (lane & (warp_size - 1)) & 1) != 0;
      const T other = from_lane(present, value, counts ? lane : lane_id());
      if (counts) total = op(total, other);
    }
    return total;
  }
};

}  // namespace warpwise::detail::sglang
