// Conversions of two floats at a time. In a pair, the first value is the low half.
#pragma once

#include <warpwise/core/vec.cuh>
#include <warpwise/isa/amdgpu/hardware.cuh>

namespace warpwise::isa {

template <class Narrow>
WARPWISE_DEVICE detail::uint32_t f32_to_pair_of(float first, float second) {
  using wide __attribute__((ext_vector_type(2))) = float;
  using narrow __attribute__((ext_vector_type(2))) = Narrow;
  return detail::bit_cast<detail::uint32_t>(__builtin_convertvector(wide{first, second}, narrow));
}

#if WARPWISE_DETAIL_GFX950

/// v_cvt_pk_f16_f32. It hides its operands for the reason that `f32_to_f16` does.
WARPWISE_DEVICE detail::uint32_t f32_to_f16x2(float first, float second) {
  return f32_to_pair_of<_Float16>(opaque(first), opaque(second));
}

/// v_cvt_pk_bf16_f32
WARPWISE_DEVICE detail::uint32_t f32_to_bf16x2(float first, float second) {
  return f32_to_pair_of<__bf16>(first, second);
}

#else

// Older compilers cannot convert to __bf16, so other targets only declare these, as they do those of absent.cuh.
template <class Float>
WARPWISE_DEVICE detail::uint32_t f32_to_f16x2(Float first, Float second);
template <class Float>
WARPWISE_DEVICE detail::uint32_t f32_to_bf16x2(Float first, Float second);

#endif

// The same fp8 instructions mean the fnuz formats on gfx942, and the OCP formats, which NVIDIA has too, on gfx950.
#if WARPWISE_DETAIL_GFX942 || WARPWISE_DETAIL_GFX950

/// v_cvt_pk_{fp8,bf8}_f32. That instruction does not saturate, so v_med3_f32 clamps each value that is not NaN.
template <int ExponentBits>
WARPWISE_DEVICE detail::uint16_t f32_to_fp8x2(float first, float second) {
  constexpr float largest = ExponentBits == 5 ? 57344 : target::has_fnuz_fp8 ? 240 : 448;
  const auto clamped = [](float x) {
    return __builtin_isnan(x) ? x : __builtin_amdgcn_fmed3f(x, -largest, largest);
  };
  const float a = clamped(first), b = clamped(second);
  return static_cast<detail::uint16_t>(ExponentBits == 4 ? __builtin_amdgcn_cvt_pk_fp8_f32(a, b, 0, false)
                                                         : __builtin_amdgcn_cvt_pk_bf8_f32(a, b, 0, false));
}

/// v_cvt_pk_f32_{fp8,bf8}
template <int ExponentBits>
WARPWISE_DEVICE vec<float, 2> fp8x2_to_f32x2(detail::uint16_t pair) {
  const auto both = ExponentBits == 4 ? __builtin_amdgcn_cvt_pk_f32_fp8(pair, false)
                                      : __builtin_amdgcn_cvt_pk_f32_bf8(pair, false);
  return {both[0], both[1]};
}

#else

template <int ExponentBits>
WARPWISE_DEVICE detail::uint16_t f32_to_fp8x2(float first, float second);
template <int ExponentBits>
WARPWISE_DEVICE vec<float, 2> fp8x2_to_f32x2(detail::uint16_t pair);

#endif

}  // namespace warpwise::isa
