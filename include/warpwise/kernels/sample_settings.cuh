// What `sample` is told about each row.
#pragma once

#include <cstdint>

#include <warpwise/kernels/integers.cuh>

namespace warpwise {

/// One number for all rows, to which it converts, or what `per_row`, `per_request` or `on_device` gives.
template <class T>
struct row_setting {
  /// The number, unless it is on the device.
  T value{};
  /// If so, row i takes `values[i * stride]` when the kernel runs.
  bool is_on_device = false;
  /// False only for a seed that has not been set.
  bool is_set = true;
  /// Whether the ints on the device are the lower halves of int64.
  bool is_wide = false;
  /// Whether a row takes the number of its request in place of its own.
  bool is_by_request = false;
  const T* values = nullptr;  ///< In device memory.
  std::int64_t stride = 0;    ///< 0 gives all rows the same.

  /// One number from the host.
  constexpr row_setting(T for_all) : value(for_all) {}
  /// `per_row`, `per_request` and `on_device` call it.
  constexpr row_setting(const T* first, std::int64_t step, bool by_request = false)
      : is_on_device(true), is_by_request(by_request), values(first), stride(step) {}

  /// A setting of ints also takes int64 on the device.
  template <class Wide,
            std::enable_if_t<std::is_same_v<T, int> && kernels::detail::is_wide_index<Wide>, int> = 0>
  row_setting(const row_setting<Wide>& other)
      : value(static_cast<int>(std::clamp<Wide>(other.value, INT_MIN, INT_MAX))),
        is_on_device(other.is_on_device),
        is_wide(true),
        is_by_request(other.is_by_request),
        values(reinterpret_cast<const int*>(other.values)),
        stride(2 * other.stride) {}

  /// The default of a seed.
  static constexpr row_setting unset() {
    row_setting result(T{});
    result.is_set = false;
    return result;
  }
};

/// One number for each row, in device memory.
template <class T>
constexpr row_setting<T> per_row(const T* values) {
  return {values, 1};
}

/// One number for each request, in device memory. `sample_settings::requests` says which request a row belongs to.
template <class T>
constexpr row_setting<T> per_request(const T* values) {
  return {values, 1, true};
}

/// One number for all rows, in device memory, so that it can change between the replays of a graph.
template <class T>
constexpr row_setting<T> on_device(const T* value) {
  return {value, 0};
}

/// Which request each row belongs to, for an engine that keeps its requests' settings in fixed places.
struct row_requests {
  /// In device memory, one number for each row. With null, row i is request i. A row whose number is not from 0 to `count - 1`
  /// only pads the batch: it gets token 0, and is not read.
  const_integers of_rows{};
  /// How many requests there are settings for.
  std::int64_t count = 0;
};

/// Numbers that are added to the logits of a few tokens.
struct token_bias {
  /// A row of at most 1,024 tokens for each request. One that is outside the vocabulary, such as -1, is skipped. Of a token that comes twice, the later counts.
  const_integer_matrix tokens = matrix<const int>{};
  /// What is added, in the same shape. -inf forbids the token.
  matrix<const float> values{};
  /// For each request, how many of its first tokens count; null for all.
  const_integers lengths{};
};

/// Penalties for the tokens that a request has had already. They apply in the order of the last three members.
struct token_penalties {
  /// For each request and token, how often the request has generated the token. Empty stands for zeros.
  matrix<const int> counts{};
  /// For each request, a bit for each token that is in its prompt, laid out as `sample_settings::allowed` is. It may be empty.
  matrix<const std::uint32_t> in_prompt{};
  /// Above 0. If the token has been generated or is in the prompt, it divides a positive logit, and multiplies a negative one.
  row_setting<float> repetition = 1.0F;
  /// It is subtracted for each time that the token has been generated.
  row_setting<float> frequency = 0.0F;
  /// It is subtracted once if the token has been generated.
  row_setting<float> presence = 0.0F;
};

/// The order of the filters. All that differs is of which tokens top-p keeps a share.
enum class filter_order {
  transformers,  ///< Of those that top-k keeps. Min-p comes last.
  vllm,          ///< Of those that both min-p and top-k keep.
  sglang         ///< Of all tokens. A token has to pass each of the three filters.
};

/// Which distribution the log-probabilities and the ranks describe.
enum class sampling_stage {
  raw,  ///< The softmax of the logits as they are given.
  before_filters,  ///< That after the mask, the bias, the penalties and the temperature. A temperature of 0 counts as 1 here.
  after_filters  ///< The one that the token was drawn from. A token that the filters drop has -inf.
};

/// The mask, the bias and the penalties apply first, then the temperature, and then the filters. A number given on the host must be in its
/// range; one in device memory that is not counts as the nearest that is, and NaN as the default, or for a temperature as 0. A penalty
/// that is not in its range counts as none.
struct sample_settings {
  /// Bit `i % 32` of word `i / 32` allows token i. Empty allows all. A matrix of one row, or with a stride of 0, gives
  /// every row the same.
  matrix<const std::uint32_t> allowed;
  /// At least 0, which takes the best token.
  row_setting<float> temperature = 1.0F;
  /// Keeps the best k. 0 or less keeps all.
  row_setting<int> top_k = 0;
  /// From 0 to 1. Keeps the fewest best tokens that hold this share of the probability, and at least one. See `order`.
  row_setting<float> top_p = 1.0F;
  /// From 0 to 1. Keeps the tokens that are at least this many times as likely as the best.
  row_setting<float> min_p = 0.0F;
  /// The key of Philox4x32-10. It must be set, unless a setting on the host leaves only the best token. With one seed for all, each
  /// row draws its own random numbers. With `per_row` seeds, a row draws the same at any place in any batch.
  row_setting<std::uint64_t> seed = row_setting<std::uint64_t>::unset();
  /// The counter of the random numbers: give each step a new one.
  row_setting<std::uint64_t> offset = 0;
  /// Unless it is null, gets for each row the natural logarithm of its token's probability, at `stage`.
  float* log_probabilities = nullptr;
  /// Unless it is null, gets for each row its token's place among all tokens at `stage`. The best has 1.
  int* ranks = nullptr;
  /// Unless it is empty, gets each row's best tokens at `stage`, best first. It has at most 2,048 columns.
  matrix<int> best_tokens{};
  /// Their log-probabilities, in the same shape.
  matrix<float> best_log_probabilities{};
  /// What those four describe.
  sampling_stage stage = sampling_stage::before_filters;
  /// The engine whose order of filters is followed.
  filter_order order = filter_order::transformers;
  /// For `per_request` settings, the bias and the penalties.
  row_requests requests{};
  /// By default there is none.
  token_bias bias{};
  /// By default there are none.
  token_penalties penalties{};
};

}  // namespace warpwise
