// The weights of a norm: a pointer to one for each column, `one_plus` of it, or `no_weights`.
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

struct unweighted {};

/// All weights but a plain pointer to the input's type share one formula for each type, since each formula takes seconds to compile.
template <class Weight>
struct offset_weights {
  const Weight* data;
  /// It is added to each. For plain weights it is -0, which changes none.
  float offset;
  bool exist = true;
};

template <class T, class Given>
auto weights_for(const Given& given) {
  if constexpr (std::is_convertible_v<Given, const T*>) {
    return static_cast<const T*>(given);
  } else {
    static_assert(std::is_convertible_v<Given, const float*>,
                  "warpwise: a norm's weights have the input's type or float, or are one_plus or no_weights");
    return offset_weights<float>{given, -0.0F};
  }
}

template <class T, class Weight>
offset_weights<Weight> weights_for(const one_plus<Weight>& given) {
  static_assert(std::is_same_v<Weight, T> || std::is_same_v<Weight, float>,
                "warpwise: a norm's weights have the input's type or float");
  return {given.weights, 1};
}

template <class T>
offset_weights<T> weights_for(const unweighted&) {
  return {nullptr, 1, false};
}

template <class Shape, class T>
Shape with_weights(const Shape& shape, const T* weights) {
  return shape.with(weights);
}

template <class Shape, class Weight>
Shape with_weights(const Shape& shape, const offset_weights<Weight>& weights) {
  return weights.exist ? shape.with(weights.data) : shape;
}

template <class Row, class T>
WARPWISE_DEVICE auto weights_ahead(const Row& row, const T* weights) {
  return row.load_ahead(weights);
}

template <class Row, class Weight>
WARPWISE_DEVICE auto weights_ahead(const Row& row, const offset_weights<Weight>& given) {
  return [offset = given.offset, loaded = row.load_ahead(given.data, given.exist ? row.size() : 0)] {
    return offset + convert<float>(loaded());
  };
}

/// The type of the numbers that a norm's weights point to.
template <class T, class Weights>
struct weight_type {
  using type =
      std::conditional_t<std::is_convertible_v<Weights, const T*> || std::is_same_v<Weights, unweighted>, T,
                         float>;
};
template <class T, class Weight>
struct weight_type<T, one_plus<Weight>> {
  using type = Weight;
};

constexpr status check_epsilon(float epsilon) {
  return require_that(epsilon >= 0, "epsilon is negative or NaN");
}

}  // namespace kernels::detail

/// In the place of a norm's weights, for a norm that has none.
inline constexpr kernels::detail::unweighted no_weights{};

}  // namespace warpwise
