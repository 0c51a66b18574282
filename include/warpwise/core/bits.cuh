// Values as plain bytes.
#pragma once

#include <warpwise/core/traits.cuh>

// Declared here so that their traits need not include the toolkit's heavy headers.
// NOLINTBEGIN(bugprone-reserved-identifier)
struct __half;
struct __half2;
// Programs for AMD often make NVIDIA's names aliases of HIP's types, and a declaration here would conflict with that.
#if WARPWISE_DETAIL_AMD
struct hip_bfloat16;
struct __hip_bfloat16;
struct __hip_bfloat162;
#else
struct __nv_bfloat16;
struct __nv_bfloat162;
#endif
// NOLINTEND(bugprone-reserved-identifier)

namespace warpwise {
namespace detail {

#if WARPWISE_DETAIL_AMD
template <class T>
inline constexpr bool is_bf16 = is_one_of<T, __hip_bfloat16, hip_bfloat16>;
using bf16_pair = __hip_bfloat162;
#else
template <class T>
inline constexpr bool is_bf16 = is_same<T, __nv_bfloat16>;
using bf16_pair = __nv_bfloat162;
#endif

}  // namespace detail

/// Whether copying the bytes of a T copies its value. Specialise it for a type of yours that is not
/// trivially copyable only in name, such as a struct that holds a `__half2`.
template <class T>
struct is_bit_copyable {
  /// Make it true in a specialisation.
  static constexpr bool value =
      __is_trivially_copyable(T) || detail::is_one_of<T, __half2, detail::bf16_pair>;
};

/// The same, whatever T's qualifiers.
template <class T>
inline constexpr bool is_bit_copyable_v = is_bit_copyable<detail::remove_cv<T>>::value;

namespace detail {

template <class T>
WARPWISE_HOST_DEVICE constexpr void require_bit_copyable() {
  static_assert(
      is_bit_copyable_v<T>,
      "warpwise: the type must be trivially copyable, or specialise warpwise::is_bit_copyable for it");
}

template <class T>
WARPWISE_HOST_DEVICE constexpr T min(T a, T b) {
  return b < a ? b : a;
}

template <class T>
WARPWISE_HOST_DEVICE constexpr T max(T a, T b) {
  return a < b ? b : a;
}

WARPWISE_HOST_DEVICE constexpr bool is_power_of_two(int64_t n) { return n > 0 && (n & (n - 1)) == 0; }

WARPWISE_HOST_DEVICE constexpr int next_power_of_two(int n) {
  int power = 1;
  while (power < n) power *= 2;
  return power;
}

/// The largest power of two that divides n, up to `limit`.
WARPWISE_HOST_DEVICE constexpr int power_of_two_factor(uint64_t n, int limit) {
  const uint64_t capped = n | static_cast<uint64_t>(limit);
  return static_cast<int>(capped & (~capped + 1));
}

/// Room for a T that runs none of T's constructors.
template <class T>
union uninitialized {
  char nothing;
  T value;
  WARPWISE_HOST_DEVICE uninitialized() {}   // NOLINT(modernize-use-equals-default): that would be deleted
  WARPWISE_HOST_DEVICE ~uninitialized() {}  // NOLINT(modernize-use-equals-default)
};

/// The `sizeof(To)` bytes of `from` that start at Offset.
template <class To, int Offset, class From>
WARPWISE_HOST_DEVICE To extract_bytes(const From& from) {
  static_assert(Offset + sizeof(To) <= sizeof(From));
  uninitialized<To> result;
  WARPWISE_DETAIL_MEMCPY(static_cast<void*>(&result.value), reinterpret_cast<const char*>(&from) + Offset,
                         sizeof(To));
  return result.value;
}

/// Overwrites the bytes of `to` from Offset with those of `from`.
template <int Offset, class To, class From>
WARPWISE_HOST_DEVICE void insert_bytes(To& to, const From& from) {
  static_assert(Offset + sizeof(From) <= sizeof(To));
  WARPWISE_DETAIL_MEMCPY(reinterpret_cast<char*>(&to) + Offset, static_cast<const void*>(&from),
                         sizeof(From));
}

template <class To, class From>
WARPWISE_HOST_DEVICE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  return extract_bytes<To, 0>(from);
}

}  // namespace detail

/// The same bytes as another type of the same size, such as two `vec<T, 4>` as one `vec<T, 8>`. It costs no instruction.
template <class To, class From>
WARPWISE_HOST_DEVICE To reinterpret(const From& from) {
  static_assert(sizeof(To) == sizeof(From) && is_bit_copyable_v<To> && is_bit_copyable_v<From>,
                "warpwise: reinterpret takes trivially copyable types of one size");
  return detail::extract_bytes<To, 0>(from);
}

}  // namespace warpwise
