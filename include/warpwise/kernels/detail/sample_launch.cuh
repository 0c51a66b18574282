// The checks and the launch that `sample` and `verify_draft` share.
#pragma once

#include <cmath>

#include <warpwise/kernels/detail/lean_sample_kernel.cuh>
#include <warpwise/kernels/detail/sample_kernel.cuh>

namespace warpwise::kernels::detail {

/// Whether an optional argument is there.
template <class T>
bool is_given(const matrix<T>& values) {
  return values.data != nullptr || values.rows != 0 || values.columns != 0;
}

inline bool is_given(const const_integer_matrix& values) {
  return values.first.words != nullptr || values.rows != 0 || values.columns != 0;
}

template <class T>
bool is_on_host(const row_setting<T>& setting, int number) {
  return !setting.is_on_device && setting.value == number;
}

/// Whether the host can tell that only the best token is kept.
inline bool is_greedy(const sample_settings& settings) {
  return is_on_host(settings.temperature, 0) || is_on_host(settings.top_k, 1) ||
         is_on_host(settings.top_p, 0);
}

inline bool has_penalties(const token_penalties& penalties) {
  return !is_on_host(penalties.repetition, 1) || !is_on_host(penalties.frequency, 0) ||
         !is_on_host(penalties.presence, 0);
}

template <class T>
std::int64_t request_count(const sample_job<T>& job) {
  // The list of an empty batch may be a null pointer, so the count tells whether there is one.
  return job.settings.requests.count > 0 ? job.settings.requests.count : job.tokens.words.rows;
}

/// The numbers that are given on the host.
inline status check_numbers(const sample_settings& settings) {
  const auto holds = [](const row_setting<float>& setting, float least, float most, const char* otherwise) {
    return require_that(setting.is_on_device || (setting.value >= least && setting.value <= most), otherwise);
  };
  const token_penalties& penalties = settings.penalties;
  return first_error(
      {holds(settings.temperature, 0, INFINITY, "the temperature is negative or NaN"),
       holds(settings.top_p, 0, 1, "top_p is not from 0 to 1"),
       holds(settings.min_p, 0, 1, "min_p is not from 0 to 1"),
       holds(penalties.repetition, FLT_MIN, FLT_MAX, "the repetition penalty is not above 0 and finite"),
       holds(penalties.frequency, -FLT_MAX, FLT_MAX, "the frequency penalty is not finite"),
       holds(penalties.presence, -FLT_MAX, FLT_MAX, "the presence penalty is not finite"),
       require_that(settings.order >= filter_order::transformers && settings.order <= filter_order::sglang,
                    "the order of the filters is none of filter_order's"),
       require_that(settings.stage >= sampling_stage::raw && settings.stage <= sampling_stage::after_filters,
                    "the stage is none of sampling_stage's")});
}

template <class T>
status check_shapes(const sample_job<T>& job) {
  const sample_settings& settings = job.settings;
  const auto& [counts, in_prompt] = tuple{settings.penalties.counts, settings.penalties.in_prompt};
  const auto& [allowed, best] = tuple{settings.allowed, settings.best_tokens};
  const token_bias& bias = settings.bias;
  const std::int64_t rows = job.logits.rows, columns = job.logits.columns, words = divide_up(columns, 32),
                     requests = request_count(job);
  return first_error(
      {require_that(
           !is_given(allowed) || ((allowed.rows == rows || allowed.rows == 1) && allowed.columns >= words),
           "the mask needs one row, or a row for each row of logits, with a bit for each column"),
       require_that(settings.requests.of_rows.words != nullptr
                        ? settings.requests.count >= 1 && requests < INT_MAX
                        : settings.requests.count == 0 || rows == 0,
                    "the requests need both a number for each row, and a count from 1 to 2^31 - 2"),
       require_that(!is_given(counts) || (counts.rows == requests && counts.columns >= columns),
                    "the penalties' counts need a row for each request, with a column for each token"),
       require_that(!is_given(in_prompt) || (in_prompt.rows == requests && in_prompt.columns >= words),
                    "the tokens in the prompts need a row for each request, with a bit for each token"),
       require_that(is_given(counts) || (is_on_host(settings.penalties.frequency, 0) &&
                                         is_on_host(settings.penalties.presence, 0)),
                    "a frequency or presence penalty needs the counts of the generated tokens"),
       require_that(
           is_given(counts) || is_given(in_prompt) || is_on_host(settings.penalties.repetition, 1),
           "a repetition penalty needs the counts of the generated tokens, or the tokens in the prompts"),
       require_that(bias.tokens.rows == bias.values.rows && bias.tokens.columns == bias.values.columns,
                    "the bias's tokens and values differ in shape"),
       require_that(is_given(bias.tokens) ? bias.tokens.rows == requests : bias.lengths.words == nullptr,
                    "the bias does not have a row of tokens for each request"),
       require_that(bias.tokens.columns <= most_biased, "the bias has more than 1,024 tokens for a request"),
       require_that(best.rows == settings.best_log_probabilities.rows &&
                        best.columns == settings.best_log_probabilities.columns,
                    "the best tokens and their log-probabilities differ in shape"),
       require_that(!is_given(best) || best.rows == rows,
                    "the best tokens do not have a row for each row of logits"),
       require_that(best.columns <= min<std::int64_t>(columns, most_selected),
                    "more best tokens are asked for than 2,048, or than a row has")});
}

/// Whether the kernel can reach each array, and writes none that is also something else.
template <class T>
status check_memory(const sample_job<T>& job) {
  const sample_settings& settings = job.settings;
  const std::int64_t chains = job.tokens.words.rows, requests = request_count(job);
  const auto column = [](auto* first, std::int64_t rows) {
    return matrix{first, first != nullptr ? rows : 0, 1};
  };
  const matrix<int>&tokens = job.tokens.words, &best = settings.best_tokens;
  const matrix<float>& best_logarithms = settings.best_log_probabilities;
  const auto logarithms = column(settings.log_probabilities, job.logits.rows);
  const auto ranks = column(settings.ranks, job.logits.rows), token_counts = column(job.token_counts, chains);
  const status outputs = first_error({validate(logarithms), validate(ranks), validate(token_counts),
                                      validate(best), validate(best_logarithms)});
  if (!outputs.ok()) return outputs;

  const auto input = [&](const auto& values, const char* overlap = "an output overlaps a setting") {
    const status valid = validate(values);
    return valid.ok() ? require_that(
                            !overlaps(values, tokens, logarithms, ranks, token_counts, best, best_logarithms),
                            overlap)
                      : valid;
  };
  const auto setting = [&](const auto& each) {
    return input(matrix{each.values,
                        !each.is_on_device   ? 0
                        : each.is_by_request ? requests
                                             : chains,
                        each.is_wide ? 2 : 1, each.stride});
  };
  const auto integers = [&](const const_integer_matrix& each,
                            const char* overlap = "an output overlaps a setting") {
    return with_matrix(each.first, each.rows, each.columns, each.stride,
                       [&](const auto& values) { return input(values, overlap); });
  };
  const auto numbers = [&](const const_integers& first, std::int64_t count) {
    return with_matrix(first, first.words != nullptr ? 1 : 0, count, 0, input);
  };
  const token_penalties& penalties = settings.penalties;
  return first_error(
      {input(settings.allowed),
       setting(settings.temperature),
       setting(settings.top_k),
       setting(settings.top_p),
       setting(settings.min_p),
       setting(settings.seed),
       setting(settings.offset),
       setting(penalties.repetition),
       setting(penalties.frequency),
       setting(penalties.presence),
       input(penalties.counts),
       input(penalties.in_prompt),
       integers(settings.bias.tokens),
       input(settings.bias.values),
       numbers(settings.bias.lengths, requests),
       numbers(settings.requests.of_rows, chains),
       require_that(!overlaps(tokens, logarithms), "the tokens overlap the log-probabilities"),
       require_that(!overlaps(ranks, tokens, logarithms, token_counts, best, best_logarithms) &&
                        !overlaps(token_counts, tokens, logarithms, best, best_logarithms) &&
                        !overlaps(best, tokens, logarithms, best_logarithms) &&
                        !overlaps(best_logarithms, tokens, logarithms),
                    "an output overlaps another"),
       input(job.logits, "an output overlaps the logits"),
       integers(job.drafts, "an output overlaps the drafts"),
       input(job.draft_probabilities, "an output overlaps the drafts' probabilities")});
}

/// It steers only the number of blocks.
inline bool may_take_several_passes(const sample_settings& settings) {
  const auto& [top_k, top_p, min_p] = tuple{settings.top_k, settings.top_p, settings.min_p};
  if (!top_k.is_on_device && top_k.value > 0) return top_k.value > most_selected;
  return top_p.is_on_device || top_p.value < 1 || min_p.is_on_device || min_p.value > 0;
}

/// The other kernels sort a short row, so the lean one would draw other tokens from it than they do.
template <class T>
bool suits_lean_kernel(const sample_job<T>& job) {
  const sample_settings& settings = job.settings;
  const row_setting<int>& top_k = settings.top_k;
  const bool lacks_top_k = !top_k.is_on_device && (top_k.value <= 0 || top_k.value >= job.logits.columns);
  // Verifying with probabilities needs the exact end of top-p, which only the general kernel can find.
  const bool needs_end_of_top_p = job.draft_probabilities.data != nullptr && !is_on_host(settings.top_p, 1);
  return !job.reports && !job.adjusts && job.logits.columns > most_selected &&
         (is_greedy(settings) || (lacks_top_k && !needs_end_of_top_p));
}

/// Whether a chain's steps in turn would leave memory idle, so that it pays to read rows that a rejection may make useless.
template <class T>
bool has_few_chains(const sample_job<T>& job) {
  constexpr std::int64_t most_chains = 32, most_bytes = 20 << 20;
  const std::int64_t chains = job.drafts.rows;
  return job.drafts.columns > 0 && chains <= most_chains &&
         chains * job.logits.columns * static_cast<std::int64_t>(sizeof(T)) <= most_bytes;
}

/// With `is_at_once`, each row of a chain gets blocks of its own, and a second kernel finds where the chain ends.
template <class Form>
status launch_chains(void (*kernel)(job_of<Form>), const job_of<Form>& job, bool is_at_once, crowding crowd,
                     cudaStream_t stream, const kernel_options& options) {
  const row_grid grid{job.tokens.words.rows, is_at_once ? static_cast<unsigned>(job.drafts.columns) + 1 : 1};
  const status launched = launch_on_rows<sample_storage<Form>>(kernel, job, grid, crowd, stream, options);
  if (!launched.ok() || !is_at_once) return launched;
  return launch_blocks(grid.along_x, config_for(warp_size, stream, options),
                       end_chains<typename Form::element>, job);
}

template <class T>
status launch_lean(sample_job<T> job, cudaStream_t stream, const kernel_options& options) {
  using form = sampling_form<T, sampler::lean>;
  const auto is_in_vectors = [](const auto& rows) { return rows.empty() || rows.is_in_pieces(16); };
  job.parts = segments::of_row(static_cast<int>(job.logits.columns), least_drawn_shift, most_drawn_segments);
  job.is_in_vectors = job.parts.shift == least_drawn_shift && job.settings.allowed.data == nullptr &&
                      is_in_vectors(job.logits) && is_in_vectors(job.draft_probabilities);
  // Reading ahead makes a step so short that a second kernel pays only for a chain or two, and only if a rejection needs another pass.
  constexpr std::int64_t most_rows_at_once = 10;
  const bool is_at_once = !job.draft_probabilities.empty() && job.logits.rows <= most_rows_at_once;
  job.reads_ahead = !is_at_once && has_few_chains(job);
  const bool may_repeat = may_take_several_passes(job.settings) || job.drafts.columns > 0;
  return launch_chains<form>(sample_whole_rows<form>, job, is_at_once,
                             may_repeat ? crowding::queued : crowding::even, stream, options);
}

template <sampler Kernel, class T>
status launch_with_top_k(const sample_job<T>& job, cudaStream_t stream, const kernel_options& options) {
  using form = sampling_form<T, Kernel>;
  const crowding crowd = job.drafts.columns > 0                  ? crowding::one_for_each_sm
                         : may_take_several_passes(job.settings) ? crowding::queued
                                                                 : crowding::even;
  return launch_chains<form>(sample_rows<form>, job, has_few_chains(job), crowd, stream, options);
}

/// Which kernels a launcher needs beside the lean one. Each takes seconds to compile.
enum class sampling_kernels { plain, general, both };

/// The caller has checked the tokens, and that the logits have the rows that they need.
template <sampling_kernels Kernels, class T>
status launch_sampling(sample_job<T> job, cudaStream_t stream, const kernel_options& options) {
  require_float_elements<T>();
  sample_settings& settings = job.settings;
  const matrix<const T>& logits = job.logits;
  if (const status wrong =
          first_error({validate(logits), check_row_length(logits),
                       require_that(logits.columns >= 1, "there are no logits to draw from"),
                       require_that(logits.rows <= INT_MAX / 2, "the matrix is too large for one launch"),
                       check_shapes(job), check_numbers(settings)});
      !wrong.ok())
    return wrong;
  if (const status wrong = first_error(
          {check_memory(job), require_that(settings.seed.is_set || is_greedy(settings) || logits.rows == 0,
                                           "there is no seed: set sample_settings::seed, and give each step "
                                           "a new sample_settings::offset")});
      !wrong.ok() || logits.rows == 0)
    return wrong;

  if (settings.allowed.rows == 1) settings.allowed.stride = 0;
  job.reports = settings.ranks != nullptr || settings.best_tokens.columns > 0 ||
                (settings.log_probabilities != nullptr && settings.stage != sampling_stage::before_filters);
  job.adjusts = settings.bias.tokens.columns > 0 || has_penalties(settings.penalties);
  job.plans_from_memory = settings.requests.of_rows.words != nullptr || settings.temperature.is_on_device ||
                          settings.top_k.is_on_device || settings.top_p.is_on_device ||
                          settings.min_p.is_on_device;
  if (suits_lean_kernel(job)) return launch_lean(job, stream, options);
  job.plans_from_memory |= !job.is_plain() || settings.seed.is_on_device || settings.offset.is_on_device;
  if constexpr (Kernels != sampling_kernels::general) {
    if (job.is_plain()) return launch_with_top_k<sampler::plain>(job, stream, options);
  }
  if constexpr (Kernels != sampling_kernels::plain)
    return launch_with_top_k<sampler::general>(job, stream, options);
  return require_that(false, "this build has only the plain kernel");
}

}  // namespace warpwise::kernels::detail
