// Speculative decoding: which of a draft model's tokens the target model keeps.
#pragma once

#include <warpwise/kernels/detail/sample_launch.cuh>
#include <warpwise/kernels/sample_settings.cuh>

namespace warpwise {

/// What a draft model has proposed: a chain of n tokens for each request, where n is at most 32.
struct draft_chains {
  /// A row of n for each chain. One that is outside the vocabulary, such as -1, ends its chain early.
  const_integer_matrix tokens;
  /// For each of those tokens, a row with the probabilities that it was drawn with. Leave it empty if the drafts were not drawn at random.
  matrix<const float> probabilities{};
};

/// For `verify_draft`.
struct verify_options : kernel_options {
  /// Unless it is null, gets for each chain how many tokens it has yielded: the accepted drafts, and one more.
  int* token_counts = nullptr;
};

/// Accepts each chain's drafts until one is rejected, and draws one more token. The tokens have just the distribution that `sample`
/// would give them one by one, whatever the drafts are. `logits` has n + 1 rows for each chain: the target model's for the place of each draft, and
/// for the place after the last. `tokens` gets n + 1 for each chain, with -1 after its end.
///
/// A `per_row` setting and `sample_settings::requests` have one number for each chain. The mask, the log-probabilities, the ranks and the
/// best tokens have a row for each row of logits. The penalties count the accepted drafts as generated.
///
/// It may read a chain's rows before their turn, so write every draft and every row of the inputs, even after a chain's end.
template <class T, class Index>
status verify_draft(const matrix<Index>& tokens, const matrix<T>& logits, const draft_chains& drafts,
                    const sample_settings& settings, cudaStream_t stream,
                    const verify_options& options = {}) {
  using namespace kernels::detail;
  using element = std::remove_cv_t<T>;
  const std::int64_t chains = drafts.tokens.rows, count = drafts.tokens.columns;
  const matrix<const float>& probabilities = drafts.probabilities;
  if (const status wrong = first_error(
          {validate(tokens),
           require_that(count >= 0 && count <= most_drafts, "a chain has more than 32 drafts"),
           require_that(tokens.rows == chains && tokens.columns - 1 == count,
                        "the tokens do not have a row for each chain, with one more column than the drafts"),
           require_that(chains <= INT_MAX, "the matrix is too large for one launch")});
      !wrong.ok())
    return wrong;
  if (const status wrong = first_error(
          {require_that(logits.rows == chains * (count + 1),
                        "the logits do not have a row for each draft, and one more for each chain"),
           require_that(
               !is_given(probabilities) ||
                   (probabilities.rows == chains * count && probabilities.columns == logits.columns),
               "the drafts' probabilities do not have a row for each draft, with the logits' columns")});
      !wrong.ok())
    return wrong;
  return launch_sampling<sampling_kernels::general>(
      sample_job<element>{index_matrix::of(tokens), logits, settings, drafts.tokens, probabilities,
                          options.token_counts},
      stream, options);
}

}  // namespace warpwise
