// The names of CuTe's copy_sm50.hpp. It stands in for that header, never beside it.
// NOLINTBEGIN(readability-identifier-naming)
#pragma once

#include <cstdint>

#include <warpwise/collective/transpose.cuh>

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
    const auto result = ::warpwise::transpose(::warpwise::lanes<2, Distance>{::warpwise::whole_warp},
                                              ::warpwise::vec<std::uint32_t, 2>{src0, src1});
    dst0 = result[0];
    dst1 = result[1];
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
