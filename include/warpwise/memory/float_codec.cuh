// Each float format's way to and from f32, two values at a time, on every target.
//
// A codec has `pair` (two values, the first in the low half), `encode(first, second)` and
// `decode(pair)`. Every format is a subset of f32, so a conversion through it rounds once.
#pragma once

#include <warpwise/core/vec.cuh>
#include <warpwise/isa.cuh>

namespace warpwise::detail {

/// Specialised for each float type; for all but `float`, in <warpwise/float_formats.cuh>.
template <class T>
struct codec_of : type_is<void> {};

/// Specialised for each type that holds two values, in <warpwise/memory/microscaling.cuh>.
template <class T>
struct packer_of : type_is<void> {};

/// x / 2^Shift, rounded to nearest even.
template <int Shift>
WARPWISE_DEVICE uint32_t round_shift(uint32_t x) {
  return (x + ((1U << (Shift - 1)) - 1) + (x >> Shift & 1)) >> Shift;
}

inline constexpr uint32_t f32_magnitude = 0x7fffffff;
inline constexpr uint32_t f32_infinity = 0x7f800000;

/// The bits of an f32 with no sign, as those of a narrower format, rounded to nearest even. A value that is too large overflows the format's bits.
template <int ExponentBits, int MantissaBits, int Bias = (1 << (ExponentBits - 1)) - 1>
WARPWISE_DEVICE uint32_t round_magnitude(uint32_t magnitude) {
  constexpr int dropped_bits = 23 - MantissaBits;
  constexpr uint32_t smallest_normal = (128 - Bias) << 23;
  // The last place of this power of two is one subnormal step, so adding it rounds to a count of steps.
  constexpr uint32_t subnormal_scale = smallest_normal + (dropped_bits << 23);

  const uint32_t subnormal =
      bit_cast<uint32_t>(isa::add(bit_cast<float>(magnitude), bit_cast<float>(+subnormal_scale))) -
      subnormal_scale;
  const uint32_t normal = round_shift<dropped_bits>(magnitude) - ((127 - Bias) << MantissaBits);
  return magnitude < smallest_normal ? subnormal : normal;
}

struct f32_codec {
  using pair = vec<float, 2>;
  WARPWISE_DEVICE static pair encode(float first, float second) { return {first, second}; }
  WARPWISE_DEVICE static vec<float, 2> decode(pair values) { return values; }
};

struct f16_codec {
  using pair = uint32_t;

  WARPWISE_DEVICE static pair encode(float first, float second) {
    if constexpr (target::has_pair_conversions) {
      return isa::f32_to_f16x2(first, second);
    } else {
      return bit_cast<pair>(vec<uint16_t, 2>{isa::f32_to_f16(first), isa::f32_to_f16(second)});
    }
  }

  WARPWISE_DEVICE static vec<float, 2> decode(pair bits) {
    const auto halves = bit_cast<vec<uint16_t, 2>>(bits);
    return {isa::f16_to_f32(halves[0]), isa::f16_to_f32(halves[1])};
  }
};

struct bf16_codec {
  using pair = uint32_t;

  WARPWISE_DEVICE static pair encode(float first, float second) {
    if constexpr (target::has_pair_conversions) {
      return isa::f32_to_bf16x2(first, second);
    } else {
      return encode_one(first) | encode_one(second) << 16;
    }
  }

  WARPWISE_DEVICE static vec<float, 2> decode(pair bits) {
    return {bit_cast<float>(bits << 16), bit_cast<float>(bits & 0xffff0000)};
  }

 private:
  WARPWISE_DEVICE static uint32_t encode_one(float value) {
    const auto bits = bit_cast<uint32_t>(value);
    return (bits & f32_magnitude) > f32_infinity ? 0x7fff : round_shift<16>(bits);
  }
};

/// e4m3 or e5m2. Encoding saturates: infinity and whatever is too large become the largest finite value.
/// AMD's fnuz formats have a bias that is greater by one, and no infinity. Their only NaN has the bits of -0.
template <int ExponentBits, bool IsFnuz = false>
struct fp8_codec {
  using pair = uint16_t;
  static constexpr int exponent_bits = ExponentBits;

  WARPWISE_DEVICE static pair encode(float first, float second) {
    if constexpr (has_instructions) {
      return isa::f32_to_fp8x2<ExponentBits>(first, second);
    } else {
      return static_cast<pair>(encode_one(first) | encode_one(second) << 8);
    }
  }

