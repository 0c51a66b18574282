#pragma once

#include <cstdint>

#include <warpwise/core/target.cuh>

namespace warpwise {

/// Divides numbers below 2^31 by one from 1 to 2^31 that the host knows, with a multiplication and a shift.
class divisor {
 public:
  divisor() = default;

  /// Finds the multiplier and the shift.
  explicit constexpr divisor(std::uint32_t value) : value_(value) {
    while (std::uint64_t{1} << (shift_ - 31) < value) ++shift_;
    multiplier_ = static_cast<std::uint32_t>(((std::uint64_t{1} << shift_) + value - 1) / value);
  }

  /// What it divides by.
  WARPWISE_HOST_DEVICE constexpr std::uint32_t value() const { return value_; }

  /// `n / value()`, for n below 2^31.
  WARPWISE_HOST_DEVICE constexpr std::uint32_t divide(std::uint32_t n) const {
    return static_cast<std::uint32_t>(std::uint64_t{n} * multiplier_ >> shift_);
  }

 private:
  std::uint32_t value_ = 1;
  std::uint32_t multiplier_ = 1U << 31;
  int shift_ = 31;
};

}  // namespace warpwise
