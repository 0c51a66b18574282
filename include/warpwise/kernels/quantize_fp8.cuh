// Quantisation to fp8 and fp4. <warpwise/rowwise/scales.cuh> and <warpwise/rowwise/block_scales.cuh> have the kinds of scales.
#pragma once

#include <warpwise/kernels/detail/launching.cuh>
#include <warpwise/kernels/detail/row_output.cuh>

namespace warpwise {
namespace kernels::detail {

template <class Output, class T>
struct quantize_formula {
  Output out;
  matrix<const T> in;

  template <class Row>
  WARPWISE_DEVICE void operator()(Row row) const {
    out.store(row, row.load(in));
  }
};

template <class Value, class Scales, class T>
status quantize(const quantized_output<Value, Scales>& out, const matrix<const T>& in, cudaStream_t stream,
                const kernel_options& options) {
  require_float_elements<T>();
  return for_each_row(out.add_scales(shape_of(in, out.values)).and_no_other(), stream,
                      quantize_formula<quantized_output<Value, Scales>, T>{out, in}, options);
}

template <class Fp8, class T>
struct tensor_scale_formula {
  float* scale;
  matrix<const T> in;
  scale_rounding rounding;

  template <class Row>
  WARPWISE_DEVICE void operator()(Row row) const {
    const float own =
        fp8_scale<Fp8>(row.max(map([](float x) { return finite_magnitude(x); }, row.load(in))), rounding);
    // Positive floats are ordered as their bits are.
    if (row.elect())
      update(reinterpret_cast<unsigned*>(scale), __float_as_uint(own), op::max, relaxed<scope::device>);
  }
};

}  // namespace kernels::detail

/// `out = in * (1 / scale)`, rounded to nearest, with `group_scales`, `packed_group_scales`, `row_scales` or a `tensor_scale`. An infinity saturates, and
/// leaves the scale to the finite values. NaN stays NaN. With `mx_scales` the result is MXFP8.
template <class Fp8, class Scales, class T,
          std::enable_if_t<!std::is_convertible_v<Scales, matrix<float>>, int> = 0>
status quantize_fp8(const matrix<Fp8>& out, const Scales& scales, const matrix<T>& in, cudaStream_t stream,
                    const kernel_options& options = {}) {
  return kernels::detail::quantize<Fp8, Scales>({out, scales}, matrix<const T>(in), stream, options);
}

/// With a scale for every 128 values.
template <class Fp8, class T>
status quantize_fp8(const matrix<Fp8>& out, const matrix<float>& scales, const matrix<T>& in,
                    cudaStream_t stream, const kernel_options& options = {}) {
  return kernels::detail::quantize<Fp8, matrix<float>>({out, scales}, matrix<const T>(in), stream, options);
}

/// NVFP4 with `nvfp4_scales`, or MXFP4 with `mx_scales`. `out` is of `e2m1x2`, and so has half the columns of `in`.
template <class Fp4, class Scales, class T>
status quantize_fp4(const matrix<Fp4>& out, const Scales& scales, const matrix<T>& in, cudaStream_t stream,
                    const kernel_options& options = {}) {
  using namespace kernels::detail;
  return quantize(fp4_output(out, scales), matrix<const T>(in), stream, options);
}

/// Computes the one scale of a whole matrix, in device memory, for a `tensor_scale`. An empty matrix gives 0.
template <class Fp8, class T>
status find_tensor_scale(float* scale, const matrix<T>& in, scale_rounding rounding, cudaStream_t stream,
                         const kernel_options& options = {}) {
  using namespace kernels::detail;
  require_float_elements<T>();
  const tensor_scale_formula<Fp8, std::remove_cv_t<T>> formula{scale, in, rounding};
  const matrix<float> out{scale, 1, 1};
  status result = first_error({validate(out), validate(formula.in), check_row_length(in),
                               require_that(!overlaps(out, in), "the scale overlaps the input")});
  if (result.ok()) result = cudaMemsetAsync(scale, 0, sizeof *scale, stream);
  return result.ok() ? for_each_row(shape_of(formula.in).and_no_other(), stream, formula, options) : result;
}

}  // namespace warpwise
