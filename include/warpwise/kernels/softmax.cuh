// The softmax of each row, with a result of the input's type or in fp8 or fp4.
#pragma once

#include <warpwise/kernels/detail/exponential.cuh>
#include <warpwise/kernels/detail/launching.cuh>
#include <warpwise/kernels/detail/row_output.cuh>

namespace warpwise {
namespace kernels::detail {

template <class Output, class T>
struct softmax_formula {
  /// Otherwise a long, unaligned row of 16-bit floats spills.
  static constexpr bool needs_more_registers = Output::has_fp4 && sizeof(T) == 2;

  Output out;
  matrix<const T> in;
  /// log2(e) / temperature
  float scale;

  template <class Row>
  WARPWISE_DEVICE void operator()(Row row) const {
    out.store(row, row.softmax(row.load_raw(in), scale));
  }
};

template <class Output, class T>
status take_softmax(const Output& out, const matrix<const T>& in, float temperature, cudaStream_t stream,
                    const kernel_options& options) {
  require_float_elements<T>();
  const status checked = require_that(temperature >= 1e-30F && temperature <= 1e30F,
                                      "the temperature is not from 1e-30 to 1e30");
  return for_each_row(out.add_scales(shape_of(in, out.values).requiring(checked)).and_no_other(), stream,
                      softmax_formula<Output, T>{out, in, log2_e / temperature}, options);
}

}  // namespace kernels::detail

/// The softmax of each row of `in / temperature`, computed in f32. A row of -inf gives zeros, and one with NaN or +inf gives
/// NaN. `out` may be `in`.
template <class T>
status softmax(const matrix<T>& out, const kernels::detail::input<T>& in, float temperature,
               cudaStream_t stream, const kernel_options& options = {}) {
  using namespace kernels::detail;
  return take_softmax(plain_output<matrix<T>>{out}, in, temperature, stream, options);
}

/// `softmax`, whose result goes from f32 straight to fp8. The scales are any that `quantize_fp8` takes.
template <class Fp8, class Scales, class T>
status softmax_fp8(const matrix<Fp8>& out, const Scales& scales, const matrix<T>& in, float temperature,
                   cudaStream_t stream, const kernel_options& options = {}) {
  using namespace kernels::detail;
  return take_softmax(quantized_output<Fp8, Scales>{out, scales}, matrix<const T>(in), temperature, stream,
                      options);
}

/// `softmax`, straight to fp4. The scales are any that `quantize_fp4` takes. NVFP4 needs a global scale, such as `448 * 6`: with
/// none, a block whose probabilities are all below 0.005 becomes zeros.
template <class Fp4, class Scales, class T>
status softmax_fp4(const matrix<Fp4>& out, const Scales& scales, const matrix<T>& in, float temperature,
                   cudaStream_t stream, const kernel_options& options = {}) {
  using namespace kernels::detail;
  return take_softmax(fp4_output(out, scales), matrix<const T>(in), temperature, stream, options);
}

}  // namespace warpwise
