#pragma once

#include <warpwise/kernels/detail/exponential.cuh>
#include <warpwise/kernels/detail/launching.cuh>
#include <warpwise/rowwise.cuh>

namespace warpwise {
namespace kernels::detail {

template <class T>
struct softmax_formula {
  matrix<T> out;
  matrix<const T> in;
  /// log2(e) / temperature
  float scale;

  template <class Row>
  WARPWISE_DEVICE void operator()(Row row) const {
    row.store(out, row.softmax(row.load_raw(in), scale));
  }
};

}  // namespace kernels::detail

/// The softmax of each row of `in / temperature`, computed in f32. A row of -inf gives zeros, and one with NaN or +inf gives
/// NaN. `out` may be `in`.
template <class T>
status softmax(const matrix<T>& out, const kernels::detail::input<T>& in, float temperature,
               cudaStream_t stream, const kernel_options& options = {}) {
  using namespace kernels::detail;
  require_float_elements<T>();
  const auto shape = shape_of(in, out).requiring(require_that(temperature >= 1e-30F && temperature <= 1e30F,
                                                              "the temperature is not from 1e-30 to 1e30"));
  return for_each_row(shape.and_no_other(), stream, softmax_formula<T>{out, in, log2_e / temperature},
                      options);
}

}  // namespace warpwise
