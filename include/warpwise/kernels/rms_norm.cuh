// Root-mean-square normalisation: alone or after adding to a residual, and either of those quantised.
#pragma once

#include <warpwise/kernels/detail/launching.cuh>
#include <warpwise/kernels/detail/row_output.cuh>
#include <warpwise/kernels/norm_weights.cuh>

namespace warpwise {
namespace kernels::detail {

template <class Output, class In, class Weights>
struct rms_norm_formula {
  Output out;
  In in;
  Weights weights;
  float epsilon;

  template <class Row>
  WARPWISE_DEVICE void operator()(Row row) const {
    const auto x = row.load(in);
    const auto w = weights_ahead(row, weights);
    const float scale = rsqrtf(row.mean_square(x) + epsilon);
    out.store(row, x * scale * w());
  }
};

template <class Output, class Residual, class T, class Weights>
struct add_rms_norm_formula {
  Output out;
  matrix<Residual> residual;
  matrix<const T> in;
  Weights weights;
  float epsilon;

  template <class Row>
  WARPWISE_DEVICE void operator()(Row row) const {
    const auto sum = row.load_raw(in) + row.load_raw(residual);
    const auto w = weights_ahead(row, weights);

    const auto x = convert<float>(row.store(residual, sum));
    const float scale = rsqrtf(row.mean_square(x) + epsilon);
    out.store(row, x * scale * w());
  }
};

template <class Output, class In, class Given>
status normalise(const Output& out, const In& in, const Given& given, float epsilon, cudaStream_t stream,
                 const kernel_options& options) {
  using element = std::remove_cv_t<typename In::element_type>;
  require_float_elements<element>();
  auto weights = weights_for<element>(given);
  const auto shape =
      out.add_scales(with_weights(shape_of(in, out.values), weights).requiring(check_epsilon(epsilon)));
  return for_each_row(shape.and_no_other(), stream,
                      rms_norm_formula<Output, In, decltype(weights)>{out, in, weights, epsilon}, options);
}

template <class Output, class Residual, class T, class Given>
status add_and_normalise(const Output& out, const matrix<Residual>& residual, const matrix<const T>& in,
                         const Given& given, float epsilon, cudaStream_t stream,
                         const kernel_options& options) {
  require_float_elements<T>();
  static_assert(std::is_same_v<Residual, T> || std::is_same_v<Residual, float>,
                "warpwise: the residual has the input's type or float");
  auto weights = weights_for<T>(given);
  const status checked =
      first_error({check_epsilon(epsilon),
                   require_that(!overlaps(out.values, residual), "the output overlaps the residual")});
  const auto shape =
      out.add_scales(with_weights(shape_of(in, out.values, residual), weights).requiring(checked));
  return for_each_row(
      shape.and_no_other(), stream,
      add_rms_norm_formula<Output, Residual, T, decltype(weights)>{out, residual, in, weights, epsilon},
      options);
}

}  // namespace kernels::detail

/// `out = in / sqrt(mean(in * in) + epsilon) * weights` for each row, computed in f32 and rounded once. `out` may be `in`. The weights
/// are a pointer to one T or float for each column, `one_plus` of such a pointer, or `no_weights`.
template <class T, class Weights = const T*>
status rms_norm(const matrix<T>& out, const kernels::detail::input<T>& in, const Weights& weights,
                float epsilon, cudaStream_t stream, const kernel_options& options = {}) {
  using namespace kernels::detail;
  return normalise(plain_output<matrix<T>>{out}, in, weights, epsilon, stream, options);
}

/// The same for each head.
template <class T, class Weights = const T*>
status rms_norm(const head_matrix<T>& out, const kernels::detail::input_heads<T>& in, const Weights& weights,
                float epsilon, cudaStream_t stream, const kernel_options& options = {}) {
  using namespace kernels::detail;
  return normalise(plain_output<head_matrix<T>>{out}, in, weights, epsilon, stream, options);
}

/// `rms_norm`, whose result goes from f32 straight to fp8. The scales are any that `quantize_fp8` takes.
template <class Fp8, class Scales, class T, class Weights>
status rms_norm_fp8(const matrix<Fp8>& out, const Scales& scales, const matrix<T>& in, const Weights& weights,
                    float epsilon, cudaStream_t stream, const kernel_options& options = {}) {
  using namespace kernels::detail;
  return normalise(quantized_output<Fp8, Scales>{out, scales}, matrix<const T>(in), weights, epsilon, stream,
                   options);
}

/// `residual += in`, then `rms_norm` of the residual as it was stored. The residual is of T or float. `out` may be `in`.
template <class T, class Residual = T, class Weights = const T*>
status add_rms_norm(const matrix<T>& out, const matrix<Residual>& residual,
                    const kernels::detail::input<T>& in, const Weights& weights, float epsilon,
                    cudaStream_t stream, const kernel_options& options = {}) {
  using namespace kernels::detail;
  return add_and_normalise(plain_output<matrix<T>>{out}, residual, in, weights, epsilon, stream, options);
}

/// `add_rms_norm`, straight to fp8.
template <class Fp8, class Scales, class Residual, class T = Residual, class Weights = const T*>
status add_rms_norm_fp8(const matrix<Fp8>& out, const Scales& scales, const matrix<Residual>& residual,
                        const matrix<T>& in, const Weights& weights, float epsilon, cudaStream_t stream,
                        const kernel_options& options = {}) {
  using namespace kernels::detail;
  return add_and_normalise(quantized_output<Fp8, Scales>{out, scales}, residual, matrix<const T>(in), weights,
                           epsilon, stream, options);
}

/// `rms_norm`, straight to fp4. The scales are any that `quantize_fp4` takes.
template <class Fp4, class Scales, class T, class Weights>
status rms_norm_fp4(const matrix<Fp4>& out, const Scales& scales, const matrix<T>& in, const Weights& weights,
                    float epsilon, cudaStream_t stream, const kernel_options& options = {}) {
  using namespace kernels::detail;
  return normalise(fp4_output(out, scales), matrix<const T>(in), weights, epsilon, stream, options);
}

/// `add_rms_norm`, straight to fp4.
template <class Fp4, class Scales, class Residual, class T = Residual, class Weights = const T*>
status add_rms_norm_fp4(const matrix<Fp4>& out, const Scales& scales, const matrix<Residual>& residual,
                        const matrix<T>& in, const Weights& weights, float epsilon, cudaStream_t stream,
                        const kernel_options& options = {}) {
  using namespace kernels::detail;
  return add_and_normalise(fp4_output(out, scales), residual, matrix<const T>(in), weights, epsilon, stream,
                           options);
}

}  // namespace warpwise
