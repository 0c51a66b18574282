#pragma once

#include <warpwise/core/bits.cuh>

namespace warpwise {
namespace detail {

/// The widest single access on any target, in bytes.
inline constexpr int max_access_bytes = 32;

template <class T, int N>
inline constexpr int vec_alignment =
    max(power_of_two_factor(sizeof(T) * N, max_access_bytes), static_cast<int>(alignof(T)));

/// It stands outside `vec`, so a formula's mistake is reported once, and not for each length of vec that its kernels have.
template <class Bool>
WARPWISE_HOST_DEVICE constexpr bool refuse_branch_on_vec() {
  static_assert(always_false<Bool>,
                "warpwise: this condition has a bool for each element; choose with where(condition, a, b)");
  return false;
}

}  // namespace detail

/// N values that move as one. An aggregate, aligned to the largest power of two that divides its size, at
/// most 32. Index it with constants or in unrolled loops, or it leaves the registers.
template <class T, int N>
struct alignas(detail::vec_alignment<T, N>) vec {
  static_assert(N >= 1, "warpwise: a vec needs at least one element");

  using value_type = T;  ///< An element.

  T values[N >= 1 ? N : 1];  ///< In the order of memory.

  /// N.
  WARPWISE_HOST_DEVICE static constexpr int size() { return N; }
  /// Element i, unchecked.
  WARPWISE_HOST_DEVICE constexpr T& operator[](int i) { return values[i]; }
  /// The same, to read.
  WARPWISE_HOST_DEVICE constexpr const T& operator[](int i) const { return values[i]; }
  /// The first element.
  WARPWISE_HOST_DEVICE constexpr T* data() { return values; }
  /// The same, to read.
  WARPWISE_HOST_DEVICE constexpr const T* data() const { return values; }
  /// For a range-based `for`.
  WARPWISE_HOST_DEVICE constexpr T* begin() { return values; }
  /// The same, to read.
  WARPWISE_HOST_DEVICE constexpr const T* begin() const { return values; }
  /// Just past the last element.
  WARPWISE_HOST_DEVICE constexpr T* end() { return values + N; }
  /// The same, to read.
  WARPWISE_HOST_DEVICE constexpr const T* end() const { return values + N; }

  /// Only there to explain the mistake of branching on a vec of bools.
  template <class Bool, detail::require<detail::is_same<Bool, bool> && detail::is_same<Bool, T>> = 0>
  WARPWISE_HOST_DEVICE explicit operator Bool() const {
    return detail::refuse_branch_on_vec<Bool>();
  }
};

/// A vec is bit-copyable if its elements are.
template <class T, int N>
struct is_bit_copyable<vec<T, N>> {
  /// Whether they are.
  static constexpr bool value = is_bit_copyable_v<T>;
};

namespace detail {

template <class T>
inline constexpr bool is_vec = false;
template <class T, int N>
inline constexpr bool is_vec<vec<T, N>> = true;

}  // namespace detail

/// N copies of a value.
template <int N, class T>
WARPWISE_HOST_DEVICE vec<T, N> repeat(T value) {
  detail::uninitialized<vec<T, N>> result;
  WARPWISE_UNROLL
  for (int i = 0; i < N; ++i) detail::insert_bytes<0>(result.value[i], value);
  return result.value;
}

}  // namespace warpwise
