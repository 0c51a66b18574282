// Groups inside one warp.
#pragma once

#include <warpwise/core/assert.cuh>
#include <warpwise/core/bits.cuh>
#include <warpwise/group/group.cuh>
#include <warpwise/isa.cuh>

namespace warpwise {

/// The caller's place in its warp, from the hardware: right in blocks of any shape.
WARPWISE_DEVICE int lane_id() { return isa::lane_id(); }

/// The caller's warp in its block. Any thread may call it. It costs a shuffle, which tells the compiler that
/// branches on the result do not split a warp.
WARPWISE_DEVICE int warp_id() { return isa::assume_uniform(isa::thread_in_block() / warp_size); }

namespace detail {

inline constexpr lane_mask all_lanes = ~lane_mask{0};

struct whole_warp_tag {};

WARPWISE_HOST_DEVICE constexpr lane_mask strided_lanes(int count, int stride) {
  lane_mask mask = 0;
  for (int i = 0; i < count && i * stride < warp_size; ++i) mask |= lane_mask{1} << (i * stride);
  return mask;
}

WARPWISE_DEVICE void assert_lanes_exist([[maybe_unused]] lane_mask mask) {
#if WARPWISE_DETAIL_DEBUG
  const int lanes_in_warp = isa::threads_in_block() - (isa::thread_in_block() - lane_id());
  WARPWISE_DETAIL_ASSERT(lanes_in_warp >= warp_size || mask >> lanes_in_warp == 0,
                         "the group has lanes %08llx, but the block's last warp has only %d", uint64_t{mask},
                         lanes_in_warp);
#endif
}

}  // namespace detail

/// A promise that every lane of the warp makes the same call, each for its own `lanes` group.
WARPWISE_TAG detail::whole_warp_tag whole_warp{};

/// The caller's Size lanes that are Stride apart: `lanes<8>` is 0-7, 8-15 and so on, and `lanes<4, 8>` is
/// 0, 8, 16, 24 and so on. The warp's other lanes may be elsewhere, or have exited.
template <int Size, int Stride = 1>
class lanes : public detail::group_base<Size> {
  static_assert(
      detail::is_power_of_two(Size) && detail::is_power_of_two(Stride),
      "warpwise: the size and stride of lanes<> must be powers of two; for others use masked_lanes");
  static_assert(Size * Stride <= warp_size,
                "warpwise: lanes<Size, Stride> must fit in a warp: Size * Stride <= warp_size");

 public:
  /// From one of its lanes to the next.
  static constexpr int stride = Stride;

  constexpr lanes() = default;
  /// With `whole_warp`: a promise that every lane of the warp makes each call, so that no mask is computed.
  WARPWISE_HOST_DEVICE constexpr explicit lanes(detail::whole_warp_tag) : whole_warp_(true) {}

  /// The caller's place, from 0.
  WARPWISE_DEVICE int rank() const {
    detail::assert_lanes_exist(mask());
    return lane_id() / Stride % Size;
  }
  /// In lanes.
  WARPWISE_HOST_DEVICE static constexpr int size() { return Size; }

  /// The group's lanes.
  WARPWISE_DEVICE lane_mask mask() const {
    constexpr lane_mask first_group = detail::strided_lanes(Size, Stride);
    return first_group << (lane_id() & ~((Size - 1) * Stride) & (warp_size - 1));
  }

  /// The lanes that make each call together.
  WARPWISE_DEVICE lane_mask callers() const {
    detail::assert_lanes_exist(mask());
    return whole_warp_ || Size == warp_size ? detail::all_lanes : mask();
  }

  /// Waits for its lanes, and makes their earlier writes visible to each other.
  WARPWISE_DEVICE void sync() const { isa::sync_lanes(callers()); }

 private:
  bool whole_warp_ = false;
};

/// Any lanes of one warp, ranked from the lowest. The caller is one of them.
class masked_lanes : public detail::group_base<dynamic_size> {
 public:
  /// All its lanes give the same mask.
  WARPWISE_HOST_DEVICE constexpr explicit masked_lanes(lane_mask mask) : mask_(mask) {}

  /// The caller's place, from 0.
  WARPWISE_DEVICE int rank() const { return isa::count_lanes(mask() & isa::lanes_below()); }
  /// In lanes.
  WARPWISE_DEVICE int size() const { return isa::count_lanes(mask_); }

  /// The group's lanes.
  WARPWISE_DEVICE lane_mask mask() const {
    WARPWISE_DETAIL_ASSERT((mask_ >> lane_id() & 1) != 0, "lane %d is not in its masked_lanes{%08llx}",
                           lane_id(), detail::uint64_t{mask_});
    detail::assert_lanes_exist(mask_);
    return mask_;
  }

  /// The lanes that make each call together, which are the same.
  WARPWISE_DEVICE lane_mask callers() const { return mask(); }
  /// Waits for its lanes, and makes their earlier writes visible to each other.
  WARPWISE_DEVICE void sync() const { isa::sync_lanes(mask()); }

 private:
  lane_mask mask_;
};

/// The caller's warp, which has all `warp_size` lanes.
struct warp : detail::group_base<warp_size> {
  /// From one of its lanes to the next.
  static constexpr int stride = 1;

  /// The caller's lane.
  WARPWISE_DEVICE static int rank() {
    detail::assert_lanes_exist(mask());
    return lane_id();
  }
  /// In lanes.
  WARPWISE_HOST_DEVICE static constexpr int size() { return warp_size; }
  /// Every lane.
  WARPWISE_HOST_DEVICE static constexpr lane_mask mask() { return detail::all_lanes; }
  /// The lanes that make each call together, which are all.
  WARPWISE_DEVICE static lane_mask callers() {
    detail::assert_lanes_exist(mask());
    return mask();
  }

  /// Waits for its lanes, and makes their earlier writes visible to each other.
  WARPWISE_DEVICE static void sync() { isa::sync_lanes(callers()); }
};

}  // namespace warpwise
