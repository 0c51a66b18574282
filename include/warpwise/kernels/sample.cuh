// From logits to one token a row, in one launch.
#pragma once

#include <warpwise/kernels/detail/sample_launch.cuh>
#include <warpwise/kernels/sample_settings.cuh>

namespace warpwise {
namespace kernels::detail {

template <sampling_kernels Kernels = sampling_kernels::both, class Index, class T>
status draw_tokens(Index* tokens, const matrix<const T>& logits, const sample_settings& settings,
                   cudaStream_t stream, const kernel_options& options) {
  const matrix<Index> out{tokens, logits.rows, 1};
  const status checked = first_error({validate(logits), validate(out)});
  return checked.ok() ? launch_sampling<Kernels>(sample_job<T>{index_matrix::of(out), logits, settings},
                                                 stream, options)
                      : checked;
}

}  // namespace kernels::detail

/// Draws a token from the softmax of each row, after the mask, the bias, the penalties and the filters of `settings`. Of equal logits the lowest
/// column ranks first, and NaN counts as -inf. A row whose best allowed logit is infinite gives the first allowed token that has
/// it, with a log-probability of NaN; one with no allowed token gives 0.
///
/// With `per_row` seeds, a token depends on its row's logits and settings alone: not on the other rows, their number or their
/// alignment. With one seed for all it also depends on the row's number, so that the rows draw independently.
template <class T>
status sample(int* tokens, const matrix<T>& logits, const sample_settings& settings, cudaStream_t stream,
              const kernel_options& options = {}) {
  return kernels::detail::draw_tokens(tokens, matrix<const T>(logits), settings, stream, options);
}

/// The same with tokens of int64.
template <class T, class Wide, std::enable_if_t<kernels::detail::is_wide_index<Wide>, int> = 0>
status sample(Wide* tokens, const matrix<T>& logits, const sample_settings& settings, cudaStream_t stream,
              const kernel_options& options = {}) {
  return kernels::detail::draw_tokens(tokens, matrix<const T>(logits), settings, stream, options);
}

}  // namespace warpwise
