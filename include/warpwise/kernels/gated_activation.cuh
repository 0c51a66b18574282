// The middle of a gated feed-forward layer: an activation of each row's first half, times its second half.
#pragma once

#include <warpwise/kernels/detail/exponential.cuh>
#include <warpwise/kernels/detail/launching.cuh>
#include <warpwise/rowwise.cuh>

namespace warpwise {

/// PyTorch's two forms of GELU.
enum class gelu_form { erf, tanh };

namespace kernels::detail {

/// x / (1 + 2^exponent). Unlike a tanh near -1, it keeps its relative accuracy where it is small.
WARPWISE_DEVICE float times_logistic(float x, float exponent) {
  return x * approximate_reciprocal(1 + approximate_exp2(exponent));
}

struct silu {
  WARPWISE_DEVICE float operator()(float x) const { return times_logistic(x, x * -log2_e); }
};

struct gelu_by_tanh {
  WARPWISE_DEVICE float operator()(float x) const {
    constexpr float linear = -2 * 0.7978845608028654 * log2_e, cubic = linear * 0.044715;
    return times_logistic(x, x * fmaf(x * x, cubic, linear));
  }
};

/// By Abramowitz and Stegun's 7.1.26, which is within 1.5e-7 of erf, and takes half the instructions of `erff`.
struct gelu_by_erf {
  WARPWISE_DEVICE float operator()(float x) const {
    const float t = approximate_reciprocal(fmaf(fabsf(x), 0.3275911F * 0.70710678F, 1));
    const float polynomial =
        ((((1.061405429F * t - 1.453152027F) * t + 1.421413741F) * t - 0.284496736F) * t + 0.254829592F) * t;
    const float tail = polynomial * approximate_exp2(fmaf(x * x, -log2_e / 2, -1));
    return x * (x < 0 ? tail : 1 - tail);
  }
};

/// In the place of the scales, for an output that is not quantised.
struct unscaled {};

template <class Activation, class Out, class Scales, class T>
struct gating_formula {
  matrix<Out> out;
  Scales scales;
  matrix<const T> gate;
  matrix<const T> up;

  template <class Row>
  WARPWISE_DEVICE void operator()(Row row) const {
    const auto g = row.load_raw(gate), u = row.load_raw(up);
    const auto y = map(Activation{}, convert<float>(g)) * u;
    if constexpr (std::is_same_v<Scales, unscaled>) {
      row.store(out, y);
    } else {
      row.store_quantized(out, scales, y);
    }
  }
};

template <class Activation, class Out, class Scales, class T>
status gate(const matrix<Out>& out, const Scales& scales, const matrix<const T>& in, cudaStream_t stream,
            const kernel_options& options) {
  require_float_elements<T>();
  const std::int64_t half = in.columns / 2;
  const status checked =
      first_error({validate(in), require_that(in.columns % 2 == 0 && out.columns == half,
                                              "the input's rows are not twice as long as the output's")});
  if (!checked.ok()) return checked;
  const gating_formula<Activation, Out, Scales, T> formula{out, scales, in.slice(0, half),
                                                           in.slice(half, half)};
  auto shape = shape_of(out, formula.gate, formula.up);
  if constexpr (!std::is_same_v<Scales, unscaled>)
    shape = shape.requiring(validate(scales, out)).beside(memory_of(scales, out));
  return for_each_row(shape.and_no_other(), stream, formula, options);
}

template <class... Arguments>
status gate_by_gelu(gelu_form form, const Arguments&... arguments) {
  return form == gelu_form::tanh ? gate<gelu_by_tanh>(arguments...) : gate<gelu_by_erf>(arguments...);
}

}  // namespace kernels::detail

/// `out = silu(first half of in) * second half of in` for each row, computed in f32 and rounded once. `out` may be either half.
template <class T>
status silu_mul(const matrix<T>& out, const kernels::detail::input<T>& in, cudaStream_t stream,
                const kernel_options& options = {}) {
  using namespace kernels::detail;
  return gate<silu>(out, unscaled{}, in, stream, options);
}

/// The same with GELU.
template <class T>
status gelu_mul(const matrix<T>& out, const kernels::detail::input<T>& in, gelu_form form,
                cudaStream_t stream, const kernel_options& options = {}) {
  using namespace kernels::detail;
  return gate_by_gelu(form, out, unscaled{}, in, stream, options);
}

/// `silu_mul`, whose result goes from f32 straight to fp8. The scales are any that `quantize_fp8` takes.
template <class Fp8, class Scales, class T>
status silu_mul_fp8(const matrix<Fp8>& out, const Scales& scales, const matrix<T>& in, cudaStream_t stream,
                    const kernel_options& options = {}) {
  using namespace kernels::detail;
  return gate<silu>(out, scales, matrix<const T>(in), stream, options);
}

/// `gelu_mul`, straight to fp8.
template <class Fp8, class Scales, class T>
status gelu_mul_fp8(const matrix<Fp8>& out, const Scales& scales, const matrix<T>& in, gelu_form form,
                    cudaStream_t stream, const kernel_options& options = {}) {
  return kernels::detail::gate_by_gelu(form, out, scales, matrix<const T>(in), stream, options);
}

}  // namespace warpwise
