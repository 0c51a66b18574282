// The ready launchers as the binding calls them. Without PyTorch's headers they build in seconds, and suit any of its versions.
//
// Each set of template arguments is a library of its own, and _variants.py lists them. What costs a kernel nothing is chosen at run time.
#pragma once

#include <warpwise/kernels.cuh>

#include "decode.cuh"
#include "moe.cuh"
#include "quantized.cuh"
#include "sampling.cuh"

namespace warpwise::detail::operators {

template <template <class> class Matrix, class T, class Offset>
status rms_norm(cudaStream_t stream, Matrix<T> out, Matrix<T> in, argument weights, bool adds_one,
                float epsilon) {
  return with_weights<T, Offset>(
      weights, adds_one, [&](auto given) { return warpwise::rms_norm(out, in, given, epsilon, stream); });
}

template <class T, class Residual, class Offset>
status add_rms_norm(cudaStream_t stream, matrix<T> out, matrix<Residual> residual, matrix<T> in,
                    argument weights, bool adds_one, float epsilon) {
  return with_weights<T, Offset>(weights, adds_one, [&](auto given) {
    return warpwise::add_rms_norm(out, residual, in, given, epsilon, stream);
  });
}

template <template <class> class Matrix, class T, class Offset>
status layer_norm(cudaStream_t stream, Matrix<T> out, Matrix<T> in, argument weights,
                  std::conditional_t<std::is_void_v<Offset>, T, Offset>* biases, float epsilon) {
  return with_weights<T, Offset>(weights, false, [&](auto given) {
    return warpwise::layer_norm(out, in, given, biases, epsilon, stream);
  });
}

template <class T>
status softmax(cudaStream_t stream, matrix<T> out, matrix<T> in, float temperature) {
  return warpwise::softmax(out, in, temperature, stream);
}

template <class T>
status silu_mul(cudaStream_t stream, matrix<T> out, matrix<T> in) {
  return warpwise::silu_mul(out, in, stream);
}

template <class T>
status gelu_mul(cudaStream_t stream, matrix<T> out, matrix<T> in, bool by_tanh) {
  return warpwise::gelu_mul(out, in, form_of(by_tanh), stream);
}

template <class T, class Fp8>
status find_tensor_scale(cudaStream_t stream, float* scale, matrix<T> in, bool power_of_two) {
  return warpwise::find_tensor_scale<Fp8>(scale, in, rounding_of(power_of_two), stream);
}

template <class T, class Residual, class Weight>
status all_reduce_add_rms_norm(cudaStream_t stream, matrix<T> out, matrix<Residual> residual, matrix<T> in,
                               argument weights, bool adds_one, float epsilon, argument workspace,
                               argument addresses, int rank, std::int64_t timeout_ns, int most_blocks) {
  return with_any_weights<T, Weight>(weights, adds_one, [&](auto given) {
    return warpwise::all_reduce_add_rms_norm(out, residual, in, given, epsilon,
                                             peers_of(workspace, addresses, rank), stream,
                                             {{}, timeout_ns, most_blocks});
  });
}

/// Weight is void where there is no norm.
template <class T, class Index, class Table, class Weight>
status rotary_embedding(cudaStream_t stream, head_matrix<T> queries, head_matrix<T> keys, int head_size,
                        Index* positions, matrix<Table> table, bool adjacent, Weight* query_weights,
                        Weight* key_weights, float epsilon, bool adds_one) {
  const rotation<Index, Table> by{head_size, positions, table,
                                  adjacent ? rotary_pairing::adjacent : rotary_pairing::halves};
  if constexpr (std::is_void_v<Weight>) {
    return warpwise::rotary_embedding(queries, keys, by, stream);
  } else {
    return warpwise::rotary_embedding(
        queries, keys, by, head_norm<Weight>{query_weights, key_weights, epsilon, adds_one}, stream);
  }
}

template <class T>
status topk_softmax(cudaStream_t stream, matrix<float> weights, argument experts, matrix<T> logits,
                    bool renormalize, const bool* is_padding) {
  return with_indices(experts, [&](auto indices) {
    return warpwise::topk_softmax(weights, indices, logits, stream, {{}, renormalize, is_padding});
  });
}

template <class T, class Bias>
status route_grouped(cudaStream_t stream, matrix<float> weights, argument experts, matrix<T> logits,
                     Bias* bias, int groups, int kept_groups, bool renormalize, float scale,
                     const bool* is_padding) {
  return with_indices(experts, [&](auto indices) {
    return warpwise::route_grouped(weights, indices, logits, bias, {groups, kept_groups}, stream,
                                   {{}, renormalize, scale, is_padding});
  });
}

template <class Word>
status transpose(cudaStream_t stream, matrix<Word> out, matrix<Word> in) {
  return warpwise::transpose(out, in, stream);
}

inline warpwise::rows bytes_of(const argument& given) {
  return {given.data, given.heads, given.columns * given.element_bytes, given.stride * given.element_bytes};
}

template <class Index>
status gather_rows(cudaStream_t stream, argument out, argument pool, matrix<Index> indices) {
  // The result is written whole, so no index is padding, and any outside the pool gives zeros.
  return warpwise::gather_rows(bytes_of(out), bytes_of(pool), indices.data, indices.columns, stream,
                               {{}, INT64_MIN});
}

template <class Index>
status scatter_rows(cudaStream_t stream, argument pool, argument dense, matrix<Index> indices) {
  return warpwise::scatter_rows(bytes_of(pool), bytes_of(dense), indices.data, indices.columns, stream);
}

}  // namespace warpwise::detail::operators
