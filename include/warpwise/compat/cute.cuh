// The names of CuTe's copy_sm50.hpp. It stands in for that header, never beside it.
// NOLINTBEGIN(readability-identifier-naming)
#pragma once

#include <cstdint>

// The project's files count on getting these with the original.
#if __has_include(<cute/arch/copy.hpp>)
#include <cute/arch/copy.hpp>
#endif

#include <warpwise/collective/shuffle.cuh>

namespace cute {
namespace warpwise_detail {

/// A 2 x 2 transpose between lanes that are Distance apart. The whole warp calls, and the outputs may be the inputs.
template <int Distance>
struct shuffle_transpose {
  using SRegisters = std::uint32_t[2];
  using DRegisters = std::uint32_t[2];

  WARPWISE_HOST_DEVICE static void copy([[maybe_unused]] const std::uint32_t& src0,
                                        [[maybe_unused]] const std::uint32_t& src1,
                                        [[maybe_unused]] std::uint32_t& dst0,
                                        [[maybe_unused]] std::uint32_t& dst1) {
#if WARPWISE_DEVICE_PASS
    // The original takes the lane from threadIdx.x, which is wrong in a narrow 2-D block.
    const bool lower = (::warpwise::lane_id() & Distance) == 0;
    const std::uint32_t low = src0, high = src1;
    const auto exchange = [](std::uint32_t x) {
      return ::warpwise::shuffle_xor(::warpwise::warp{}, x, Distance);
    };
    // As many shuffles as the original has: two are quicker, and one is shorter.
    const std::uint32_t for_lower = exchange(Distance == 4 && lower ? high : low);
    const std::uint32_t for_upper = Distance == 4 ? for_lower : exchange(high);
    dst0 = lower ? low : for_upper;
    dst1 = lower ? for_lower : high;
#else
    // CuTe's templates need a host form, but the host has no lanes.
    __builtin_trap();
#endif
  }
};

}  // namespace warpwise_detail

struct SM50_Shuffle_U32_2x2Trans_XOR1 : warpwise_detail::shuffle_transpose<1> {};
struct SM50_Shuffle_U32_2x2Trans_XOR4 : warpwise_detail::shuffle_transpose<4> {};

}  // namespace cute
// NOLINTEND(readability-identifier-naming)
