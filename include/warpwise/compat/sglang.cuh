// The names of SGLang's warp.cuh. It stands in for that header, never beside it.
// NOLINTBEGIN(readability-identifier-naming)
#pragma once

#include <cstdint>

// The project's files count on getting these with the original.
#if __has_include(<sgl_kernel/tile.cuh>)
#include <sgl_kernel/math.cuh>
#include <sgl_kernel/tile.cuh>
#include <sgl_kernel/utils.cuh>
#include <sgl_kernel/vec.cuh>
#endif

#include <warpwise/collective.cuh>
#include <warpwise/compat/lane_from_index.cuh>
#include <warpwise/memory.cuh>

namespace device::warp {

using mask_t = ::warpwise::detail::conditional<::warpwise::warp_size == 64, std::uint64_t, std::uint32_t>;
inline constexpr mask_t kFullMask = ~mask_t{0};

namespace warpwise_detail {

namespace ww = ::warpwise;

/// SGLang's kernels count 32 threads to a warp on every device.
inline constexpr int width = 32;
using logical_warp = ww::lanes<width>;

/// It takes float2 and float4 as vecs.
template <class T>
using operand =
    ww::detail::conditional<ww::detail::is_one_of<T, float2, float4>, ww::vec<float, (sizeof(T) + 3) / 4>, T>;

/// In the original's order, so that a sum keeps its bits.
template <bool Inner, class Group, class T, class Op>
WARPWISE_DEVICE T combine_lanes(const Group& group, T value, Op op) {
  WARPWISE_UNROLL
  for (int i = 1; i < Group::static_size; i *= 2)
    value = op(value, ww::shuffle_xor(group, value, Inner ? Group::static_size / 2 / i : i));
  return value;
}

template <std::uint32_t Threads, bool Inner, class T, class Op>
WARPWISE_DEVICE T reduce_lanes_of(T value, mask_t mask, Op op) {
  using group = ww::lanes<Inner ? Threads : width / Threads, Inner ? 1 : Threads>;
  constexpr bool is_one_redux =
      ww::target::has_redux && group::static_size == ww::warp_size && sizeof(T) <= 4 &&
      (ww::detail::is_integer<T> || (ww::detail::is_same<T, float> && (Op::is_min || Op::is_max)));
  if constexpr (is_one_redux) {
    return ww::reduce(ww::masked_lanes{mask}, value, op);
  } else {
    if (mask == kFullMask) return combine_lanes<Inner>(group{ww::whole_warp}, value, op);
    const ww::lane_mask present = group{}.mask() & mask;
    return present == group{}.mask() ? combine_lanes<Inner>(group{}, value, op)
                                     : ww::reduce(ww::masked_lanes{present}, value, op);
  }
}

template <std::uint32_t Threads, bool Inner, class T, class Op>
WARPWISE_DEVICE T reduce_as_operand(T value, mask_t mask, Op op) {
  return ww::detail::bit_cast<T>(
      reduce_lanes_of<Threads, Inner>(ww::detail::bit_cast<operand<T>>(value), mask, op));
}

}  // namespace warpwise_detail

/// Within each run of kNumThreads lanes if kInner, else across the lanes at one offset of each run. The lanes of the mask call, and
/// only they count.
template <std::uint32_t kNumThreads = warpwise_detail::width, bool kInner = true, class T>
WARPWISE_DEVICE T reduce_sum(T value, mask_t mask = kFullMask) {
  return warpwise_detail::reduce_as_operand<kNumThreads, kInner>(value, mask, ::warpwise::op::sum);
}

template <std::uint32_t kNumThreads = warpwise_detail::width, bool kInner = true, class T>
WARPWISE_DEVICE T reduce_max(T value, mask_t mask = kFullMask) {
  return warpwise_detail::reduce_as_operand<kNumThreads, kInner>(value, mask, ::warpwise::op::max);
}

template <std::uint32_t kNumThreads = warpwise_detail::width, bool kInner = true, class T>
WARPWISE_DEVICE T reduce_min(T value, mask_t mask = kFullMask) {
  return warpwise_detail::reduce_as_operand<kNumThreads, kInner>(value, mask, ::warpwise::op::min);
}

/// Op is the SUM, MAX or MIN of an enum of the caller's.
template <auto Op, std::uint32_t kNumThreads = warpwise_detail::width, bool kInner = true, class T>
WARPWISE_DEVICE T reduce(T value, mask_t mask = kFullMask) {
  using choices = decltype(Op);
  static_assert(Op == choices::SUM || Op == choices::MAX || Op == choices::MIN,
                "warpwise: reduce takes SUM, MAX or MIN");
  if constexpr (Op == choices::SUM) {
    return reduce_sum<kNumThreads, kInner>(value, mask);
  } else if constexpr (Op == choices::MAX) {
    return reduce_max<kNumThreads, kInner>(value, mask);
  } else {
    return reduce_min<kNumThreads, kInner>(value, mask);
  }
}

/// The pointers are aligned to 16 if kBytes is a multiple of 512, to 8 if of 256, and otherwise to 4.
template <std::int64_t kBytes>
WARPWISE_DEVICE void copy_bytes(const void* src, void* dst) {
  static_assert(kBytes >= 0 && kBytes % 4 == 0, "warpwise: copy_bytes takes a multiple of 4 bytes");
  constexpr int alignment = kBytes % 512 == 0 ? 16 : kBytes % 256 == 0 ? 8 : 4;
  using piece = ::warpwise::vec<std::uint32_t, alignment / 4>;
  constexpr unsigned count = kBytes / alignment, width = warpwise_detail::width;
  // Not `copy`, whose batches would take more registers than the original does.
  const unsigned lane = ::warpwise::detail::lane_from_index<width>();
  WARPWISE_UNROLL
  for (unsigned first = 0; first < count; first += width) {
    if (first + width <= count || first + lane < count)
      ::warpwise::store(static_cast<piece*>(dst) + first + lane,
                        ::warpwise::load(static_cast<const piece*>(src) + first + lane));
  }
}

WARPWISE_DEVICE std::uint32_t inclusive_sum(std::uint32_t lane, std::uint32_t value) {
  WARPWISE_UNROLL
  for (unsigned distance = 1; distance < warpwise_detail::width; distance *= 2) {
    const std::uint32_t earlier =
        ::warpwise::shuffle_up(warpwise_detail::logical_warp{}, value, static_cast<int>(distance));
    if (lane >= distance) value += earlier;
  }
  return value;
}

WARPWISE_DEVICE bool elect_one_lane() { return ::warpwise::elect(warpwise_detail::logical_warp{}); }

}  // namespace device::warp
// NOLINTEND(readability-identifier-naming)
