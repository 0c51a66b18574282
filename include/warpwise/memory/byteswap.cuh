#pragma once

#include <warpwise/core/traits.cuh>
#include <warpwise/isa.cuh>

namespace warpwise {

/// An integer with its bytes in reverse order. One instruction per 32 bits.
template <class T>
WARPWISE_DEVICE T byteswap(T value) {
  static_assert(detail::is_integer<T>, "warpwise: byteswap takes an integer of 8 to 64 bits");
  const auto low = static_cast<unsigned>(value);
  if constexpr (sizeof(T) == 1) {
    return value;
  } else if constexpr (sizeof(T) == 2) {
    return static_cast<T>(isa::permute_bytes(low, 0, 0x4401));
  } else if constexpr (sizeof(T) == 4) {
    return static_cast<T>(isa::permute_bytes(low, 0, 0x0123));
  } else {
    const auto high = static_cast<unsigned>(static_cast<detail::uint64_t>(value) >> 32);
    return static_cast<T>(static_cast<detail::uint64_t>(byteswap(low)) << 32 | byteswap(high));
  }
}

}  // namespace warpwise
