#pragma once

#include <cmath>

#include <warpwise/kernels/exponential.cuh>
#include <warpwise/kernels/row_launch.cuh>

namespace warpwise {
namespace detail {

/// A job for `map_rows`. It computes each term twice, which is cheaper than holding it in f32.
template <class T>
struct softmax_job {
  using element = T;
  static constexpr int matrices_read = 1;
  struct summary {
    float maximum;
    /// Of the terms, relative to that maximum.
    float sum;
  };
  struct no_weights {};

  matrix<T> out;
  matrix<const T> in;
  /// log2(e) / temperature
  float scale;

  WARPWISE_DEVICE static summary nothing() { return {least_maximum, 0}; }

  template <class Share>
  WARPWISE_DEVICE auto read(const Share& share, int64_t row) const {
    return share.load(in.row(row), identity<T>(op::max));
  }

  template <class Share>
  WARPWISE_DEVICE auto read_again(const Share& share, int64_t row) const {
    return read(share, row);
  }

  template <class Share>
  WARPWISE_DEVICE void add(summary& so_far, const Share& share, const typename Share::values& values) const {
    auto largest = values[0];
    WARPWISE_UNROLL
    for (int i = 1; i < Share::count; ++i) largest = op::max(largest, values[i]);
    float maximum = so_far.maximum;
    WARPWISE_UNROLL
    for (const float x : convert<float>(largest)) maximum = op::max(maximum, x);

    so_far = {maximum, so_far.sum * softmax_term(so_far.maximum, maximum, scale)};
    WARPWISE_UNROLL
    for (int i = 0; i < Share::count; ++i) {
      if (!share.has(i)) break;
      WARPWISE_UNROLL
      for (const float x : convert<float>(values[i])) so_far.sum += softmax_term(x, maximum, scale);
    }
  }

  WARPWISE_DEVICE summary merge(adjacent_lanes lanes, summary own) const {
    const float maximum = lanes.reduce(own.maximum, op::max);
    return {maximum, lanes.reduce(own.sum * softmax_term(own.maximum, maximum, scale), op::sum)};
  }

  template <class Share>
  WARPWISE_DEVICE static no_weights read_weights(const Share&) {
    return {};
  }

  template <class Share>
  WARPWISE_DEVICE void write(const Share& share, int64_t row, const typename Share::values& values,
                             no_weights, summary all) const {
    const float inverse = inverse_or_zero(all.sum);
    WARPWISE_UNROLL
    for (int i = 0; i < Share::count; ++i) {
      if (!share.has(i)) break;
      auto terms = convert<float>(values[i]);
      WARPWISE_UNROLL
      for (float& x : terms) x = softmax_term(x, all.maximum, scale) * inverse;
      share.store(out.row(row), i, convert<T>(terms));
    }
  }
};

}  // namespace detail

/// The softmax of each row of `in / temperature`, computed in f32. A row of -inf gives zeros, and one with NaN or +inf gives
/// NaN. `out` may be `in`.
template <class T>
status softmax(const matrix<T>& out, const detail::non_deduced<matrix<const T>>& in, float temperature,
               cudaStream_t stream, const kernel_options& options = {}) {
  detail::require_float_elements<T>();
  const status checked =
      detail::first_error({detail::check_row_mapping(out, in),
                           detail::require_that(temperature >= 1e-30F && temperature <= 1e30F,
                                                "the temperature is not from 1e-30 to 1e30")});
  if (!checked.ok() || in.rows == 0 || in.columns == 0) return checked;
  return detail::launch_row_job(detail::softmax_job<T>{out, in, detail::log2_e / temperature}, stream,
                                options);
}

}  // namespace warpwise
