// From logits to one token a row, in one launch.
#pragma once

#include <warpwise/kernels/detail/sample_kernel.cuh>
#include <warpwise/kernels/sample_settings.cuh>

namespace warpwise {
namespace kernels::detail {

/// A number given on the host has none.
template <class T>
matrix<const T> values_of(const row_setting<T>& setting, std::int64_t rows) {
  return {setting.values, setting.is_on_device ? rows : 0, setting.is_wide ? 2 : 1, setting.stride};
}

/// Whether the host can tell that only the best token is kept.
inline bool is_greedy(const sample_settings& settings) {
  const auto is = [](const auto& setting, int number) {
    return !setting.is_on_device && setting.value == number;
  };
  return is(settings.temperature, 0) || is(settings.top_k, 1) || is(settings.top_p, 0);
}

/// `holds` is about the number given on the host, if there is one.
template <class T>
status check_setting(const row_setting<T>& setting, std::int64_t rows, bool holds = true,
                     const char* otherwise = nullptr) {
  return setting.is_on_device ? validate(values_of(setting, rows)) : require_that(holds, otherwise);
}

inline status check_settings(const sample_settings& settings, std::int64_t rows, std::int64_t columns) {
  const auto& allowed = settings.allowed;
  const auto is_share = [](float x) { return x >= 0 && x <= 1; };
  const bool is_masked = allowed.data != nullptr || allowed.rows != 0 || allowed.columns != 0;
  return first_error(
      {validate(allowed),
       require_that(!is_masked || ((allowed.rows == rows || allowed.rows == 1) &&
                                   allowed.columns >= divide_up(columns, 32)),
                    "the mask needs one row, or a row for each row of logits, with a bit for each column"),
       check_setting(settings.temperature, rows, settings.temperature.value >= 0,
                     "the temperature is negative or NaN"),
       check_setting(settings.top_k, rows),
       check_setting(settings.top_p, rows, is_share(settings.top_p.value), "top_p is not from 0 to 1"),
       check_setting(settings.min_p, rows, is_share(settings.min_p.value), "min_p is not from 0 to 1"),
       check_setting(settings.seed, rows), check_setting(settings.offset, rows),
       check_aligned(settings.log_probabilities),
       require_that(
           settings.seed.is_set || is_greedy(settings) || rows == 0,
           "there is no seed: set sample_settings::seed, and give each step a new sample_settings::offset")});
}

template <class T>
status check_output(const matrix<T>& output, const sample_settings& settings) {
  const auto of = [&](const auto& setting) { return values_of(setting, output.rows); };
  return require_that(
      !overlaps(output, settings.allowed, of(settings.temperature), of(settings.top_k), of(settings.top_p),
                of(settings.min_p), of(settings.seed), of(settings.offset)),
      "an output overlaps a setting");
}

template <class T>
status check_apart(const sample_job<T>& job) {
  const matrix<int>& tokens = job.tokens.words;
  const matrix logarithms{job.settings.log_probabilities, job.logits.rows, 1};
  return first_error(
      {require_that(!overlaps(tokens, logarithms), "the tokens overlap the log-probabilities"),
       require_that(!overlaps(job.logits, tokens, logarithms), "an output overlaps the logits"),
       check_output(tokens, job.settings), check_output(logarithms, job.settings)});
}

/// It steers only the number of blocks.
inline bool may_take_several_passes(const sample_settings& settings) {
  const auto& [top_k, top_p, min_p] = tuple{settings.top_k, settings.top_p, settings.min_p};
  if (!top_k.is_on_device && top_k.value > 0) return top_k.value > most_selected;
  return top_p.is_on_device || top_p.value < 1 || min_p.is_on_device || min_p.value > 0;
}

template <class Index, class T>
status draw_tokens(Index* tokens, const matrix<const T>& logits, const sample_settings& settings,
                   cudaStream_t stream, const kernel_options& options) {
  require_float_elements<T>();
  const matrix<Index> out{tokens, logits.rows, 1};
  const status checked =
      first_error({validate(logits), check_row_length(logits), validate(out),
                   require_that(logits.columns >= 1, "there are no logits to draw from"),
                   require_that(logits.rows <= INT_MAX / 2, "the matrix is too large for one launch")});
  if (!checked.ok()) return checked;
  sample_job<T> job{index_matrix::of(out), logits, settings};
  if (const status wrong =
          first_error({check_settings(settings, logits.rows, logits.columns), check_apart(job)});
      !wrong.ok() || logits.rows == 0)
    return wrong;
  if (settings.allowed.rows == 1) job.settings.allowed.stride = 0;
  return launch_on_rows(sample_rows<T>, job, sizeof(sample_storage<T>), may_take_several_passes(settings),
                        stream, options);
}

}  // namespace kernels::detail

/// Draws a token from the softmax of each row, after the mask and the filters of `settings`. Of equal logits the lowest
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
