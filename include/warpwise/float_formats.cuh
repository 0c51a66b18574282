// Adds f16, bf16 and fp8 to `convert`, `accumulate` and arithmetic, and fp4 and its scales to `convert`. Apart from warpwise.cuh, because the toolkit's
// headers for these types take longer to compile than the whole library.
#pragma once

#include <warpwise/arithmetic.cuh>
#include <warpwise/memory/microscaling.cuh>

// On AMD the user includes HIP's headers for the types, which differ between its releases.
#if WARPWISE_DETAIL_AMD
// NOLINTBEGIN(bugprone-reserved-identifier)
struct __hip_fp8_e4m3;
struct __hip_fp8_e5m2;
struct __hip_fp8_e4m3_fnuz;
struct __hip_fp8_e5m2_fnuz;
// NOLINTEND(bugprone-reserved-identifier)
#else
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#endif

namespace warpwise::detail {

template <>
struct codec_of<__half> : type_is<f16_codec> {};
#if WARPWISE_DETAIL_AMD
template <>
struct codec_of<hip_bfloat16> : type_is<bf16_codec> {};
template <>
struct codec_of<__hip_bfloat16> : type_is<bf16_codec> {};
template <>
struct codec_of<__hip_fp8_e4m3> : type_is<fp8_codec<4> > {};
template <>
struct codec_of<__hip_fp8_e5m2> : type_is<fp8_codec<5> > {};
template <>
struct codec_of<__hip_fp8_e4m3_fnuz> : type_is<fp8_codec<4, true> > {};
template <>
struct codec_of<__hip_fp8_e5m2_fnuz> : type_is<fp8_codec<5, true> > {};
#else
template <>
struct codec_of<__nv_bfloat16> : type_is<bf16_codec> {};
template <>
struct codec_of<__nv_fp8_e4m3> : type_is<fp8_codec<4> > {};
template <>
struct codec_of<__nv_fp8_e5m2> : type_is<fp8_codec<5> > {};
#endif

}  // namespace warpwise::detail
