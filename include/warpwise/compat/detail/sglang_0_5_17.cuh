// SGLang's warp.cuh from 0.5.17 to 0.5.20.
// NOLINTBEGIN(readability-identifier-naming)
#pragma once

#include <warpwise/compat/detail/sglang_lanes.cuh>

namespace device::warp {

namespace warpwise_detail = ::warpwise::detail::sglang;

using mask_t = warpwise_detail::mask;
inline constexpr mask_t kFullMask = warpwise_detail::full_mask;

/// Within each run of kNumThreads lanes if kInner, else across the lanes at one offset of each run. The lanes of the mask call, and
/// only they count.
template <std::uint32_t kNumThreads = warpwise_detail::width, bool kInner = true, class T>
WARPWISE_DEVICE T reduce_sum(T value, mask_t mask = kFullMask) {
  return warpwise_detail::reduce_between<kNumThreads, kInner ? 1 : warpwise_detail::width>(
      value, mask, ::warpwise::op::sum);
}

template <std::uint32_t kNumThreads = warpwise_detail::width, bool kInner = true, class T>
WARPWISE_DEVICE T reduce_max(T value, mask_t mask = kFullMask) {
  return warpwise_detail::reduce_between<kNumThreads, kInner ? 1 : warpwise_detail::width>(
      value, mask, ::warpwise::op::max);
}

template <std::uint32_t kNumThreads = warpwise_detail::width, bool kInner = true, class T>
WARPWISE_DEVICE T reduce_min(T value, mask_t mask = kFullMask) {
  return warpwise_detail::reduce_between<kNumThreads, kInner ? 1 : warpwise_detail::width>(
      value, mask, ::warpwise::op::min);
}

/// Op is the SUM, MAX or MIN of an enum of the caller's.
template <auto Op, std::uint32_t kNumThreads = warpwise_detail::width, bool kInner = true, class T>
WARPWISE_DEVICE T reduce(T value, mask_t mask = kFullMask) {
  return warpwise_detail::reduce_between<kNumThreads, kInner ? 1 : warpwise_detail::width>(
      value, mask, warpwise_detail::operation_for<Op>());
}

/// The pointers are aligned to 16 if kBytes is a multiple of 512, to 8 if of 256, and otherwise to 4.
template <std::int64_t kBytes>
WARPWISE_DEVICE void copy_bytes(const void* src, void* dst) {
  static_assert(kBytes >= 0 && kBytes % 4 == 0, "warpwise: copy_bytes takes a multiple of 4 bytes");
  constexpr int alignment = kBytes % 512 == 0 ? 16 : kBytes % 256 == 0 ? 8 : 4;
  using piece = ::warpwise::vec<std::uint32_t, alignment / 4>;
  constexpr unsigned count = kBytes / alignment, width = warpwise_detail::width;
  // Not `copy`, whose batches would take more registers than the original does.
  const unsigned lane = warpwise_detail::lane_in<width>();
  WARPWISE_UNROLL
  for (unsigned first = 0; first < count; first += width) {
    if (first + width <= count || first + lane < count)
      ::warpwise::store(static_cast<piece*>(dst) + first + lane,
                        ::warpwise::load(static_cast<const piece*>(src) + first + lane));
  }
}

WARPWISE_DEVICE std::uint32_t inclusive_sum(std::uint32_t lane, std::uint32_t value) {
  constexpr int width = warpwise_detail::width;
  return warpwise_detail::segment_scan<width, 1, width>::of(value, lane, kFullMask, ::warpwise::op::sum);
}

WARPWISE_DEVICE bool elect_one_lane() { return ::warpwise::elect(warpwise_detail::logical_warp{}); }

}  // namespace device::warp
// NOLINTEND(readability-identifier-naming)
