// The launchers as _native.py calls them. Without PyTorch's headers they build in seconds, and suit any of its versions.
#pragma once

#include <algorithm>
#include <climits>
#include <cstdint>
#include <utility>

#include <warpwise/kernels.cuh>

namespace warpwise::detail::torch {

/// `_Argument` in _native.py: a matrix, a number, or with all zeros nothing.
struct argument {
  void* data;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t stride;
  std::int64_t element_bytes;
  double number;

  template <class T>
  operator matrix<T>() const {
    return {static_cast<T*>(data), rows, columns, stride};
  }
  template <class T>
  operator T*() const {
    return static_cast<T*>(data);
  }
  operator float() const { return static_cast<float>(number); }
  operator bool() const { return number != 0; }
  /// Clamped, so that a count too large is refused or means "all", and does not wrap.
  operator int() const { return static_cast<int>(std::clamp<double>(number, -1, INT_MAX)); }

  warpwise::rows bytes() const { return {data, rows, columns * element_bytes, stride * element_bytes}; }

  template <class T>
  row_setting<T> setting() const {
    return element_bytes != 0 ? per_row(static_cast<const T*>(data)) : row_setting<T>(operator T());
  }
};

template <class T>
T as(const argument& given) {
  if constexpr (std::is_same_v<T, argument>) {
    return given;
  } else {
    return given.operator T();
  }
}

/// Returns null, or why it failed.
template <class... Parameters, std::size_t... Places>
const char* call(status (*launcher)(cudaStream_t, Parameters...), cudaStream_t stream,
                 const argument* arguments, std::index_sequence<Places...>) {
  const status result = launcher(stream, as<Parameters>(arguments[Places])...);
  return result.ok() ? nullptr : result.message();
}

template <class... Parameters>
const char* call(status (*launcher)(cudaStream_t, Parameters...), cudaStream_t stream,
                 const argument* arguments) {
  return call(launcher, stream, arguments, std::index_sequence_for<Parameters...>{});
}

template <class T, bool OnePlus>
using weights_as = std::conditional_t<OnePlus, one_plus<T>, const T*>;

constexpr scale_rounding rounding_of(bool power_of_two) {
  return power_of_two ? scale_rounding::power_of_two : scale_rounding::none;
}
constexpr gelu_form form_of(bool by_tanh) { return by_tanh ? gelu_form::tanh : gelu_form::erf; }

template <class Scales>
Scales scales_of(const matrix<float>& values, bool power_of_two, bool column_major) {
  if constexpr (std::is_same_v<Scales, group_scales>) {
    return {values, rounding_of(power_of_two),
            column_major ? scale_layout::column_major : scale_layout::row_major};
  } else if constexpr (std::is_same_v<Scales, matrix<float>>) {
    return values;
  } else if constexpr (std::is_same_v<Scales, row_scales>) {
    return {values.data, rounding_of(power_of_two)};
  } else {
    return {values.data};
  }
}

template <class T, bool OnePlus>
status rms_norm(cudaStream_t stream, matrix<T> out, matrix<T> in, T* weights, float epsilon) {
  return warpwise::rms_norm(out, in, weights_as<T, OnePlus>(weights), epsilon, stream);
}

template <class T, bool OnePlus>
status add_rms_norm(cudaStream_t stream, matrix<T> out, matrix<T> residual, matrix<T> in, T* weights,
                    float epsilon) {
  return warpwise::add_rms_norm(out, residual, in, weights_as<T, OnePlus>(weights), epsilon, stream);
}

template <class T>
status layer_norm(cudaStream_t stream, matrix<T> out, matrix<T> in, T* weights, T* biases, float epsilon) {
  return warpwise::layer_norm(out, in, weights, biases, epsilon, stream);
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

template <class T, class Fp8, class Scales>
status quantize_fp8(cudaStream_t stream, matrix<Fp8> out, matrix<float> scales, bool power_of_two,
                    bool column_major, matrix<T> in) {
  return warpwise::quantize_fp8(out, scales_of<Scales>(scales, power_of_two, column_major), in, stream);
}

template <class T, class Fp8, class Scales, bool OnePlus>
status add_rms_norm_fp8(cudaStream_t stream, matrix<Fp8> out, matrix<float> scales, bool power_of_two,
                        bool column_major, matrix<T> residual, matrix<T> in, T* weights, float epsilon) {
  return warpwise::add_rms_norm_fp8(out, scales_of<Scales>(scales, power_of_two, column_major), residual, in,
                                    weights_as<T, OnePlus>(weights), epsilon, stream);
}

template <class T, class Fp8, class Scales>
status silu_mul_fp8(cudaStream_t stream, matrix<Fp8> out, matrix<float> scales, bool power_of_two,
                    bool column_major, matrix<T> in) {
  return warpwise::silu_mul_fp8(out, scales_of<Scales>(scales, power_of_two, column_major), in, stream);
}

template <class T, class Fp8, class Scales>
status gelu_mul_fp8(cudaStream_t stream, matrix<Fp8> out, matrix<float> scales, bool power_of_two,
                    bool column_major, matrix<T> in, bool by_tanh) {
  return warpwise::gelu_mul_fp8(out, scales_of<Scales>(scales, power_of_two, column_major), in,
                                form_of(by_tanh), stream);
}

template <class T, class Index, class Table, bool HasNorm>
status rotary_embedding(cudaStream_t stream, matrix<T> queries, matrix<T> keys, int head_size,
                        Index* positions, matrix<Table> table, bool adjacent, T* query_weights,
                        T* key_weights, float epsilon, bool adds_one) {
  const rotation<Index, Table> by{head_size, positions, table,
                                  adjacent ? rotary_pairing::adjacent : rotary_pairing::halves};
  if constexpr (HasNorm) {
    return warpwise::rotary_embedding(queries, keys, by, {query_weights, key_weights, epsilon, adds_one},
                                      stream);
  } else {
    return warpwise::rotary_embedding(queries, keys, by, stream);
  }
}

template <class T>
status topk_softmax(cudaStream_t stream, matrix<float> weights, matrix<int> experts, matrix<T> logits,
                    bool renormalize) {
  return warpwise::topk_softmax(weights, experts, logits, stream, {{}, renormalize});
}

template <class T>
status route_grouped(cudaStream_t stream, matrix<float> weights, matrix<int> experts, matrix<T> logits,
                     float* bias, int groups, int kept_groups, bool renormalize, float scale) {
  return warpwise::route_grouped(weights, experts, logits, bias, {groups, kept_groups}, stream,
                                 {{}, renormalize, scale});
}

template <class T>
status top_k(cudaStream_t stream, matrix<T> values, matrix<int> indices, matrix<T> logits, bool sorted,
             int* lengths) {
  return warpwise::top_k(values, indices, logits, stream, {{}, sorted, lengths});
}

template <class T>
status sample(cudaStream_t stream, int* tokens, float* log_probabilities, matrix<T> logits,
              matrix<const std::uint32_t> allowed, argument temperature, argument top_k, argument top_p,
              argument min_p, matrix<std::uint64_t> seeds, matrix<std::uint64_t> offsets) {
  const auto of_rows = [](const matrix<std::uint64_t>& numbers) {
    return numbers.columns == 1 ? on_device(numbers.data) : per_row(numbers.data);
  };
  const sample_settings settings{allowed,
                                 temperature.setting<float>(),
                                 top_k.setting<int>(),
                                 top_p.setting<float>(),
                                 min_p.setting<float>(),
                                 of_rows(seeds),
                                 of_rows(offsets),
                                 log_probabilities};
  return warpwise::sample(tokens, logits, settings, stream);
}

template <class Word>
status transpose(cudaStream_t stream, matrix<Word> out, matrix<Word> in) {
  return warpwise::transpose(out, in, stream);
}

template <class Index>
status gather_rows(cudaStream_t stream, argument out, argument pool, matrix<Index> indices) {
  // A new tensor has nothing worth keeping, so no index is padding, and any outside the pool gives zeros.
  return warpwise::gather_rows(out.bytes(), pool.bytes(), indices.data, indices.columns, stream,
                               {{}, INT64_MIN});
}

template <class Index>
status scatter_rows(cudaStream_t stream, argument pool, argument dense, matrix<Index> indices) {
  return warpwise::scatter_rows(pool.bytes(), dense.bytes(), indices.data, indices.columns, stream);
}

#define WARPWISE_EXPORT_LAUNCHER(...)                                                                        \
  namespace warpwise::detail::torch {                                                                        \
  extern "C" __attribute__((visibility("default"))) const char* warpwise_launch(cudaStream_t stream,         \
                                                                                const argument* arguments) { \
    return call(__VA_ARGS__, stream, arguments);                                                             \
  }                                                                                                          \
  }

}  // namespace warpwise::detail::torch
