// A model's layers with random weights, on the device and in float64.
#pragma once

#include <functional>
#include <numeric>

#include <warpwise/kernels/model_layers.cuh>

#include "kernels/test_cache.hpp"

namespace test {

struct model_settings {
  int layers = 1;
  int hidden = 64;
  int inner = 64;
  int cache_heads = 1;
  int group = 1;
  int head_size = 64;
  bool has_head_norm = false;
  bool has_bias = false;
  bool has_block_scales = false;
  warpwise::gating activation = warpwise::gating::silu;
  /// Elements after each row of weights.
  int gap = 0;
  unsigned seed = 1;

  int of_keys() const { return cache_heads * head_size; }
  int of_queries() const { return group * of_keys(); }
};

template <class T>
double rounded(double x) {
  return to_double(from_double<T>(x));
}

/// A row of values near `mean` for each layer, or nothing.
template <class T>
class layer_vectors {
 public:
  layer_vectors(bool exists, int layers, int size, double mean, unsigned seed) : size_(size) {
    if (!exists) return;
    values_ = random_values<T>(std::size_t{1} * layers * size, seed, 0.3);
    for (double& each : values_) each = rounded<T>(each + mean);
    on_device_.emplace(layers, size, placement{}, values_);
  }

  const T* data() const { return on_device_ ? on_device_->view().data : nullptr; }
  double at(int layer, int i) const { return values_.empty() ? 0 : values_[layer * size_ + i]; }

  /// The RMS norm of a row, if there are weights.
  void normalise(int layer, double* row, double epsilon) const {
    if (values_.empty()) return;
    const double factor = 1 / std::sqrt(std::inner_product(row, row + size_, row, 0.0) / size_ + epsilon);
    for (int i = 0; i < size_; ++i) row[i] *= factor * at(layer, i);
  }

 private:
  int size_;
  doubles values_;
  std::optional<device_matrix<T>> on_device_;
};

template <class T, class Weight>
class layer_products {
  static constexpr bool is_scaled = sizeof(Weight) == 1;

 public:
  layer_products(const model_settings& s, int channels, int terms, unsigned seed)
      : bias(s.has_bias, s.layers, channels, 0, seed),
        channels_(channels),
        terms_(terms),
        block_(s.has_block_scales ? 128 : 1),
        scale_columns_(s.has_block_scales ? (terms + 127) / 128 : 1),
        values_(random_values<Weight>(std::size_t{1} * s.layers * channels * terms, seed + 1,
                                      is_scaled ? 8 : 1 / std::sqrt(terms))),
        scales_(random_scales((s.layers * channels + block_ - 1) / block_ * scale_columns_, seed)),
        on_device_(s.layers * channels, terms, {0, s.gap}, values_),
        scales_on_device_(static_cast<int>(scales_.size()) / scale_columns_, scale_columns_, {}, scales_) {}

  auto weights() const {
    if constexpr (is_scaled) {
      return block_ != 1 ? warpwise::block_scaled(on_device_.view(), scales_on_device_.view())
                         : warpwise::channel_scaled(on_device_.view(), scales_on_device_.view().data);
    } else {
      return warpwise::matrix<const T>(on_device_.view());
    }
  }

  doubles times(int layer, const doubles& in) const {
    doubles out(channels_);
    for (int i = 0; i < channels_; ++i) {
      const int row = layer * channels_ + i;
      const double *weights = &values_[std::size_t{1} * row * terms_], *terms = in.data();
      out[i] = bias.at(layer, i);
      for (int first = 0; first < terms_; first += 64) {
        double sum = 0;
        for (int j = first; j < first + 64; ++j) sum += weights[j] * terms[j];
        out[i] +=
            sum * (is_scaled ? scales_[row / block_ * scale_columns_ + first / 128 % scale_columns_] : 1);
      }
    }
    return out;
  }

  layer_vectors<T> bias;

 private:
  doubles random_scales(int count, unsigned seed) const {
    doubles all = random_values<float>(count, seed + 2);
    for (double& each : all) each = rounded<float>((0.5 + std::abs(each)) / (10 * std::sqrt(terms_)));
    return all;
  }

  int channels_, terms_, block_, scale_columns_;
  doubles values_, scales_;
  device_matrix<Weight> on_device_;
  device_matrix<float> scales_on_device_;
};

template <class T, class Weight>
class test_model {
 public:
  static constexpr float epsilon = 0.05F;

