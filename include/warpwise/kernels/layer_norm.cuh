// Layer normalisation, with a result of the input's type or in fp8 or fp4.
#pragma once

#include <warpwise/kernels/detail/launching.cuh>
#include <warpwise/kernels/detail/row_output.cuh>
#include <warpwise/kernels/norm_weights.cuh>

namespace warpwise {
namespace kernels::detail {

template <class Output, class In, class Weights, class Bias>
struct layer_norm_formula {
  /// The values, weights and biases of a long row of 16-bit floats leave no register for the scales.
  static constexpr bool needs_more_registers = Output::is_quantized && sizeof(typename In::element_type) == 2;

  Output out;
  In in;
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
    out.store(row, fma(weighted, scale, b()));
  }
};

template <class Output, class In, class Given, class Bias>
status standardise(const Output& out, const In& in, const Given& given, const Bias* biases, float epsilon,
                   cudaStream_t stream, const kernel_options& options) {
  using element = std::remove_cv_t<typename In::element_type>;
  require_float_elements<element>();
  auto weights = weights_for<element>(given);
  auto shape = with_weights(shape_of(in, out.values), weights).requiring(check_epsilon(epsilon));
  if (biases != nullptr) shape = shape.with(biases);
  return for_each_row(
      out.add_scales(shape).and_no_other(), stream,
      layer_norm_formula<Output, In, decltype(weights), Bias>{out, in, weights, biases, epsilon}, options);
}

}  // namespace kernels::detail

/// `out = (in - mean) / sqrt(variance + epsilon) * weights + biases` for each row, computed in f32 and rounded once. The weights are
/// any that `rms_norm` takes. The biases have their type, or are null. A constant row gives the biases. `out` may be `in`.
template <class T, class Weights = const T*>
status layer_norm(const matrix<T>& out, const kernels::detail::input<T>& in, const Weights& weights,
                  const typename kernels::detail::weight_type<T, Weights>::type* biases, float epsilon,
                  cudaStream_t stream, const kernel_options& options = {}) {
  using namespace kernels::detail;
  return standardise(plain_output<matrix<T>>{out}, in, weights, biases, epsilon, stream, options);
}

/// The same for each head.
template <class T, class Weights = const T*>
status layer_norm(const head_matrix<T>& out, const kernels::detail::input_heads<T>& in,
                  const Weights& weights,
                  const typename kernels::detail::weight_type<T, Weights>::type* biases, float epsilon,
                  cudaStream_t stream, const kernel_options& options = {}) {
  using namespace kernels::detail;
  return standardise(plain_output<head_matrix<T>>{out}, in, weights, biases, epsilon, stream, options);
}

/// `layer_norm`, whose result goes from f32 straight to fp8. The scales are any that `quantize_fp8` takes.
template <class Fp8, class Scales, class T, class Weights>
status layer_norm_fp8(const matrix<Fp8>& out, const Scales& scales, const matrix<T>& in,
                      const Weights& weights,
                      const typename kernels::detail::weight_type<T, Weights>::type* biases, float epsilon,
                      cudaStream_t stream, const kernel_options& options = {}) {
  using namespace kernels::detail;
  return standardise(quantized_output<Fp8, Scales>{out, scales}, matrix<const T>(in), weights, biases,
                     epsilon, stream, options);
}

/// `layer_norm`, straight to fp4. The scales are any that `quantize_fp4` takes.
template <class Fp4, class Scales, class T, class Weights>
status layer_norm_fp4(const matrix<Fp4>& out, const Scales& scales, const matrix<T>& in,
                      const Weights& weights,
                      const typename kernels::detail::weight_type<T, Weights>::type* biases, float epsilon,
                      cudaStream_t stream, const kernel_options& options = {}) {
  using namespace kernels::detail;
  return standardise(fp4_output(out, scales), matrix<const T>(in), weights, biases, epsilon, stream, options);
}

}  // namespace warpwise
