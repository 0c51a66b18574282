#pragma once

#include <warpwise/kernels/detail/launching.cuh>
#include <warpwise/kernels/norm_weights.cuh>
#include <warpwise/rowwise.cuh>

namespace warpwise {
namespace kernels::detail {

template <class T>
struct layer_norm_formula {
  matrix<T> out;
  matrix<const T> in;
  const T* weights;
  const T* biases;
  float epsilon;

  template <class Row>
  WARPWISE_DEVICE void operator()(Row row) const {
    auto x = row.load(in);
    // The variance has a reduction of its own: from the mean of squares it would be lost in a row with a large mean.
    x -= row.mean(x);
    const auto w = row.load_ahead(weights);
    const auto b = row.load_ahead(biases, biases != nullptr ? row.size() : 0);
    // What is left of the mean is the first sum's rounding error. In a row that is nearly constant it is as large as the deviations.
    const auto [left, square] = row.mean(tuple{x, x * x});
    const float scale = rsqrtf(fmaxf(square - left * left, 0) + epsilon);
    const auto scaled = (x - left) * scale * w();
    row.store(out, scaled + b());
  }
};

}  // namespace kernels::detail

/// `out = (in - mean) / sqrt(variance + epsilon) * weights + biases` for each row, computed in f32 and rounded once. There is a
/// weight for each column, and a bias unless `biases` is null. A constant row gives the biases. `out` may be `in`.
template <class T>
status layer_norm(const matrix<T>& out, const kernels::detail::input<T>& in,
                  const kernels::detail::non_deduced<T>* weights,
                  const kernels::detail::non_deduced<T>* biases, float epsilon, cudaStream_t stream,
                  const kernel_options& options = {}) {
  using namespace kernels::detail;
  require_float_elements<T>();
  const auto shape =
      shape_of(in, out, weights, biases != nullptr ? biases : weights).requiring(check_epsilon(epsilon));
  return for_each_row(shape.and_no_other(), stream, layer_norm_formula<T>{out, in, weights, biases, epsilon},
                      options);
}

}  // namespace warpwise
