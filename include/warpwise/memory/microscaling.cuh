// Adds fp4, and the powers of two that scale its blocks, to `convert`. float_formats.cuh includes this.
#pragma once

#include <warpwise/memory/convert.cuh>

// The toolkit has these from CUDA 12.8. `convert` takes them too, and needs only their names.
struct __nv_fp4x2_e2m1;  // NOLINT(bugprone-reserved-identifier)
struct __nv_fp8_e8m0;    // NOLINT(bugprone-reserved-identifier)

namespace warpwise {

/// Two values of fp4, each of which is 0, 0.5, 1, 1.5, 2, 3, 4 or 6 with a sign. `convert` rounds to nearest even and saturates. The format has no NaN, so NaN becomes 6.
struct e2m1x2 {
  unsigned char bits;  ///< The first value is in the low four bits.
};

/// A power of two from 2^-127 to 2^127, or NaN. `convert` drops the sign, saturates at both ends, and rounds up, so that a value
/// divided by its scale never grows past the range that the scale was chosen for.
struct ue8m0 {
  unsigned char bits;  ///< The exponent plus 127, or 255 for NaN.
};

namespace detail {

struct rounding_toward_zero {};

template <bool RoundsUp>
struct ue8m0_codec {
  using pair = uint16_t;

  WARPWISE_DEVICE static pair encode(float first, float second) {
    if constexpr (target::has_fp4) {
      return isa::f32_to_ue8m0x2<RoundsUp>(first, second);
    } else {
      return static_cast<pair>(encode_one(first) | encode_one(second) << 8);
    }
  }

  WARPWISE_DEVICE static vec<float, 2> decode(pair bits) {
    if constexpr (target::has_fp4) {
      return bf16_codec::decode(isa::ue8m0x2_to_bf16x2(bits));
    } else {
      return {decode_one(bits & 0xffU), decode_one(static_cast<uint32_t>(bits) >> 8)};
    }
  }

 private:
  static constexpr uint32_t nan = 0xff;
  /// 2^-127 is a subnormal f32.
  static constexpr uint32_t least_as_f32 = 0x00400000;

  WARPWISE_DEVICE static uint32_t encode_one(float value) {
    const uint32_t magnitude = bit_cast<uint32_t>(value) & f32_magnitude;
    const uint32_t carry = RoundsUp && magnitude > least_as_f32 ? (1U << 23) - 1 : 0;
    // Not a choice between the two, for which ptxas would branch. The greatest exponent has every bit of `nan` but the lowest.
    return min((magnitude + carry) >> 23, nan - 1) | (magnitude > f32_infinity ? 1 : 0);
  }

  WARPWISE_DEVICE static float decode_one(uint32_t bits) {
    return bit_cast<float>(bits == nan ? 0x7fff0000 : max(bits << 23, +least_as_f32));
  }
};

struct e2m1_packer {
  template <class Packed, int N>
  WARPWISE_DEVICE static vec<Packed, (N + 1) / 2> pack(const vec<float, N>& values) {
    static_assert(N % 2 == 0, "warpwise: an e2m1x2 holds two values, so convert a vec of even length to it");
    if constexpr (target::has_fp4 && N % 8 == 0) {
      vec<uint32_t, N / 8> words;
      WARPWISE_UNROLL
      for (int i = 0; i < N / 8; ++i) words[i] = isa::f32_to_e2m1x8(&values[8 * i]);
      return bit_cast<vec<Packed, N / 2>>(words);
    } else {
      vec<uint8_t, (N + 1) / 2> bytes{};
      WARPWISE_UNROLL
      for (int i = 0; i < N - 1; i += 2) bytes[i / 2] = encode(values[i], values[i + 1]);
      return bit_cast<vec<Packed, (N + 1) / 2>>(bytes);
    }
  }

  template <class To, class Packed, int N>
  WARPWISE_DEVICE static vec<To, 2 * N> unpack(const vec<Packed, N>& packed) {
    if constexpr (!have_codecs<To>) {
      return {};
    } else {
      const auto wide = decode(bit_cast<vec<uint8_t, N>>(packed));
      vec<typename codec<To>::pair, N> results;
      WARPWISE_UNROLL
      for (int i = 0; i < N; ++i) results[i] = convert_pair<codec<To>, wide_codec>(wide[i]);
      return from_pairs<To, 2 * N>(results);
    }
  }

