// What the launchers that quantise share.
#pragma once

#include <type_traits>

#include <warpwise/rowwise/block_scales.cuh>

namespace warpwise::kernels::detail {

template <class Value>
inline constexpr bool is_fp4 = std::is_same_v<Value, e2m1x2> || std::is_same_v<Value, __nv_fp4x2_e2m1>;

template <class Value, class Scales>
constexpr void require_fp4() {
  static_assert(is_fp4<Value> && (std::is_same_v<Scales, nvfp4_scales> || std::is_same_v<Scales, mx_scales>),
                "warpwise: a launcher for fp4 takes a matrix of e2m1x2, and nvfp4_scales or mx_scales");
}

/// The memory that a kernel reads for its scales, beside that of `memory_of`.
template <class Scales>
matrix<const float> global_scale_of([[maybe_unused]] const Scales& scales) {
  if constexpr (std::is_same_v<Scales, nvfp4_scales>) {
    if (scales.global_scale != nullptr) return {scales.global_scale, 1, 1};
  }
  return {};
}

}  // namespace warpwise::kernels::detail
