// Arithmetic that needs no builtin of AMD's. In a pair, the first value is the low half.
#pragma once

#include <warpwise/core/bits.cuh>
#include <warpwise/isa/amdgpu/hardware.cuh>

namespace warpwise::isa {

WARPWISE_DEVICE float f16_to_f32(detail::uint16_t bits) {
  return static_cast<float>(detail::bit_cast<_Float16>(bits));
}

/// If clang 22 sees that the value is a product, it computes `a * b + 0` with v_fma_mixlo_f16, which turns -0 into +0.
WARPWISE_DEVICE detail::uint16_t f32_to_f16(float value) {
  return detail::bit_cast<detail::uint16_t>(static_cast<_Float16>(opaque(value)));
}

/// To nearest even. It saturates, and NaN gives 0.
template <class Integer>
WARPWISE_DEVICE Integer round_to_integer(float value) {
  constexpr int bits = 8 * sizeof(Integer) - (detail::is_signed<Integer> ? 1 : 0);
  constexpr auto most = static_cast<Integer>(~detail::uint64_t{0} >> (64 - bits));
  constexpr Integer least = detail::is_signed<Integer> ? -most - 1 : 0;
  const float whole = __builtin_rintf(value);
  if (__builtin_isnan(whole)) return 0;
  return whole >= static_cast<float>(most)    ? most
         : whole <= static_cast<float>(least) ? least
                                              : static_cast<Integer>(whole);
}

/// Rounds toward zero, which HIP 5.2's `__uint2float_rz` does not. It clears the first bit that a float has no room for,
/// and then rounding to nearest can only go down.
WARPWISE_DEVICE float truncate_to_float(unsigned value) { return static_cast<float>(value & ~(value >> 24)); }

/// Never fused with a product.
template <class Float>
WARPWISE_DEVICE Float add(Float a, Float b) {
#pragma clang fp contract(off)
  return a + b;
}

/// v_pk_add_f16
WARPWISE_DEVICE detail::uint32_t add_f16x2(detail::uint32_t a, detail::uint32_t b) {
  using pair __attribute__((ext_vector_type(2))) = _Float16;
  return detail::bit_cast<detail::uint32_t>(add(detail::bit_cast<pair>(a), detail::bit_cast<pair>(b)));
}

template <class Float>
WARPWISE_DEVICE bool is_nan(Float value) {
  return __builtin_isnan(value);
}

/// v_cndmask_b32. The compiler would drop two choices that only swap the operands of a minimum or a sum, although the order of
/// the operands decides which of two NaNs comes out.
WARPWISE_DEVICE unsigned select(bool first, unsigned a, unsigned b) { return opaque(first ? a : b); }

/// v_alignbit_b32
WARPWISE_DEVICE detail::uint32_t funnel_right(detail::uint32_t low, detail::uint32_t high, int bits) {
  return static_cast<detail::uint32_t>((detail::uint64_t{high} << 32 | low) >> bits);
}

WARPWISE_DEVICE detail::uint32_t join_halves(detail::uint16_t low, detail::uint16_t high) {
  return detail::uint32_t{high} << 16 | low;
}

WARPWISE_DEVICE void split_halves(detail::uint32_t joined, detail::uint16_t& low, detail::uint16_t& high) {
  low = static_cast<detail::uint16_t>(joined);
  high = static_cast<detail::uint16_t>(joined >> 16);
}

}  // namespace warpwise::isa