 private:
  /// What each route decodes to. Both hold every value exactly.
  using wide_codec = conditional<target::has_fp4, f16_codec, f32_codec>;

  WARPWISE_DEVICE static uint8_t encode(float first, float second) {
    if constexpr (target::has_fp4) {
      return isa::f32_to_e2m1x2(first, second);
    } else {
      return static_cast<uint8_t>(encode_one(first) | encode_one(second) << 4);
    }
  }

  /// A magnitude's code is the least of three straight lines, one for each step between the format's values. Adding 2^23 rounds each to a
  /// whole number in the low bits, with ties to even. As unsigned bits, NaN is larger than all numbers.
  WARPWISE_DEVICE static uint32_t encode_one(float value) {
    constexpr float whole = 0x1p23F;
    const auto bits = bit_cast<uint32_t>(value);
    const auto x = bit_cast<float>(bits & f32_magnitude);
    const auto bits_of = [](float line) { return bit_cast<uint32_t>(line); };
    const uint32_t code = min(min(bits_of(x * 2 + whole), bits_of(x + (whole + 2))),
                              min(bits_of(x * 0.5F + (whole + 4)), bits_of(whole + 7)));
    return (code & 7) | ((bits & f32_magnitude) > f32_infinity ? 0 : bits >> 28 & 8);
  }

  template <int N>
  WARPWISE_DEVICE static auto decode(const vec<uint8_t, N>& bytes) {
    vec<typename wide_codec::pair, N> pairs;
    if constexpr (target::has_fp4 && N % 4 == 0) {
      const auto words = bit_cast<vec<uint32_t, N / 4>>(bytes);
      WARPWISE_UNROLL
      for (int i = 0; i < N / 4; ++i) isa::e2m1x8_to_f16x2(words[i], &pairs[4 * i]);
    } else {
      WARPWISE_UNROLL
      for (int i = 0; i < N; ++i) {
        if constexpr (target::has_fp4) {
          pairs[i] = isa::e2m1x2_to_f16x2(bytes[i]);
        } else {
          pairs[i] = {decode_one(bytes[i]), decode_one(bytes[i] >> 4)};
        }
      }
    }
    return pairs;
  }

  /// With its exponent widened by three leading zeros, an e2m1 reads as an f16 that is 2^14 times too small.
  WARPWISE_DEVICE static float decode_one(uint32_t bits) {
    return isa::f16_to_f32(static_cast<uint16_t>((bits & 8) << 12 | (bits & 7) << 9)) * 16384.0F;
  }
};

template <>
struct codec_of<ue8m0> : type_is<ue8m0_codec<true>> {};
template <>
struct codec_of<__nv_fp8_e8m0> : type_is<ue8m0_codec<true>> {};
template <>
struct packer_of<e2m1x2> : type_is<e2m1_packer> {};
template <>
struct packer_of<__nv_fp4x2_e2m1> : type_is<e2m1_packer> {};

}  // namespace detail

/// For `convert` to `ue8m0`.
WARPWISE_TAG detail::rounding_toward_zero toward_zero{};

/// Each element as the largest `ue8m0` that is not above its magnitude, which is how the OCP's MX formats choose a scale. It saturates at both ends, and NaN stays NaN.
template <class To, class From, int N>
WARPWISE_DEVICE auto convert(const vec<From, N>& values, detail::rounding_toward_zero) {
  static_assert(detail::is_one_of<To, ue8m0, __nv_fp8_e8m0>,
                "warpwise: only a conversion to ue8m0 takes toward_zero");
  constexpr int count = detail::converted_size<float, From, N>;
  const auto pairs = detail::to_pairs(convert<float>(values));
  vec<detail::uint16_t, (count + 1) / 2> results;
  WARPWISE_UNROLL
  for (int i = 0; i < results.size(); ++i)
    results[i] = detail::ue8m0_codec<false>::encode(pairs[i][0], pairs[i][1]);
  return detail::from_pairs<detail::conditional<sizeof(To) == 1, To, ue8m0>, count>(results);
}

/// The same for one value.
template <class To, class From>
WARPWISE_DEVICE auto convert(From value, detail::rounding_toward_zero rounding) {
  return convert<To>(vec<float, 1>{convert<float>(value)}, rounding)[0];
}

}  // namespace warpwise
