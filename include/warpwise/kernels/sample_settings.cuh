// What `sample` is told about each row.
#pragma once

#include <cstdint>

#include <warpwise/kernels/integers.cuh>

namespace warpwise {

/// One number for all rows, to which it converts, or what `per_row` or `on_device` gives.
template <class T>
struct row_setting {
  /// The number, unless it is on the device.
  T value{};
  /// If so, row i takes `values[i * stride]` when the kernel runs.
  bool is_on_device = false;
  /// False only for a seed that has not been set.
  bool is_set = true;
  /// Whether the ints on the device are the lower halves of int64.
  bool is_wide = false;
  const T* values = nullptr;  ///< In device memory.
  std::int64_t stride = 0;    ///< 0 gives all rows the same.

  /// One number from the host.
  constexpr row_setting(T for_all) : value(for_all) {}
  /// `per_row` and `on_device` call it.
  constexpr row_setting(const T* first, std::int64_t step)
      : is_on_device(true), values(first), stride(step) {}

  /// A setting of ints also takes int64 on the device.
  template <class Wide,
            std::enable_if_t<std::is_same_v<T, int> && kernels::detail::is_wide_index<Wide>, int> = 0>
  row_setting(const row_setting<Wide>& other)
      : value(static_cast<int>(std::clamp<Wide>(other.value, INT_MIN, INT_MAX))),
        is_on_device(other.is_on_device),
        is_wide(true),
        values(reinterpret_cast<const int*>(other.values)),
        stride(2 * other.stride) {}

  /// The default of a seed.
  static constexpr row_setting unset() {
    row_setting result(T{});
    result.is_set = false;
    return result;
  }
};

/// One number for each row, in device memory.
template <class T>
constexpr row_setting<T> per_row(const T* values) {
  return {values, 1};
}

/// One number for all rows, in device memory, so that it can change between the replays of a graph.
template <class T>
constexpr row_setting<T> on_device(const T* value) {
  return {value, 0};
}

/// They apply in this order. A number given on the host must be in its range; one in device memory that is not counts as the
/// nearest that is, and NaN as the default, or for a temperature as 0.
struct sample_settings {
  /// Bit `i % 32` of word `i / 32` allows token i. Empty allows all. A matrix of one row, or with a stride of 0, gives
  /// every row the same.
  matrix<const std::uint32_t> allowed;
  /// At least 0, which takes the best token.
  row_setting<float> temperature = 1.0F;
  /// Keeps the best k. 0 or less keeps all.
  row_setting<int> top_k = 0;
  /// From 0 to 1. Keeps the fewest best tokens that hold this share of what top-k kept, and at least one.
  row_setting<float> top_p = 1.0F;
  /// From 0 to 1. Keeps the tokens that are at least this many times as likely as the best.
  row_setting<float> min_p = 0.0F;
  /// The key of Philox4x32-10. It must be set, unless a setting on the host leaves only the best token. With one seed for all, each
  /// row draws its own random numbers. With `per_row` seeds, a row draws the same at any place in any batch.
  row_setting<std::uint64_t> seed = row_setting<std::uint64_t>::unset();
  /// The counter of the random numbers: give each step a new one.
  row_setting<std::uint64_t> offset = 0;
  /// Unless it is null, gets for each row the natural logarithm of its token's probability after the mask and the temperature,
  /// and before the filters. A temperature of 0 counts as 1 here.
  float* log_probabilities = nullptr;
};

}  // namespace warpwise