  WARPWISE_DEVICE static vec<float, 2> decode(pair bits) {
    if constexpr (has_instructions) {
#if WARPWISE_DETAIL_AMD
      return isa::fp8x2_to_f32x2<ExponentBits>(bits);
#else
      return f16_codec::decode(isa::fp8x2_to_f16x2<ExponentBits>(bits));
#endif
    } else {
      return {decode_one(bits & 0xffU), decode_one(static_cast<uint32_t>(bits) >> 8)};
    }
  }

 private:
  static constexpr bool has_instructions = IsFnuz ? target::has_fnuz_fp8 : target::has_fp8;
  static constexpr int mantissa_bits = 7 - ExponentBits;
  static constexpr int bias = (1 << (ExponentBits - 1)) - (IsFnuz ? 0 : 1);
  static constexpr uint32_t largest = IsFnuz ? 0x7f : ExponentBits == 4 ? 0x7e : 0x7b;
  static constexpr uint32_t nan = IsFnuz ? 0x80 : 0x7f;

  WARPWISE_DEVICE static uint32_t encode_one(float value) {
    const auto bits = bit_cast<uint32_t>(value);
    const uint32_t magnitude = bits & f32_magnitude;
    const uint32_t finite = min(round_magnitude<ExponentBits, mantissa_bits, bias>(magnitude), +largest);
    const uint32_t sign = IsFnuz && finite == 0 ? 0 : bits >> 24 & 0x80;
    return magnitude > f32_infinity ? nan : finite | sign;
  }

  WARPWISE_DEVICE static float decode_one(uint32_t bits) {
    if constexpr (IsFnuz) {
      // Read as an f16, an e4m3 is 128 times too small, and an e5m2 twice too large. But the greatest exponent
      // of an e5m2 would mean infinity, so it is lowered by one in place of the halving.
      const uint32_t magnitude = bits & 0x7f;
      const bool is_lowered = ExponentBits == 5 && magnitude >= 0x7c;
      const uint32_t half = (bits & 0x80) << 8 | (magnitude - (is_lowered ? 4 : 0)) << (10 - mantissa_bits);
      const float scale = ExponentBits == 4 ? 128.0F : is_lowered ? 1.0F : 0.5F;
      return isa::f16_to_f32(static_cast<uint16_t>(bits == nan ? 0x7fff : half)) * scale;
    } else if constexpr (ExponentBits == 5) {
      return isa::f16_to_f32(static_cast<uint16_t>(bits << 8));
    } else {
      // With its exponent widened by a leading zero, an e4m3 reads as an f16 that is 256 times too small.
      const uint32_t magnitude = bits & 0x7f;
      const uint32_t half = magnitude == nan ? 0x7fff : (bits & 0x80) << 8 | magnitude << 7;
      return isa::f16_to_f32(static_cast<uint16_t>(half)) * 256.0F;
    }
  }
};

template <>
struct codec_of<float> : type_is<f32_codec> {};

template <class Codec>
inline constexpr bool is_fp8 = is_one_of<Codec, fp8_codec<4>, fp8_codec<5>>;

template <class To, class From>
WARPWISE_DEVICE typename To::pair convert_pair(typename From::pair values) {
  [[maybe_unused]] constexpr bool has_fp8_and_f16 = target::has_fp8 && target::sm != 0;
  if constexpr (is_same<To, From>) {
    return values;
  } else if constexpr (has_fp8_and_f16 && is_same<From, f16_codec> && is_fp8<To>) {
    return isa::f16x2_to_fp8x2<To::exponent_bits>(values);
  } else if constexpr (has_fp8_and_f16 && is_fp8<From> && !is_one_of<To, f32_codec, bf16_codec>) {
    return convert_pair<To, f16_codec>(isa::fp8x2_to_f16x2<From::exponent_bits>(values));
  } else {
    const vec<float, 2> wide = From::decode(values);
    return To::encode(wide[0], wide[1]);
  }
}

template <class Sum, class From>
WARPWISE_DEVICE typename Sum::pair accumulate_pair(typename Sum::pair sums, typename From::pair values) {
  if constexpr (is_same<Sum, f16_codec> && (is_same<From, f16_codec> || is_fp8<From>)) {
    return isa::add_f16x2(sums, convert_pair<Sum, From>(values));
  } else if constexpr (target::has_bf16 && is_same<Sum, bf16_codec> && is_same<From, bf16_codec>) {
    return isa::add_bf16x2(sums, values);
  } else {
    const vec<float, 2> a = Sum::decode(sums);
    const vec<float, 2> b = From::decode(values);
    if constexpr (is_same<Sum, f32_codec>) {
      return {a[0] + b[0], a[1] + b[1]};  // Plain C++, so that a product on the right can fuse.
    } else {
      return Sum::encode(isa::add(a[0], b[0]), isa::add(a[1], b[1]));
    }
  }
}

}  // namespace warpwise::detail