  explicit test_model(const model_settings& s)
      : s_(s),
        qkv_(s, s.of_queries() + 2 * s.of_keys(), s.hidden, s.seed),
        output_(s, s.hidden, s.of_queries(), s.seed + 10),
        gate_and_up_(s, 2 * s.inner, s.hidden, s.seed + 20),
        down_(s, s.hidden, s.inner, s.seed + 30),
        attention_norm_(true, s.layers, s.hidden, 1, s.seed + 40),
        mlp_norm_(true, s.layers, s.hidden, 1, s.seed + 41),
        query_norm_(s.has_head_norm, s.layers, s.head_size, 1, s.seed + 42),
        key_norm_(s.has_head_norm, s.layers, s.head_size, 1, s.seed + 43) {}

  auto on_device() const {
    return warpwise::model_layers<T, decltype(qkv_.weights())>{s_.layers,
                                                               qkv_.weights(),
                                                               output_.weights(),
                                                               gate_and_up_.weights(),
                                                               down_.weights(),
                                                               attention_norm_.data(),
                                                               mlp_norm_.data(),
                                                               epsilon,
                                                               query_norm_.data(),
                                                               key_norm_.data(),
                                                               qkv_.bias.data(),
                                                               output_.bias.data(),
                                                               gate_and_up_.bias.data(),
                                                               down_.bias.data(),
                                                               s_.activation};
  }

  /// `head_of(side, token, head)` is a request's key or value in one layer.
  using cache_finder = std::function<double*(int, int, int)>;

  /// Takes a request through a layer. Like the kernel, it rounds to T what one phase hands to the next.
  void run_layer(int layer, doubles& x, int length, const double* angles, const cache_finder& head_of) const {
    doubles heads = qkv_.times(layer, normalised(attention_norm_, layer, x)), attended(s_.of_queries());
    for (double& each : heads) each = rounded<T>(each);
    const int size = s_.head_size, query_heads = s_.group * s_.cache_heads;
    for (int head = 0; length > 0 && head < query_heads + s_.cache_heads; ++head) {
      (head < query_heads ? query_norm_ : key_norm_).normalise(layer, &heads[head * size], epsilon);
      turn(&heads[head * size], angles);
    }
    for (int i = 0; length > 0 && i < 2 * s_.cache_heads; ++i)
      std::copy_n(&heads[(query_heads + i) * size], size,
                  head_of(i / s_.cache_heads, length - 1, i % s_.cache_heads));
    for (int head = 0; length > 0 && head < query_heads; ++head)
      attend(&heads[head * size], length, head / s_.group, head_of, &attended[head * size]);
    add(x, output_.times(layer, attended));
    doubles inner = gate_and_up_.times(layer, normalised(mlp_norm_, layer, x));
    for (int i = 0; i < s_.inner; ++i) inner[i] = rounded<T>(activated(inner[i]) * inner[s_.inner + i]);
    add(x, down_.times(layer, inner));
  }

 private:
  static doubles normalised(const layer_vectors<T>& weights, int layer, doubles row) {
    weights.normalise(layer, row.data(), epsilon);
    return row;
  }

  static void add(doubles& x, const doubles& more) {
    for (std::size_t i = 0; i < x.size(); ++i) x[i] = rounded<T>(x[i] + more[i]);
  }

  double activated(double x) const {
    return s_.activation == warpwise::gating::silu ? x / (1 + std::exp(-x))
                                                   : x * std::erfc(-x / std::sqrt(2)) / 2;
  }

  void turn(double* head, const double* angles) const {
    const int half = s_.head_size / 2;
    for (int i = 0; i < half; ++i) {
      const double a = head[i], b = head[half + i];
      head[i] = rounded<T>(a * angles[i] - b * angles[half + i]);
      head[half + i] = rounded<T>(b * angles[i] + a * angles[half + i]);
    }
  }

  void attend(const double* query, int length, int head, const cache_finder& head_of, double* out) const {
    const int size = s_.head_size;
    double total = 0;
    for (int token = 0; token < length; ++token) {
      const double weight = std::exp(std::inner_product(query, query + size, head_of(0, token, head), 0.0) /
                                     std::sqrt(size)),
                   *value = head_of(1, token, head);
      total += weight;
      for (int i = 0; i < size; ++i) out[i] += weight * value[i];
    }
    for (int i = 0; i < size; ++i) out[i] = rounded<T>(out[i] / total);
  }

  model_settings s_;
  layer_products<T, Weight> qkv_, output_, gate_and_up_, down_;
  layer_vectors<T> attention_norm_, mlp_norm_, query_norm_, key_norm_;
};

}  // namespace test
