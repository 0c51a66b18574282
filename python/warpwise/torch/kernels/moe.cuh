// The launchers of a mixture of experts, as the binding calls them. See launchers.cuh.
#pragma once

#include "choices.cuh"
#include "decode.cuh"

namespace warpwise::detail::operators {

template <class Index>
status moe_align(cudaStream_t stream, matrix<int> places, matrix<int> assignments, int* block_experts,
                 int* starts, matrix<Index> experts, int expert_count, int block_size, int first_expert,
                 matrix<char> room) {
  return warpwise::moe_align({places, assignments.data, block_experts, starts, assignments.columns}, experts,
                             expert_count, block_size, {room.data, static_cast<std::size_t>(room.columns)},
                             stream, {{}, first_expert});
}

template <class T>
status moe_scatter(cudaStream_t stream, matrix<T> out, matrix<T> in, matrix<int> places) {
  return warpwise::moe_scatter(out, in, places, stream);
}

template <class Value, class Scales, class T>
status moe_scatter_quantized(cudaStream_t stream, matrix<Value> out, argument scales, argument how,
                             scale_form form, matrix<T> in, matrix<int> places) {
  return with_scales<Scales>(scales, how, form, [&](auto chosen) {
    if constexpr (is_packed<Value>) {
      return warpwise::moe_scatter_fp4(out, chosen, in, places, stream);
    } else {
      return warpwise::moe_scatter_fp8(out, chosen, in, places, stream);
    }
  });
}

inline valid_rows valid_rows_of(const matrix<int>& places, const argument& counts) {
  return counts.element_bytes != 0 ? valid_rows(integers_of(counts), static_cast<int>(counts.columns))
                                   : valid_rows(places);
}

template <class T>
status moe_activation(cudaStream_t stream, matrix<T> out, matrix<T> in, matrix<int> places, argument counts,
                      gating gate, float limit, float alpha, float up_bias, bool is_interleaved) {
  return warpwise::moe_activation(out, in, valid_rows_of(places, counts),
                                  {gate, limit, alpha, up_bias, is_interleaved}, stream);
}

template <class Value, class Scales, class T>
status moe_activation_quantized(cudaStream_t stream, matrix<Value> out, argument scales, argument how,
                                scale_form form, matrix<T> in, matrix<int> places, argument counts,
                                gating gate, float limit, float alpha, float up_bias, bool is_interleaved) {
  const valid_rows valid = valid_rows_of(places, counts);
  const expert_activation activation{gate, limit, alpha, up_bias, is_interleaved};
  return with_scales<Scales>(scales, how, form, [&](auto chosen) {
    if constexpr (is_packed<Value>) {
      return warpwise::moe_activation_fp4(out, chosen, in, valid, activation, stream);
    } else {
      return warpwise::moe_activation_fp8(out, chosen, in, valid, activation, stream);
    }
  });
}

template <class T>
status moe_combine(cudaStream_t stream, matrix<T> out, matrix<T> in, matrix<int> places,
                   matrix<float> weights, matrix<T> shared, const float* shared_weights, float scale,
                   bool is_constant) {
  return warpwise::moe_combine(out, in, places, weights, {shared, shared_weights}, stream,
                               {{}, scale, is_constant});
}

}  // namespace warpwise::detail::operators
