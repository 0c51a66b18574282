// The launchers of a decode step, as the binding calls them. See launchers.cuh.
#pragma once

#include <warpwise/kernels.cuh>

#include "export.cuh"

namespace warpwise::detail::operators {

template <class T, class Weight>
status linear(cudaStream_t stream, matrix<T> out, matrix<T> in, T* norm_weights, float epsilon,
              matrix<Weight> weights, matrix<const float> scales, bool has_block_scales, T* bias,
              gating activation, matrix<T> residual, bool is_constant) {
  epilogue<T> after = activation;
  after.bias = bias;
  after.residual = residual;
  const auto run = [&](auto given) {
    return warpwise::linear(out, norm_weights != nullptr ? normalized(in, norm_weights, epsilon) : in,
                            maybe_constant<decltype(given)>(given, is_constant), after, stream);
  };
  if constexpr (std::is_same_v<T, Weight>) {
    return run(weights);
  } else {
    return run(has_block_scales ? block_scaled(weights, scales) : channel_scaled(weights, scales.data));
  }
}

inline const_integers integers_of(const argument& given) {
  return given.element_bytes == 8 ? const_integers(as<const std::int64_t*>(given))
                                  : const_integers(as<const int*>(given));
}

inline const_integer_matrix integer_matrix_of(const argument& given) {
  return given.element_bytes == 8 ? const_integer_matrix(as<matrix<std::int64_t>>(given))
                                  : const_integer_matrix(as<matrix<int>>(given));
}

/// The keys and the values are each the heads of the first page, and have the pages' stride as their integer.
template <class Cached>
kv_cache<Cached> cache_of(std::int64_t pages, const argument& keys, const argument& values,
                          const float* key_scale, const float* value_scale) {
  const auto heads_of = [](const argument& given, const float* scale) {
    return cache_heads<Cached>{as<Cached*>(given), given.integer, given.token_stride, given.stride, scale};
  };
  return {{pages, keys.tokens, keys.heads, keys.columns},
          heads_of(keys, key_scale),
          heads_of(values, value_scale)};
}

template <class T, class Cached>
status paged_attention(cudaStream_t stream, head_matrix<T> out, matrix<float> log_sum_exp,
                       head_matrix<T> queries, std::int64_t pages, argument keys, argument values,
                       float* key_scale, float* value_scale, argument page_table, argument lengths,
                       matrix<char> room, bool has_scale, float scale, bool is_constant) {
  return warpwise::paged_attention(
      out, queries, cache_of<Cached>(pages, keys, values, key_scale, value_scale),
      {integer_matrix_of(page_table), is_constant}, {integers_of(lengths), is_constant},
      {room.data, static_cast<std::size_t>(room.columns)}, stream,
      {{}, has_scale ? std::optional(scale) : std::nullopt, log_sum_exp});
}

template <class T>
status merge_attention(cudaStream_t stream, head_matrix<T> out, matrix<float> out_logs, head_matrix<T> first,
                       matrix<float> first_logs, head_matrix<T> second, matrix<float> second_logs) {
  return warpwise::merge_attention(attended<T>{out, out_logs}, {first, first_logs}, {second, second_logs},
                                   stream);
}

template <class T, class Cached, class Table, class Weight>
status rotate_and_append(cudaStream_t stream, head_matrix<T> queries, head_matrix<T> keys,
                         head_matrix<T> values, std::int64_t pages, argument key_cache, argument value_cache,
                         float* key_scale, float* value_scale, argument slots, argument positions,
                         matrix<Table> table, bool adjacent, Weight* query_weights, Weight* key_weights,
                         float epsilon, bool adds_one, bool is_constant) {
  const kv_cache<Cached> cache = cache_of<Cached>(pages, key_cache, value_cache, key_scale, value_scale);
  const auto run = [&](auto* its_positions) {
    const rotation plain{static_cast<int>(std::min<std::int64_t>(cache.shape.head_size, INT_MAX)),
                         its_positions, table, adjacent ? rotary_pairing::adjacent : rotary_pairing::halves};
    const maybe_constant<std::remove_const_t<decltype(plain)>> by(plain, is_constant);
    const new_heads<T> heads{queries, keys, values};
    return key_weights == nullptr
               ? warpwise::rotate_and_append(heads, cache, {integers_of(slots), is_constant}, by, stream)
               : warpwise::rotate_and_append(heads, cache, {integers_of(slots), is_constant}, by,
                                             head_norm<Weight>{query_weights, key_weights, epsilon, adds_one},
                                             stream);
  };
  return positions.element_bytes == 8 ? run(as<const std::int64_t*>(positions))
                                      : run(as<const int*>(positions));
}

/// The integer of a product's scales says whether they are of blocks.
template <class T, class Weight>
status decode_layers(cudaStream_t stream, matrix<T> x, int layers, matrix<const Weight> qkv,
                     argument qkv_scales, T* qkv_bias, matrix<const Weight> output, argument output_scales,
                     T* output_bias, matrix<const Weight> gate_and_up, argument gate_and_up_scales,
                     T* gate_and_up_bias, matrix<const Weight> down, argument down_scales, T* down_bias,
                     T* attention_norm, T* mlp_norm, T* query_norm, T* key_norm, float epsilon,
                     gating activation, std::int64_t pages, argument keys, argument values,
                     argument page_table, argument lengths, matrix<const float> table, matrix<char> room) {
  const auto with = [](const matrix<const Weight>& weights, [[maybe_unused]] const argument& scales) {
    if constexpr (std::is_same_v<T, Weight>) {
      return weights;
    } else {
      return scales.integer != 0 ? block_scaled(weights, as<matrix<const float>>(scales))
                                 : channel_scaled(weights, as<const float*>(scales));
    }
  };
  const model_layers<T, decltype(with(qkv, qkv_scales))> model{layers,
                                                               with(qkv, qkv_scales),
                                                               with(output, output_scales),
                                                               with(gate_and_up, gate_and_up_scales),
                                                               with(down, down_scales),
                                                               attention_norm,
                                                               mlp_norm,
                                                               epsilon,
                                                               query_norm,
                                                               key_norm,
                                                               qkv_bias,
                                                               output_bias,
                                                               gate_and_up_bias,
                                                               down_bias,
                                                               activation};
  return warpwise::decode_layers(x, model, cache_of<T>(pages, keys, values, nullptr, nullptr),
                                 {integer_matrix_of(page_table), integers_of(lengths), table},
                                 {room.data, static_cast<std::size_t>(room.columns)}, stream);
}

}  // namespace warpwise::detail::operators
