// Root-mean-square normalisation: alone, after adding to a residual, and then quantised.
#pragma once

#include <warpwise/kernels/detail/launching.cuh>
#include <warpwise/kernels/norm_weights.cuh>
#include <warpwise/rowwise.cuh>

namespace warpwise {
namespace kernels::detail {

template <class T, class Weights>
struct rms_norm_formula {
  matrix<T> out;
  matrix<const T> in;
  Weights weights;
  float epsilon;

  template <class Row>
  WARPWISE_DEVICE void operator()(Row row) const {
    const auto x = row.load(in);
    const auto w = weights_ahead(row, weights);
    const float scale = rsqrtf(row.mean_square(x) + epsilon);
    row.store(out, x * scale * w());
  }
};

template <class T, class Weights>
struct add_rms_norm_formula {
  matrix<T> out;
  matrix<T> residual;
  matrix<const T> in;
  Weights weights;
  float epsilon;

  template <class Row>
  WARPWISE_DEVICE void operator()(Row row) const {
    const auto sum = row.load_raw(in) + row.load_raw(residual);
    const auto w = weights_ahead(row, weights);

    const auto x = convert<float>(row.store(residual, sum));
    const float scale = rsqrtf(row.mean_square(x) + epsilon);
    row.store(out, x * scale * w());
  }
};

template <class Fp8, class Scales, class T, class Weights>
struct add_rms_norm_fp8_formula {
  matrix<Fp8> out;
  Scales scales;
  matrix<T> residual;
  matrix<const T> in;
  Weights weights;
  float epsilon;

  template <class Row>
  WARPWISE_DEVICE void operator()(Row row) const {
    const auto sum = row.load_raw(in) + row.load_raw(residual);
    const auto w = weights_ahead(row, weights);

    const auto x = convert<float>(row.store(residual, sum));
    const float scale = rsqrtf(row.mean_square(x) + epsilon);
    row.store_quantized(out, scales, x * scale * w());
  }
};

template <class T, class Out>
status check_residual(const matrix<T>& residual, const matrix<Out>& out) {
  return require_that(!overlaps(out, residual), "the output overlaps the residual");
}

template <class T, class Weights>
status normalise(const matrix<T>& out, const matrix<const T>& in, Weights weights, float epsilon,
                 cudaStream_t stream, const kernel_options& options) {
  require_float_elements<T>();
  const auto shape = shape_of(in, out, data_of<T>(weights)).requiring(check_epsilon(epsilon));
  return for_each_row(shape.and_no_other(), stream, rms_norm_formula<T, Weights>{out, in, weights, epsilon},
                      options);
}

template <class T, class Weights>
status add_and_normalise(const matrix<T>& out, const matrix<T>& residual, const matrix<const T>& in,
                         Weights weights, float epsilon, cudaStream_t stream, const kernel_options& options) {
  require_float_elements<T>();
  const auto shape = shape_of(in, out, residual, data_of<T>(weights))
                         .requiring(first_error({check_epsilon(epsilon), check_residual(residual, out)}));
  return for_each_row(shape.and_no_other(), stream,
                      add_rms_norm_formula<T, Weights>{out, residual, in, weights, epsilon}, options);
}

template <class Fp8, class Scales, class T, class Weights>
status add_normalise_and_quantize(const matrix<Fp8>& out, const Scales& scales, const matrix<T>& residual,
                                  const matrix<const T>& in, Weights weights, float epsilon,
                                  cudaStream_t stream, const kernel_options& options) {
  require_float_elements<T>();
  const auto shape = shape_of(in, out, residual, data_of<T>(weights))
                         .requiring(first_error(
                             {validate(scales, out), check_epsilon(epsilon), check_residual(residual, out)}))
                         .beside(memory_of(scales, out));
  return for_each_row(
      shape.and_no_other(), stream,
      add_rms_norm_fp8_formula<Fp8, Scales, T, Weights>{out, scales, residual, in, weights, epsilon},
      options);
}

}  // namespace kernels::detail

/// `out = in / sqrt(mean(in * in) + epsilon) * weights` for each row, computed in f32 and rounded once. There is a weight for
/// each column. `out` may be `in`.
template <class T>
status rms_norm(const matrix<T>& out, const kernels::detail::input<T>& in,
                const kernels::detail::non_deduced<T>* weights, float epsilon, cudaStream_t stream,
                const kernel_options& options = {}) {
  return kernels::detail::normalise(out, in, weights, epsilon, stream, options);
}

/// The same with `1 + weights`.
template <class T>
status rms_norm(const matrix<T>& out, const kernels::detail::input<T>& in, one_plus<T> weights, float epsilon,
                cudaStream_t stream, const kernel_options& options = {}) {
  return kernels::detail::normalise(out, in, weights, epsilon, stream, options);
}

/// `residual += in`, then `rms_norm` of the residual as it was stored. `out` may be `in`.
template <class T>
status add_rms_norm(const matrix<T>& out, const matrix<T>& residual, const kernels::detail::input<T>& in,
                    const kernels::detail::non_deduced<T>* weights, float epsilon, cudaStream_t stream,
                    const kernel_options& options = {}) {
  return kernels::detail::add_and_normalise(out, residual, in, weights, epsilon, stream, options);
}

/// The same with `1 + weights`.
template <class T>
status add_rms_norm(const matrix<T>& out, const matrix<T>& residual, const kernels::detail::input<T>& in,
                    one_plus<T> weights, float epsilon, cudaStream_t stream,
                    const kernel_options& options = {}) {
  return kernels::detail::add_and_normalise(out, residual, in, weights, epsilon, stream, options);
}

/// `add_rms_norm`, whose result goes from f32 straight to fp8. The scales are any that `quantize_fp8` takes.
template <class Fp8, class Scales, class T>
status add_rms_norm_fp8(const matrix<Fp8>& out, const Scales& scales, const matrix<T>& residual,
                        const kernels::detail::input<T>& in, const kernels::detail::non_deduced<T>* weights,
                        float epsilon, cudaStream_t stream, const kernel_options& options = {}) {
  return kernels::detail::add_normalise_and_quantize(out, scales, residual, in, weights, epsilon, stream,
                                                     options);
}

/// The same with `1 + weights`.
template <class Fp8, class Scales, class T>
status add_rms_norm_fp8(const matrix<Fp8>& out, const Scales& scales, const matrix<T>& residual,
                        const kernels::detail::input<T>& in, one_plus<T> weights, float epsilon,
                        cudaStream_t stream, const kernel_options& options = {}) {
  return kernels::detail::add_normalise_and_quantize(out, scales, residual, in, weights, epsilon, stream,
                                                     options);
}

}  // namespace warpwise
