// Root-mean-square normalisation, alone or after adding to a residual.
#pragma once

#include <warpwise/kernels/row_launch.cuh>

namespace warpwise {
namespace detail {

/// A job for `map_rows`.
template <class T, bool AddsResidual>
struct rms_norm_job {
  using element = T;
  static constexpr int matrices_read = AddsResidual ? 2 : 1;

  matrix<T> out;
  matrix<T> residual;
  matrix<const T> in;
  const T* weights;
  float epsilon;
  float inverse_columns;

  /// The summary is the sum of squares.
  WARPWISE_DEVICE static float nothing() { return 0; }

  template <class Share>
  WARPWISE_DEVICE auto read(const Share& share, int64_t row) const {
    auto values = share.load(in.row(row), T{});
    if constexpr (AddsResidual) {
      const auto terms = share.load(residual.row(row), T{});
      WARPWISE_UNROLL
      for (int i = 0; i < Share::count; ++i) {
        accumulate(values[i], terms[i]);
        if (share.has(i)) share.store(residual.row(row), i, values[i]);
      }
    }
    return values;
  }

  template <class Share>
  WARPWISE_DEVICE auto read_again(const Share& share, int64_t row) const {
    return share.load(AddsResidual ? residual.row(row) : in.row(row), T{});
  }

  template <class Share>
  WARPWISE_DEVICE static void add(float& squares, const Share&, const typename Share::values& values) {
    WARPWISE_UNROLL
    for (const auto& piece : values) {
      float part = 0;
      WARPWISE_UNROLL
      for (const float x : convert<float>(piece)) part = fmaf(x, x, part);
      squares += part;
    }
  }

  WARPWISE_DEVICE static float merge(adjacent_lanes lanes, float own) { return lanes.reduce(own, op::sum); }

  template <class Share>
  WARPWISE_DEVICE auto read_weights(const Share& share) const {
    return share.load(weights, T{});
  }

  template <class Share, class Values>
  WARPWISE_DEVICE void write(const Share& share, int64_t row, const Values& values, const Values& its_weights,
                             float squares) const {
    const float scale = rsqrtf(fmaf(squares, inverse_columns, epsilon));
    WARPWISE_UNROLL
    for (int i = 0; i < Share::count; ++i) {
      if (!share.has(i)) break;
      auto x = convert<float>(values[i]);
      const auto weight = convert<float>(its_weights[i]);
      WARPWISE_UNROLL
      for (int j = 0; j < x.size(); ++j) x[j] = x[j] * scale * weight[j];
      share.store(out.row(row), i, convert<T>(x));
    }
  }
};

template <bool AddsResidual, class T>
status normalise(const matrix<T>& out, const matrix<T>& residual, const matrix<const T>& in, const T* weights,
                 float epsilon, cudaStream_t stream, const kernel_options& options) {
  require_float_elements<T>();
  const matrix<const T> weight_row{weights, 1, in.columns};
  const bool is_empty = in.rows == 0 || in.columns == 0;
  const status checked =
      first_error({check_row_mapping(out, in), check_row_mapping(residual, in), check_matrix(weight_row),
                   require_that(epsilon >= 0, "epsilon is negative or NaN"),
                   require_that(!AddsResidual || is_empty || out.data != residual.data,
                                "the output and the residual are the same memory")});
  if (!checked.ok() || is_empty) return checked;

  return launch_row_job(rms_norm_job<T, AddsResidual>{out, residual, in, weights, epsilon,
                                                      1.0F / static_cast<float>(in.columns)},
                        stream, options, residual, weight_row);
}

}  // namespace detail

/// `out = in / sqrt(mean(in * in) + epsilon) * weights` for each row, computed in f32 and rounded once. There is a weight for
/// each column. `out` may be `in`.
template <class T>
status rms_norm(const matrix<T>& out, const detail::non_deduced<matrix<const T>>& in,
                const detail::non_deduced<T>* weights, float epsilon, cudaStream_t stream,
                const kernel_options& options = {}) {
  return detail::normalise<false>(out, out, in, weights, epsilon, stream, options);
}

/// `residual += in`, then `rms_norm` of the residual as it was stored. `out` may be `in`.
template <class T>
status add_rms_norm(const matrix<T>& out, const matrix<T>& residual,
                    const detail::non_deduced<matrix<const T>>& in, const detail::non_deduced<T>* weights,
                    float epsilon, cudaStream_t stream, const kernel_options& options = {}) {
  return detail::normalise<true>(out, residual, in, weights, epsilon, stream, options);
}

}  // namespace warpwise
