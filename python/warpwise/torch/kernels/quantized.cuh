// The launchers that give fp8 or fp4, as the binding calls them. Each serves the operators of both. See launchers.cuh.
#pragma once

#include "choices.cuh"

namespace warpwise::detail::operators {

template <class Value, class Scales, class T>
status quantize(cudaStream_t stream, matrix<Value> out, argument scales, argument how, scale_form form,
                matrix<T> in) {
  const auto chosen = scales_of<Scales>(scales, how, form);
  if constexpr (is_packed<Value>) {
    return warpwise::quantize_fp4(out, chosen, in, stream);
  } else {
    return warpwise::quantize_fp8(out, chosen, in, stream);
  }
}

template <class Value, class Scales, class T, class Offset>
status rms_norm_quantized(cudaStream_t stream, matrix<Value> out, argument scales, argument how,
                          scale_form form, matrix<T> in, argument weights, bool adds_one, float epsilon) {
  const auto chosen = scales_of<Scales>(scales, how, form);
  return with_weights<T, Offset>(weights, adds_one, [&](auto given) {
    if constexpr (is_packed<Value>) {
      return warpwise::rms_norm_fp4(out, chosen, in, given, epsilon, stream);
    } else {
      return warpwise::rms_norm_fp8(out, chosen, in, given, epsilon, stream);
    }
  });
}

template <class Value, class Scales, class T, class Residual, class Offset>
status add_rms_norm_quantized(cudaStream_t stream, matrix<Value> out, argument scales, argument how,
                              scale_form form, matrix<Residual> residual, matrix<T> in, argument weights,
                              bool adds_one, float epsilon) {
  const auto chosen = scales_of<Scales>(scales, how, form);
  return with_weights<T, Offset>(weights, adds_one, [&](auto given) {
    if constexpr (is_packed<Value>) {
      return warpwise::add_rms_norm_fp4(out, chosen, residual, in, given, epsilon, stream);
    } else {
      return warpwise::add_rms_norm_fp8(out, chosen, residual, in, given, epsilon, stream);
    }
  });
}

template <class Value, class Scales, class T, class Offset>
status layer_norm_quantized(cudaStream_t stream, matrix<Value> out, argument scales, argument how,
                            scale_form form, matrix<T> in, argument weights,
                            std::conditional_t<std::is_void_v<Offset>, T, Offset>* biases, float epsilon) {
  const auto chosen = scales_of<Scales>(scales, how, form);
  return with_weights<T, Offset>(weights, false, [&](auto given) {
    if constexpr (is_packed<Value>) {
      return warpwise::layer_norm_fp4(out, chosen, in, given, biases, epsilon, stream);
    } else {
      return warpwise::layer_norm_fp8(out, chosen, in, given, biases, epsilon, stream);
    }
  });
}

template <class Value, class Scales, class T>
status softmax_quantized(cudaStream_t stream, matrix<Value> out, argument scales, argument how,
                         scale_form form, matrix<T> in, float temperature) {
  const auto chosen = scales_of<Scales>(scales, how, form);
  if constexpr (is_packed<Value>) {
    return warpwise::softmax_fp4(out, chosen, in, temperature, stream);
  } else {
    return warpwise::softmax_fp8(out, chosen, in, temperature, stream);
  }
}

template <class Value, class Scales, class T>
status silu_mul_quantized(cudaStream_t stream, matrix<Value> out, argument scales, argument how,
                          scale_form form, matrix<T> in) {
  const auto chosen = scales_of<Scales>(scales, how, form);
  if constexpr (is_packed<Value>) {
    return warpwise::silu_mul_fp4(out, chosen, in, stream);
  } else {
    return warpwise::silu_mul_fp8(out, chosen, in, stream);
  }
}

template <class Value, class Scales, class T>
status gelu_mul_quantized(cudaStream_t stream, matrix<Value> out, argument scales, argument how,
                          scale_form form, matrix<T> in, bool by_tanh) {
  const auto chosen = scales_of<Scales>(scales, how, form);
  if constexpr (is_packed<Value>) {
    return warpwise::gelu_mul_fp4(out, chosen, in, form_of(by_tanh), stream);
  } else {
    return warpwise::gelu_mul_fp8(out, chosen, in, form_of(by_tanh), stream);
  }
}

template <class Value, class Scales, class T, class Residual, class Weight>
status all_reduce_add_rms_norm_quantized(cudaStream_t stream, matrix<Value> out, argument scales,
                                         argument how, scale_form form, matrix<Residual> residual,
                                         matrix<T> in, argument weights, bool adds_one, float epsilon,
                                         argument workspace, argument addresses, int rank,
                                         std::int64_t timeout_ns, int most_blocks) {
  const peer_workspaces peers = peers_of(workspace, addresses, rank);
  const all_reduce_options options{{}, timeout_ns, most_blocks};
  return with_scales<Scales>(scales, how, form, [&](auto chosen) {
    return with_any_weights<T, Weight>(weights, adds_one, [&](auto given) {
      if constexpr (is_packed<Value>) {
        return warpwise::all_reduce_add_rms_norm_fp4(out, chosen, residual, in, given, epsilon, peers, stream,
                                                     options);
      } else {
        return warpwise::all_reduce_add_rms_norm_fp8(out, chosen, residual, in, given, epsilon, peers, stream,
                                                     options);
      }
    });
  });
}

}  // namespace warpwise::detail::operators
