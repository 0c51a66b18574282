// Conversions and sums of narrow floats, on their bits. In a pair, the first value is the low half.
// All but those to ue8m0 round to nearest even, and none flushes subnormals, whatever the compiler's flags.
#pragma once

#include <warpwise/core/ordering.cuh>

namespace warpwise::isa {

/// cvt.f32.f16
WARPWISE_DEVICE float f16_to_f32(detail::uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

/// cvt.rn.f16.f32
WARPWISE_DEVICE detail::uint16_t f32_to_f16(float value) {
  detail::uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

/// cvt.rn.f16x2.f32 (sm_80)
WARPWISE_DEVICE detail::uint32_t f32_to_f16x2(float first, float second) {
  detail::uint32_t bits;
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(first), "f"(second));
  return bits;
}

/// cvt.rn.bf16x2.f32 (sm_80)
WARPWISE_DEVICE detail::uint32_t f32_to_bf16x2(float first, float second) {
  detail::uint32_t bits;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(first), "f"(second));
  return bits;
}

/// cvt.rn.satfinite.{e4m3x2,e5m2x2}.f32 (sm_89)
template <int ExponentBits>
WARPWISE_DEVICE detail::uint16_t f32_to_fp8x2(float first, float second) {
  detail::uint16_t bits;
  asm("cvt.rn.satfinite.e%3m%4x2.f32 %0, %2, %1;"
      : "=h"(bits)
      : "f"(first), "f"(second), "n"(ExponentBits), "n"(7 - ExponentBits));
  return bits;
}

/// cvt.rn.satfinite.{e4m3x2,e5m2x2}.f16x2 (sm_89)
template <int ExponentBits>
WARPWISE_DEVICE detail::uint16_t f16x2_to_fp8x2(detail::uint32_t pair) {
  detail::uint16_t bits;
  asm("cvt.rn.satfinite.e%2m%3x2.f16x2 %0, %1;"
      : "=h"(bits)
      : "r"(pair), "n"(ExponentBits), "n"(7 - ExponentBits));
  return bits;
}

/// cvt.rn.f16x2.{e4m3x2,e5m2x2} (sm_89)
template <int ExponentBits>
WARPWISE_DEVICE detail::uint32_t fp8x2_to_f16x2(detail::uint16_t pair) {
  detail::uint32_t bits;
  asm("cvt.rn.f16x2.e%2m%3x2 %0, %1;" : "=r"(bits) : "h"(pair), "n"(ExponentBits), "n"(7 - ExponentBits));
  return bits;
}

/// cvt.rn.satfinite.e2m1x2.f32 (sm_100a, like the next five). No constraint names a register of one byte.
WARPWISE_DEVICE detail::uint8_t f32_to_e2m1x2(float first, float second) {
  detail::uint16_t bits;
  asm("{ .reg .b8 pair; cvt.rn.satfinite.e2m1x2.f32 pair, %2, %1; cvt.u16.u8 %0, pair; }"
      : "=h"(bits)
      : "f"(first), "f"(second));
  return static_cast<detail::uint8_t>(bits);
}

/// Four of those. Only when they are joined by one mov does ptxas let each merge its byte into the word.
WARPWISE_DEVICE detail::uint32_t f32_to_e2m1x8(const float* v) {
  detail::uint32_t bits;
  asm("{ .reg .b8 a, b, c, d;\n"
      "cvt.rn.satfinite.e2m1x2.f32 a, %2, %1; cvt.rn.satfinite.e2m1x2.f32 b, %4, %3;\n"
      "cvt.rn.satfinite.e2m1x2.f32 c, %6, %5; cvt.rn.satfinite.e2m1x2.f32 d, %8, %7;\n"
      "mov.b32 %0, {a, b, c, d}; }"
      : "=r"(bits)
      : "f"(v[0]), "f"(v[1]), "f"(v[2]), "f"(v[3]), "f"(v[4]), "f"(v[5]), "f"(v[6]), "f"(v[7]));
  return bits;
}

/// cvt.rn.f16x2.e2m1x2
WARPWISE_DEVICE detail::uint32_t e2m1x2_to_f16x2(detail::uint8_t pair) {
  detail::uint32_t bits;
  asm("{ .reg .b8 pair; cvt.u8.u16 pair, %1; cvt.rn.f16x2.e2m1x2 %0, pair; }"
      : "=r"(bits)
      : "h"(static_cast<detail::uint16_t>(pair)));
  return bits;
}

/// Four of those, each of which picks its own byte of the word.
WARPWISE_DEVICE void e2m1x8_to_f16x2(detail::uint32_t word, detail::uint32_t* pairs) {
  asm("{ .reg .b8 a, b, c, d; mov.b32 {a, b, c, d}, %4;\n"
      "cvt.rn.f16x2.e2m1x2 %0, a; cvt.rn.f16x2.e2m1x2 %1, b;\n"
      "cvt.rn.f16x2.e2m1x2 %2, c; cvt.rn.f16x2.e2m1x2 %3, d; }"
      : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
      : "r"(word));
}

/// cvt.{rp,rz}.satfinite.ue8m0x2.f32
template <bool RoundsUp>
WARPWISE_DEVICE detail::uint16_t f32_to_ue8m0x2(float first, float second) {
  detail::uint16_t bits;
  if constexpr (RoundsUp) {
    asm("cvt.rp.satfinite.ue8m0x2.f32 %0, %2, %1;" : "=h"(bits) : "f"(first), "f"(second));
  } else {
    asm("cvt.rz.satfinite.ue8m0x2.f32 %0, %2, %1;" : "=h"(bits) : "f"(first), "f"(second));
  }
  return bits;
}

/// cvt.rn.bf16x2.ue8m0x2
WARPWISE_DEVICE detail::uint32_t ue8m0x2_to_bf16x2(detail::uint16_t pair) {
  detail::uint32_t bits;
  asm("cvt.rn.bf16x2.ue8m0x2 %0, %1;" : "=r"(bits) : "h"(pair));
  return bits;
}

/// cvt.rz.f32.u32
WARPWISE_DEVICE float truncate_to_float(unsigned value) { return __uint2float_rz(value); }

/// cvt.rni to an integer of 4 or 8 bytes, which saturates. NaN gives 0.
template <class Integer>
WARPWISE_DEVICE Integer round_to_integer(float value) {
  if constexpr (sizeof(Integer) == 4) {
    return detail::is_signed<Integer> ? static_cast<Integer>(__float2int_rn(value))
                                      : static_cast<Integer>(__float2uint_rn(value));
  } else {
    // For 8 bytes, the instruction makes the lowest signed number of a NaN.
    const float number = value == value ? value : 0;  // NOLINT(misc-redundant-expression)
    return detail::is_signed<Integer> ? static_cast<Integer>(__float2ll_rn(number))
                                      : static_cast<Integer>(__float2ull_rn(number));
  }
}

/// add.rn.f32, which is never fused with a product, and keeps subnormals under fast math.
WARPWISE_DEVICE float add(float a, float b) {
  float sum;
  asm("add.rn.f32 %0, %1, %2;" : "=f"(sum) : "f"(a), "f"(b));
  return sum;
}

/// add.rn.f64
WARPWISE_DEVICE double add(double a, double b) { return __dadd_rn(a, b); }

/// ex2.approx.ftz.f32. This and the next are the exceptions to the rule above.
WARPWISE_DEVICE float exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// rcp.approx.ftz.f32
WARPWISE_DEVICE float reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// setp.nan
template <class Float>
WARPWISE_DEVICE bool is_nan(Float value) {
  return value != value;  // NOLINT(misc-redundant-expression)
}

// clang-format off
#define WARPWISE_EXTREME(type, constraint) { \
  if constexpr (Operation == detail::operation::min) asm("min." type " %0, %0, %1;" : "+" constraint(a) : constraint(b)); \
  if constexpr (Operation == detail::operation::max) asm("max." type " %0, %0, %1;" : "+" constraint(a) : constraint(b)); \
  if constexpr (Operation == detail::operation::min_nan) asm("min.NaN." type " %0, %0, %1;" : "+" constraint(a) : constraint(b)); \
  if constexpr (Operation == detail::operation::max_nan) asm("max.NaN." type " %0, %0, %1;" : "+" constraint(a) : constraint(b)); }

