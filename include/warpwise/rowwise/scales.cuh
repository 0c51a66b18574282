// Where a quantised store keeps its scales. An fp8 value stands for itself times its scale.
//
// A scale that is computed is `max(|values|, 1e-10) * (1 / largest)`, where the largest fp8 is 448 for e4m3 and 57,344 for e5m2.
// Only finite values count: an infinity saturates to the largest fp8, and NaN stays NaN.
#pragma once

#include <cfloat>
#include <climits>

#include <warpwise/float_formats.cuh>
#include <warpwise/host.cuh>
#include <warpwise/memory.cuh>

namespace warpwise {

/// How many values of a row share one of `group_scales`.
inline constexpr int fp8_group_size = 128;

/// What is done to a computed scale.
enum class scale_rounding {
  none,
  /// Up to a power of two, which is at least 2^-42 for e4m3.
  power_of_two
};

/// How the matrix of `group_scales` lies.
enum class scale_layout {
  row_major,
  /// The matrix is the transpose: a row of it for each group of columns. DeepGEMM reads this, with a stride that is a multiple of 4.
  column_major,
  /// The values are several matrices of equal height, one for each expert, and each has a `column_major` matrix of its own. Those lie
  /// one below another, so the scales have a column for each row of one expert. DeepGEMM's masked products read this.
  column_major_batched
};

/// A scale is computed for every 128 values of a row; the last group may be shorter. A plain `matrix<float>` stands for the
/// defaults, and takes a few instructions less.
struct group_scales {
  /// Where the scales go.
  matrix<float> values;
  /// By default they are not rounded.
  scale_rounding rounding = scale_rounding::none;
  /// By default a row of scales for each row of values.
  scale_layout layout = scale_layout::row_major;
};

/// A scale is computed for each row.
struct row_scales {
  /// Where the scales go, in device memory.
  float* values = nullptr;
  /// By default they are not rounded.
  scale_rounding rounding = scale_rounding::none;
};

/// One scale for all is read from device memory. Values too large for it saturate.
struct tensor_scale {
  /// In device memory.
  const float* value = nullptr;
};

namespace detail {

template <class T>
WARPWISE_HOST_DEVICE constexpr void require_fp8() {
  static_assert(is_one_of<T, __nv_fp8_e4m3, __nv_fp8_e5m2>,
                "warpwise: quantised values are __nv_fp8_e4m3 or __nv_fp8_e5m2");
}

/// The magnitude is finite, or NaN if there is none.
template <class Fp8>
WARPWISE_DEVICE float scale_for(float magnitude, scale_rounding rounding) {
  require_fp8<Fp8>();
  // The floor keeps the scale of zeros from being zero.
  constexpr float largest = is_same<Fp8, __nv_fp8_e4m3> ? 448 : 57344, least_magnitude = 1e-10F;
  const unsigned dropped = rounding == scale_rounding::power_of_two ? 0x7f'ffff : 0;
  return __uint_as_float((__float_as_uint(fmaxf(magnitude, least_magnitude) * (1 / largest)) + dropped) &
                         ~dropped);
}

}  // namespace detail

/// How many values a row of the matrix holds, which for fp4 is twice its columns.
template <class Matrix>
WARPWISE_HOST_DEVICE constexpr std::int64_t value_columns(const Matrix& values) {
  // Unsigned, because the matrix may not have been validated yet.
  constexpr unsigned in_element = detail::is_packed<detail::remove_cv<typename Matrix::element_type>> ? 2 : 1;
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(values.columns) * in_element);
}

/// `fabsf(x)`, but NaN for an infinity, so that a maximum of these is that of the finite values. It takes one instruction.
WARPWISE_DEVICE float finite_magnitude(float x) { return fmaf(x, 0, fabsf(x)); }

/// The scale for values of up to that magnitude, which should be a maximum of `finite_magnitude`. The scale is always finite.
template <class Fp8>
WARPWISE_DEVICE float fp8_scale(float magnitude, scale_rounding rounding = scale_rounding::none) {
  return detail::scale_for<Fp8>(magnitude > FLT_MAX ? FLT_MAX : magnitude, rounding);
}

/// The memory of the scales of that matrix of quantised values, for `row_shape::beside`.
template <class Fp8>
matrix<float> memory_of(const group_scales& scales, const matrix<Fp8>&) {
  return scales.values;
}

/// The same for the defaults.
template <class Fp8>
matrix<float> memory_of(const matrix<float>& scales, const matrix<Fp8>&) {
  return scales;
}

/// The same for a scale in each row.
template <class Fp8>
matrix<float> memory_of(const row_scales& scales, const matrix<Fp8>& values) {
  return {scales.values, values.rows, 1};
}

/// The same for one scale, which is only read.
template <class Fp8>
matrix<const float> memory_of(const tensor_scale& scale, const matrix<Fp8>&) {
  return {scale.value, 1, 1};
}

namespace detail {

template <class Scales, class Fp8>
status check_memory_of(const Scales& scales, const matrix<Fp8>& values) {
  const auto memory = memory_of(scales, values);
  return first_error(
      {validate(memory), require_that(!overlaps(memory, values), "the scales overlap the quantised values")});
}

}  // namespace detail

/// Whether the scales suit that matrix of quantised values.
template <class Fp8>
status validate(const group_scales& scales, const matrix<Fp8>& values) {
  const matrix<float>& all = scales.values;
  const std::int64_t groups = values.columns / fp8_group_size + (values.columns % fp8_group_size != 0);
  const auto has_shape = [&](std::int64_t rows, std::int64_t columns) {
    return all.rows == rows && all.columns == columns;
  };
  const bool has_experts = all.columns > 0 && values.rows % all.columns == 0 && values.rows <= INT_MAX &&
                           groups <= INT_MAX && all.rows == values.rows / all.columns * groups;
  const bool fits = scales.layout == scale_layout::row_major ? has_shape(values.rows, groups)
                    : scales.layout == scale_layout::column_major
                        ? has_shape(groups, values.rows)
                        : has_experts || (values.empty() && all.empty());
  return first_error({detail::check_memory_of(scales, values),
                      require_that(fits, "there is not one scale for every 128 values of each row")});
}

/// The same for the defaults.
template <class Fp8>
status validate(const matrix<float>& scales, const matrix<Fp8>& values) {
  return validate(group_scales{scales}, values);
}

/// The same for a scale in each row.
template <class Fp8>
status validate(const row_scales& scales, const matrix<Fp8>& values) {
  return detail::check_memory_of(scales, values);
}

/// The same for one scale.
template <class Fp8>
status validate(const tensor_scale& scale, const matrix<Fp8>& values) {
  return detail::check_memory_of(scale, values);
}

}  // namespace warpwise
