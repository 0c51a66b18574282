// What `decode_layers` takes: the weights of all a model's layers, and the requests of a step.
#pragma once

#include <warpwise/kernels/integers.cuh>
#include <warpwise/kernels/linear_operands.cuh>

namespace warpwise {

/// The layers of a model such as Llama or Qwen3. Each member has the first layer's rows or elements, then the second layer's, and so on.
/// Weights is a matrix of T, or the `scaled_weights` that `channel_scaled` and `block_scaled` make.
template <class T, class Weights = matrix<const T>>
struct model_layers {
  int count = 0;          ///< How many layers.
  Weights qkv{};          ///< A layer's rows give the queries, then the keys, and then the values.
  Weights output{};       ///< From attention's result to what is added to the hidden state.
  Weights gate_and_up{};  ///< A layer's rows give the gates, and then what they multiply.
  Weights down{};         ///< From the gated activations to what is added to the hidden state.
  const T* attention_norm = nullptr;    ///< The weights of the RMS norm before `qkv`.
  const T* mlp_norm = nullptr;          ///< The weights of the RMS norm before `gate_and_up`.
  float epsilon = 1e-6F;                ///< What every norm adds to the mean square.
  const T* query_norm = nullptr;        ///< The weights of an RMS norm of each query head, or null.
  const T* key_norm = nullptr;          ///< The same for each key head. It goes with `query_norm`.
  const T* qkv_bias = nullptr;          ///< One for each row of `qkv`, or null.
  const T* output_bias = nullptr;       ///< The same for `output`.
  const T* gate_and_up_bias = nullptr;  ///< The same for `gate_and_up`.
  const T* down_bias = nullptr;         ///< The same for `down`.
  gating activation = gating::silu;     ///< Of the gates.
};

/// The requests of a decode step.
struct step_requests {
  /// A row of pages for each request. It numbers them within a layer.
  const_integer_matrix page_table;
  /// Each request's tokens, with the new one. The new token's position is one less.
  const_integers lengths;
  /// For each position, the cosines of its rotary angles and then the sines. A row is as wide as a head.
  matrix<const float> cos_and_sin;
};

}  // namespace warpwise
