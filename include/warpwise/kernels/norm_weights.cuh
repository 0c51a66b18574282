// The weights of a norm: a pointer to one for each column, or `one_plus` of it.
#pragma once

#include <warpwise/rowwise.cuh>

namespace warpwise {

/// Weights as Gemma keeps them: each stands for 1 more than itself, a sum that is taken in f32.
template <class T>
struct one_plus {
  const T* weights;  ///< Before the 1 is added.

  /// One for each column, in device memory.
  explicit constexpr one_plus(const T* less_one) : weights(less_one) {}
};

namespace kernels::detail {

template <class T>
const T* data_of(const T* weights) {
  return weights;
}

template <class T>
const T* data_of(one_plus<T> given) {
  return given.weights;
}

template <class Row, class T>
WARPWISE_DEVICE auto weights_ahead(const Row& row, const T* weights) {
  return row.load_ahead(weights);
}

template <class Row, class T>
WARPWISE_DEVICE auto weights_ahead(const Row& row, one_plus<T> given) {
  return [less_one = row.load_ahead(given.weights)] { return 1 + convert<float>(less_one()); };
}

constexpr status check_epsilon(float epsilon) {
  return require_that(epsilon >= 0, "epsilon is negative or NaN");
}

}  // namespace kernels::detail
}  // namespace warpwise
