// The launchers of top-k, of sampling and of the verification of drafts.
#pragma once

#include "choices.cuh"
#include "decode.cuh"

namespace warpwise::detail::operators {

using kernels::detail::sampling_kernels;

template <class T>
status top_k(cudaStream_t stream, matrix<T> values, argument columns, matrix<T> logits, bool sorted,
             argument lengths, argument page_table, int page_size) {
  return with_indices(columns, [&](auto indices) {
    return warpwise::top_k(values, indices, logits, stream,
                           {{}, sorted, integers_of(lengths), integer_matrix_of(page_table), page_size});
  });
}

/// A tensor's integer says that it is by request. Any other with one number, or with a stride of 0, has that number for all rows.
template <class T>
struct converter<row_setting<T>> {
  static row_setting<T> from(const argument& given) {
    if (given.element_bytes == 0) return as<T>(given);
    if constexpr (std::is_same_v<T, int>) {
      if (given.element_bytes == 8) return as<row_setting<std::int64_t>>(given);
    }
    const bool is_by_request = as<bool>(given);
    return {as<const T*>(given), given.heads == 1 && !is_by_request ? 0 : given.stride, is_by_request};
  }
};

/// It is `verify_draft` if there is a tensor of drafts.
template <class T, sampling_kernels Kernels>
status sample(cudaStream_t stream, argument tokens, matrix<const T> logits, [[maybe_unused]] argument drafts,
              [[maybe_unused]] matrix<const float> draft_probabilities, [[maybe_unused]] int* token_counts,
              matrix<const std::uint32_t> allowed, row_setting<float> temperature, row_setting<int> top_k,
              row_setting<float> top_p, row_setting<float> min_p, row_setting<std::uint64_t> seed,
              row_setting<std::uint64_t> offset, float* log_probabilities, int* ranks,
              matrix<int> best_tokens, matrix<float> best_log_probabilities, sampling_stage stage,
              filter_order order, argument requests, std::int64_t request_count, argument bias_tokens,
              matrix<const float> bias_values, argument bias_lengths, matrix<const int> counts,
              matrix<const std::uint32_t> in_prompt, row_setting<float> repetition,
              row_setting<float> frequency, row_setting<float> presence) {
  const sample_settings settings{allowed,
                                 temperature,
                                 top_k,
                                 top_p,
                                 min_p,
                                 seed,
                                 offset,
                                 log_probabilities,
                                 ranks,
                                 best_tokens,
                                 best_log_probabilities,
                                 stage,
                                 order,
                                 {integers_of(requests), request_count},
                                 {integer_matrix_of(bias_tokens), bias_values, integers_of(bias_lengths)},
                                 {counts, in_prompt, repetition, frequency, presence}};
  return with_indices(tokens, [&](auto indices) {
    if constexpr (Kernels != sampling_kernels::plain) {
      if (drafts.element_bytes != 0)
        return warpwise::verify_draft(indices, logits, {integer_matrix_of(drafts), draft_probabilities},
                                      settings, stream, {{}, token_counts});
    }
    return kernels::detail::draw_tokens<Kernels>(indices.data, logits, settings, stream, {});
  });
}

}  // namespace warpwise::detail::operators
