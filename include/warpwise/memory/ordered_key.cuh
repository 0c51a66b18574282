// Signed integers that rank as floats do, for integer instructions, atomic maxima and radix digits.
#pragma once

#include <warpwise/memory/operations.cuh>

namespace warpwise {
namespace detail {

template <class T>
using key_of = conditional<sizeof(T) == 8, int64_t, int>;

/// An integer that ranks as Op ranks the float, with NaN at the end where it wins or loses.
template <class Op, class T>
WARPWISE_DEVICE key_of<T> key_for(T value) {
  using key = key_of<T>;
  using layout = float_layout<T>;
  constexpr auto magnitude = static_cast<key>(layout::sign - 1);
  const auto bits = static_cast<key>(bit_cast<conditional<sizeof(T) == 2, short, key>>(value));
  bool is_nan = (bits & magnitude) > static_cast<key>(layout::infinity);
  if constexpr (sizeof(T) > 2) is_nan = isa::is_nan(value);
  return is_nan ? (Op::is_max == Op::nan_wins ? magnitude : ~magnitude)
                : bits ^ (bits >> (8 * sizeof(key) - 1) & magnitude);
}

template <class T>
inline constexpr bool has_key = is_integer<T> || (is_float<T> && !float_layout<T>::is_pair);

/// What moves the upper half of an unsigned type as wide as its key above the lower.
template <class T>
inline constexpr uint64_t key_bias = is_signed<T> || sizeof(T) < 4 ? 0 : uint64_t{1} << (8 * sizeof(T) - 1);

}  // namespace detail

/// An `int`, or a `long long` for a T of 8 bytes, that ranks as `op::max` ranks the float or integer: NaN is below -inf,
/// and -0 below +0. Three instructions for a float.
template <class T>
WARPWISE_DEVICE detail::key_of<T> ordered_key(T value) {
  static_assert(detail::has_key<T>, "warpwise: only one integer or float has an ordered key");
  if constexpr (detail::is_integer<T>) {
    return static_cast<detail::key_of<T>>(value ^ detail::key_bias<T>);
  } else if constexpr (detail::has_key<T>) {
    return detail::key_for<detail::builtin<detail::operation::max>>(value);
  } else {
    return 0;
  }
}

/// The value that has this key. All NaNs share a key, so a NaN comes back with other bits.
template <class T>
WARPWISE_DEVICE T from_ordered_key(detail::key_of<T> key) {
  static_assert(detail::has_key<T>, "warpwise: only one integer or float has an ordered key");
  if constexpr (detail::is_integer<T>) {
    return static_cast<T>(key ^ detail::key_bias<T>);
  } else {
    constexpr auto magnitude = static_cast<detail::key_of<T>>(detail::float_layout<T>::sign - 1);
    return detail::extract_bytes<T, 0>(key ^ (key >> (8 * sizeof(key) - 1) & magnitude));
  }
}

}  // namespace warpwise