/// min or max of floats or doubles. The .NaN forms take floats, and need sm_80.
template <detail::operation Operation, class Float>
WARPWISE_DEVICE Float extreme(Float a, Float b) {
  if constexpr (sizeof(Float) == 4) WARPWISE_EXTREME("f32", "f") else WARPWISE_EXTREME("f64", "d")
  return a;
}

/// The same for f16x2 or bf16x2 (sm_80).
template <detail::operation Operation, bool F16>
WARPWISE_DEVICE detail::uint32_t extreme_of_pairs(detail::uint32_t a, detail::uint32_t b) {
  if constexpr (F16) WARPWISE_EXTREME("f16x2", "r") else WARPWISE_EXTREME("bf16x2", "r")
  return a;
}
#undef WARPWISE_EXTREME
// clang-format on

/// add.rn.f16x2
WARPWISE_DEVICE detail::uint32_t add_f16x2(detail::uint32_t a, detail::uint32_t b) {
  detail::uint32_t sum;
  asm("add.rn.f16x2 %0, %1, %2;" : "=r"(sum) : "r"(a), "r"(b));
  return sum;
}

/// fma.rn.bf16x2 (sm_80) with a factor of one: add.bf16x2 needs sm_90, and is the same machine instruction.
WARPWISE_DEVICE detail::uint32_t add_bf16x2(detail::uint32_t a, detail::uint32_t b) {
  constexpr detail::uint32_t ones = 0x3f803f80;
  detail::uint32_t sum;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(sum) : "r"(a), "r"(ones), "r"(b));
  return sum;
}

/// mul.rn.f16x2
WARPWISE_DEVICE detail::uint32_t multiply_f16x2(detail::uint32_t a, detail::uint32_t b) {
  asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

/// fma.rn.bf16x2 (sm_80) with a term of -0, for the same reason as in `add_bf16x2`.
WARPWISE_DEVICE detail::uint32_t multiply_bf16x2(detail::uint32_t a, detail::uint32_t b) {
  constexpr detail::uint32_t minus_zeros = 0x80008000;
  asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(minus_zeros));
  return a;
}

}  // namespace warpwise::isa
