#pragma once

#include <warpwise/kernels/detail/launching.cuh>
#include <warpwise/kernels/norm_weights.cuh>
#include <warpwise/rowwise.cuh>

namespace warpwise {
namespace kernels::detail {

template <template <class> class Matrix, class T, class Weights, class Bias>
struct layer_norm_formula {
  Matrix<T> out;
  Matrix<const T> in;
  Weights weights;
  const Bias* biases;
  float epsilon;

  template <class Row>
  WARPWISE_DEVICE void operator()(Row row) const {
    auto x = row.load(in);
    // The variance has a reduction of its own: from the mean of squares it would be lost in a row with a large mean.
    x -= row.mean(x);
    const auto w = weights_ahead(row, weights);
    const auto b = row.load_ahead(biases, biases != nullptr ? row.size() : 0);
    // What is left of the mean is the first sum's rounding error. In a row that is nearly constant it is as large as the deviations.
    const auto [left, square] = row.mean(tuple{x, x * x});
    const float scale = rsqrtf(fmaxf(fmaf(-left, left, square), 0) + epsilon);
    const auto weighted = (x - left) * w();
    // Left to itself, the compiler fuses the last product in some layouts and not in others.
    row.store(out, fma(weighted, scale, b()));
  }
};

template <template <class> class Matrix, class T, class Given, class Bias>
status standardise(const Matrix<T>& out, const Matrix<const T>& in, const Given& given, const Bias* biases,
                   float epsilon, cudaStream_t stream, const kernel_options& options) {
  require_float_elements<T>();
  auto weights = weights_for<T>(given);
  auto shape = with_weights(shape_of(in, out), weights).requiring(check_epsilon(epsilon));
  if (biases != nullptr) shape = shape.with(biases);
  return for_each_row(
      shape.and_no_other(), stream,
      layer_norm_formula<Matrix, T, decltype(weights), Bias>{out, in, weights, biases, epsilon}, options);
}

}  // namespace kernels::detail

/// `out = (in - mean) / sqrt(variance + epsilon) * weights + biases` for each row, computed in f32 and rounded once. The weights are
/// any that `rms_norm` takes. The biases have their type, or are null. A constant row gives the biases. `out` may be `in`.
template <class T, class Weights = const T*>
status layer_norm(const matrix<T>& out, const kernels::detail::input<T>& in, const Weights& weights,
                  const typename kernels::detail::weight_type<T, Weights>::type* biases, float epsilon,
                  cudaStream_t stream, const kernel_options& options = {}) {
  return kernels::detail::standardise<matrix, T>(out, in, weights, biases, epsilon, stream, options);
}

/// The same for each head.
template <class T, class Weights = const T*>
status layer_norm(const head_matrix<T>& out, const kernels::detail::input_heads<T>& in,
                  const Weights& weights,
                  const typename kernels::detail::weight_type<T, Weights>::type* biases, float epsilon,
                  cudaStream_t stream, const kernel_options& options = {}) {
  return kernels::detail::standardise<head_matrix, T>(out, in, weights, biases, epsilon, stream, options);
}

}  // namespace warpwise
