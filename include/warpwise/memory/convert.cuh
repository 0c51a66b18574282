// Conversions between float formats and integers. For any but `float`, include <warpwise/float_formats.cuh>.
#pragma once

#include <warpwise/memory/float_codec.cuh>

namespace warpwise {
namespace detail {

template <class T>
struct checked_codec : codec_of<T> {
  static_assert(!is_same<typename codec_of<T>::type, void>,
                "warpwise: convert and accumulate take float, __half, __nv_bfloat16, __nv_fp8_e4m3 and "
                "__nv_fp8_e5m2, and convert also integers, e2m1x2 and ue8m0; for a narrow float, include "
                "<warpwise/float_formats.cuh>");
};
template <class T>
using codec = typename checked_codec<T>::type;
template <class... Types>
inline constexpr bool have_codecs = (!is_same<codec<Types>, void> && ...);

template <class T>
inline constexpr bool is_packed = !is_same<typename packer_of<T>::type, void>;

/// How many of To hold the values of N of From.
template <class To, class From, int N>
inline constexpr int converted_size = is_packed<To> == is_packed<From> ? N
                                      : is_packed<To>                  ? (N + 1) / 2
                                                                       : 2 * N;

// Left to go between words and pairs of bytes itself, the compiler goes through single bytes.
template <class T, int N>
inline constexpr bool fills_words_with_bytes = sizeof(T) == 1 && N % 4 == 0;

/// The elements two by two, with a zero after an odd last one.
template <class T, int N>
WARPWISE_DEVICE auto to_pairs(const vec<T, N>& values) {
  vec<typename codec<T>::pair, (N + 1) / 2> pairs{};
  if constexpr (fills_words_with_bytes<T, N>) {
    const auto words = bit_cast<vec<uint32_t, N / 4>>(values);
    WARPWISE_UNROLL
    for (int i = 0; i < words.size(); ++i) isa::split_halves(words[i], pairs[2 * i], pairs[2 * i + 1]);
  } else if constexpr (N == 1 && sizeof(T) == 2) {
    // As an integer, the upper half costs no instruction where only the lower is used.
    pairs[0] = bit_cast<uint16_t>(values);
  } else {
    insert_bytes<0>(pairs, values);
  }
  return pairs;
}

template <class T, int N, class Pairs>
WARPWISE_DEVICE vec<T, N> from_pairs(const Pairs& pairs) {
  if constexpr (fills_words_with_bytes<T, N>) {
    vec<uint32_t, N / 4> words;
    WARPWISE_UNROLL
    for (int i = 0; i < words.size(); ++i) words[i] = isa::join_halves(pairs[2 * i], pairs[2 * i + 1]);
    return bit_cast<vec<T, N>>(words);
  } else {
    return extract_bytes<vec<T, N>, 0>(pairs);
  }
}

/// The nearest integer of type To.
template <class To, class From>
WARPWISE_DEVICE To saturate(From value) {
  constexpr uint64_t most = ~uint64_t{0} >> (64 - 8 * sizeof(To) + (is_signed<To> ? 1 : 0));
  constexpr int64_t least = is_signed<To> ? -static_cast<int64_t>(most) - 1 : 0;
  if constexpr (is_same<From, float>) {
    using word = conditional<sizeof(To) == 8 || is_same<To, unsigned>, To, int>;
    return saturate<To>(isa::round_to_integer<word>(value));
  } else {
    if constexpr (is_signed<From> && !(is_signed<To> && sizeof(To) >= sizeof(From)))
      value = max(value, static_cast<From>(least));
    if constexpr (most < ~uint64_t{0} >> (64 - 8 * sizeof(From) + (is_signed<From> ? 1 : 0)))
      value = min(value, static_cast<From>(most));
    return static_cast<To>(value);
  }
}

}  // namespace detail

/// Each element as a To, rounded to nearest even. Into an integer it saturates, and NaN becomes 0. Into fp8 it saturates: infinity and whatever is too large
/// become the largest finite value, and NaN stays NaN. Two elements take one instruction where the target
/// has one; older targets compute the same result with several. An `e2m1x2` holds two values, so a vec of them has half as many elements.
template <class To, class From, int N>
WARPWISE_DEVICE vec<To, detail::converted_size<To, From, N>> convert(const vec<From, N>& values) {
  if constexpr (detail::is_packed<To> && detail::is_packed<From>) {
    return detail::bit_cast<vec<To, N>>(values);
  } else if constexpr (detail::is_packed<To>) {
    return detail::packer_of<To>::type::template pack<To>(convert<float>(values));
  } else if constexpr (detail::is_integer<To> && (detail::is_integer<From> || detail::is_same<From, float>)) {
    vec<To, N> results;
    WARPWISE_UNROLL
    for (int i = 0; i < N; ++i) results[i] = detail::saturate<To>(values[i]);
    return results;
  } else if constexpr (detail::is_integer<From> || detail::is_same<From, bool>) {
    vec<float, N> floats;
    WARPWISE_UNROLL
    for (int i = 0; i < N; ++i) floats[i] = static_cast<float>(values[i]);
    return convert<To>(floats);
  } else if constexpr (detail::is_integer<To>) {
    return convert<To>(convert<float>(values));
  } else if constexpr (detail::is_packed<From>) {
    return detail::packer_of<From>::type::template unpack<To>(values);
  } else if constexpr (!detail::have_codecs<To, From>) {
    return {};
  } else {
    const auto pairs = detail::to_pairs(values);
    vec<typename detail::codec<To>::pair, (N + 1) / 2> results;
    WARPWISE_UNROLL
    for (int i = 0; i < results.size(); ++i) {
      results[i] = detail::convert_pair<detail::codec<To>, detail::codec<From>>(pairs[i]);
    }
    return detail::from_pairs<To, N>(results);
  }
}

/// The same for one value. One `e2m1x2` gives a vec of two.
template <class To, class From>
WARPWISE_DEVICE detail::conditional<detail::converted_size<To, From, 1> == 1, To, vec<To, 2>> convert(
    From value) {
  if constexpr (detail::converted_size<To, From, 1> == 1) {
    return convert<To>(vec<From, 1>{value})[0];
  } else {
    return convert<To>(vec<From, 1>{value});
  }
}

/// Adds each value to its sum in f32, then converts the result to the sum's type. Sums of f16 or bf16 take
/// one packed instruction per two values of their own type.
template <class Sum, class From, int N>
WARPWISE_DEVICE void accumulate(vec<Sum, N>& sums, const vec<From, N>& values) {
  const auto pairs = detail::to_pairs(values);
  auto results = detail::to_pairs(sums);
  WARPWISE_UNROLL
  for (int i = 0; i < results.size(); ++i) {
    results[i] = detail::accumulate_pair<detail::codec<Sum>, detail::codec<From>>(results[i], pairs[i]);
  }
  sums = detail::from_pairs<Sum, N>(results);
}

/// The same for one value.
template <class Sum, class From>
WARPWISE_DEVICE void accumulate(Sum& sum, From value) {
  static_assert(!detail::is_vec<Sum> && !detail::is_vec<From>,
                "warpwise: accumulate takes two scalars, or two vecs of one length");
  if constexpr (!detail::is_vec<Sum> && !detail::is_vec<From>) {
    vec<Sum, 1> sums{sum};
    accumulate(sums, vec<From, 1>{value});
    sum = sums[0];
  }
}

}  // namespace warpwise
