// What `linear` takes beside plain matrices: a norm of its input, scaled fp8 weights, and what follows the product.
#pragma once

#include <warpwise/kernels/detail/launching.cuh>

namespace warpwise {

/// The most rows that `linear` takes.
inline constexpr int max_linear_rows = 32;

/// The side of the square of weights that shares one of `block_scaled`'s scales.
inline constexpr int weight_block_size = 128;

/// An input that `linear` puts through `rms_norm` first. `normalized` makes one, and a plain matrix converts to one with no norm.
template <class T>
struct linear_input {
  matrix<const T> values;      ///< A row for each token.
  const T* weights = nullptr;  ///< The norm's, one for each column.
  float epsilon = 0;           ///< Added to the mean square.
  bool has_norm = false;       ///< Whether `normalized` made it.

  /// With no norm.
  template <class Element>
  constexpr linear_input(const matrix<Element>& rows) : values(rows) {}
};

/// `in / sqrt(mean(in * in) + epsilon) * weights` for each row, as the input of `linear`.
template <class Element, class T = std::remove_cv_t<Element>>
constexpr linear_input<T> normalized(const matrix<Element>& in,
                                     const kernels::detail::non_deduced<T>* weights, float epsilon) {
  linear_input<T> result = in;
  result.weights = weights;
  result.epsilon = epsilon;
  result.has_norm = true;
  return result;
}

/// fp8 weights, each of which stands for itself times its scale. `channel_scaled` and `block_scaled` make them.
template <class Fp8>
struct scaled_weights {
  matrix<const Fp8> values;    ///< A row for each output channel.
  matrix<const float> scales;  ///< One column, or one for every 128 columns.
  bool is_in_blocks;           ///< Whether a row of scales serves 128 rows of weights.
};

/// Weights with one scale for each row, that is, for each output channel.
template <class Fp8>
constexpr scaled_weights<std::remove_cv_t<Fp8>> channel_scaled(const matrix<Fp8>& values,
                                                               const float* scales) {
  return {values, {scales, values.rows, 1}, false};
}

/// Weights with one scale for each block of 128 rows and 128 columns. The last blocks may be smaller.
template <class Fp8>
constexpr scaled_weights<std::remove_cv_t<Fp8>> block_scaled(const matrix<Fp8>& values,
                                                             const matrix<const float>& scales) {
  return {values, scales, true};
}

/// With a gate, the weights have twice as many rows as the output has columns. The output is the activation of the first half's
/// products, times the second half's.
enum class gating { none, silu, gelu, gelu_tanh };

/// Stands for an `epilogue` with `gating::silu` alone.
struct silu_gated {};

/// What follows the product, in this order: the bias, the gate, and the residual. All is computed in f32 and rounded once.
template <class T>
struct epilogue {
  const T* bias = nullptr;           ///< One for each row of the weights, or null.
  gating activation = gating::none;  ///< By default there is no gate.
  matrix<const T> residual;          ///< Of the output's shape, or empty. It may be the output itself.

  constexpr epilogue() = default;
  /// A gate alone.
  constexpr epilogue(gating kind) : activation(kind) {}
  /// The usual gate alone.
  constexpr epilogue(silu_gated) : activation(gating::silu) {}
};

/// An `epilogue` with a bias alone.
template <class T>
constexpr epilogue<T> plus_bias(const T* bias) {
  epilogue<T> result;
  result.bias = bias;
  return result;
}

/// An `epilogue` with a residual alone.
template <class T>
constexpr epilogue<std::remove_cv_t<T>> plus_residual(const matrix<T>& residual) {
  epilogue<std::remove_cv_t<T>> result;
  result.residual = residual;
  return result;
}

}  // namespace warpwise
