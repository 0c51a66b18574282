// The middle of a gated feed-forward layer: an activation of each row's first half, times its second half.
#pragma once

#include <warpwise/kernels/detail/launching.cuh>
#include <warpwise/kernels/detail/row_output.cuh>

namespace warpwise {

/// PyTorch's two forms of GELU.
enum class gelu_form { erf, tanh };

namespace kernels::detail {

enum class activation { silu, gelu, gelu_tanh };

template <activation Activation, class Output, class T>
struct gating_formula {
  Output out;
  matrix<const T> gate;
  matrix<const T> up;

  template <class Row>
  WARPWISE_DEVICE void operator()(Row row) const {
    const auto g = row.load_raw(gate), u = row.load_raw(up);
    out.store(row, activate(convert<float>(g)) * u);
  }

 private:
  template <class Values>
  WARPWISE_DEVICE static Values activate(const Values& x) {
    if constexpr (Activation == activation::silu) {
      return silu(x);
    } else if constexpr (Activation == activation::gelu) {
      return gelu(x);
    } else {
      return gelu_tanh(x);
    }
  }
};

template <activation Activation, class Output, class T>
status gate(const Output& out, const matrix<const T>& in, cudaStream_t stream,
            const kernel_options& options) {
  require_float_elements<T>();
  const std::int64_t half = in.columns / 2;
  const status checked =
      first_error({validate(in), require_that(in.columns % 2 == 0 && value_columns(out.values) == half,
                                              "the input's rows are not twice as long as the output's")});
  if (!checked.ok()) return checked;
  const gating_formula<Activation, Output, T> formula{out, in.slice(0, half), in.slice(half, half)};
  return for_each_row(out.add_scales(shape_of(out.values, formula.gate, formula.up)).and_no_other(), stream,
                      formula, options);
}

template <class... Arguments>
status gate_by_gelu(gelu_form form, const Arguments&... arguments) {
  return form == gelu_form::tanh ? gate<activation::gelu_tanh>(arguments...)
                                 : gate<activation::gelu>(arguments...);
}

}  // namespace kernels::detail

/// `out = silu(first half of in) * second half of in` for each row, computed in f32 and rounded once. `out` may be either half.
template <class T>
status silu_mul(const matrix<T>& out, const kernels::detail::input<T>& in, cudaStream_t stream,
                const kernel_options& options = {}) {
  using namespace kernels::detail;
  return gate<activation::silu>(plain_output<matrix<T>>{out}, in, stream, options);
}

/// The same with GELU.
template <class T>
status gelu_mul(const matrix<T>& out, const kernels::detail::input<T>& in, gelu_form form,
                cudaStream_t stream, const kernel_options& options = {}) {
  using namespace kernels::detail;
  return gate_by_gelu(form, plain_output<matrix<T>>{out}, in, stream, options);
}

/// `silu_mul`, whose result goes from f32 straight to fp8. The scales are any that `quantize_fp8` takes.
template <class Fp8, class Scales, class T>
status silu_mul_fp8(const matrix<Fp8>& out, const Scales& scales, const matrix<T>& in, cudaStream_t stream,
                    const kernel_options& options = {}) {
  using namespace kernels::detail;
  return gate<activation::silu>(quantized_output<Fp8, Scales>{out, scales}, matrix<const T>(in), stream,
                                options);
}

/// `gelu_mul`, straight to fp8.
template <class Fp8, class Scales, class T>
status gelu_mul_fp8(const matrix<Fp8>& out, const Scales& scales, const matrix<T>& in, gelu_form form,
                    cudaStream_t stream, const kernel_options& options = {}) {
  using namespace kernels::detail;
  return gate_by_gelu(form, quantized_output<Fp8, Scales>{out, scales}, matrix<const T>(in), stream, options);
}

/// `silu_mul`, straight to fp4. The scales are any that `quantize_fp4` takes.
template <class Fp4, class Scales, class T>
status silu_mul_fp4(const matrix<Fp4>& out, const Scales& scales, const matrix<T>& in, cudaStream_t stream,
                    const kernel_options& options = {}) {
  using namespace kernels::detail;
  return gate<activation::silu>(fp4_output(out, scales), matrix<const T>(in), stream, options);
}

/// `gelu_mul`, straight to fp4.
template <class Fp4, class Scales, class T>
status gelu_mul_fp4(const matrix<Fp4>& out, const Scales& scales, const matrix<T>& in, gelu_form form,
                    cudaStream_t stream, const kernel_options& options = {}) {
  using namespace kernels::detail;
  return gate_by_gelu(form, fp4_output(out, scales), matrix<const T>(in), stream, options);
}

}  // namespace warpwise
