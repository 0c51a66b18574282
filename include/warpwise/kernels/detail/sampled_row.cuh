// What both ways of drawing a token know of their row, and how they give the result.
#pragma once

#include <warpwise/kernels/detail/candidates.cuh>
#include <warpwise/kernels/detail/draw_rule.cuh>

namespace warpwise::kernels::detail {

template <class T>
struct sample_job {
  index_matrix tokens;
  matrix<const T> logits;
  sample_settings settings;
};

/// The softmax of a row before its filters.
struct row_softmax {
  float maximum;
  float sum;
};

/// What the leader tells the others after a pass.
struct verdict {
  enum class next_step { none, narrow, test } next;
  /// The next pass counts only what ranks before this. In a test it is the token that was drawn.
  indexed<float> bound;
  float maximum;

  WARPWISE_DEVICE bool counts(float x, int column) const {
    return (x > bound.value) | ((x == bound.value) & (column < bound.index));
  }
};

using sampling_scratch = scratch<weight, selecting_threads / warp_size>;
using sampling_team = group_with_scratch<selecting_block, sampling_scratch>;

template <class T>
struct sampling_plan {
  logit_row<T> logits;
  draw_rule rule;
  segments parts;
};

/// What has to outlast a pass is here, because a pass needs all the registers.
template <class T>
struct sample_storage : selection_storage {
  sampling_plan<T> plan;
  sampling_scratch sums;
  random_stream random;
  vec<std::uint64_t, 2> fractions;
  row_softmax softmax;
  /// That of top-p, or 0 until the first draw.
  weight limit;
  indexed<float> drawn;
  verdict told;
};

/// A block's view after the first pass.
template <class T>
struct sampled_row {
  const sample_job<T>& job;
  sample_storage<T>& storage;
  const logit_row<T>& logits = storage.plan.logits;
  const draw_rule& rule = storage.plan.rule;
  const segments& parts = storage.plan.parts;

  WARPWISE_DEVICE bool wants_logarithm() const { return job.settings.log_probabilities != nullptr; }

  /// The leader calls it after the first pass. It reaches `storage` with the next barrier.
  WARPWISE_DEVICE float find_softmax(const sampling_team& team) const {
    const auto maximum_of = [&](int i) { return storage.summaries.maxima[i]; };
    int best = identity<int>(op::max);
    for_own_share(parts.count, [&](int i) { best = max(best, maximum_of(i)); });
    row_softmax softmax{from_ordered_key<float>(reduce(team, best, op::max)), 0};
    if (wants_logarithm()) {
      for_own_share(parts.count, [&](int i) {
        softmax.sum += storage.summaries.sums()[i] *
                       term_of(from_ordered_key<float>(maximum_of(i)), softmax.maximum, rule.scale);
      });
      softmax.sum = reduce(team, softmax.sum, op::sum);
    }
    if (team.rank() == 0) storage.softmax = softmax;
    return softmax.maximum;
  }

  /// One thread calls it.
  WARPWISE_DEVICE void emit(indexed<float> token) const {
    index_matrix::put(job.tokens.words.data, job.tokens.shift, static_cast<int>(blockIdx.x), token.index);
    if (!wants_logarithm()) return;
    const auto [maximum, sum] = storage.softmax;
    store(job.settings.log_probabilities + blockIdx.x,
          ((token.value - maximum) * rule.scale - log2f(sum)) * (1 / log2_e), space::global);
  }

  /// A row whose maximum is infinite has no odds. If so, this emits the first allowed token that has it, or else 0.
  WARPWISE_DEVICE bool emit_if_infinite(const sampling_team& team, float maximum) const {
    if (fabsf(maximum) <= FLT_MAX) return false;
    int first = logits.length;
    WARPWISE_NO_UNROLL
    for (int column = team.rank(); column < first; column += selecting_threads)
      if (logits.allows(column) &&
          as_number(convert<float>(load(logits.data + column, space::global))) == maximum)
        first = column;
    first = reduce(team, first, op::min);
    if (team.rank() == 0) emit({maximum, first < logits.length ? first : 0});
    return true;
  }
};

}  // namespace warpwise::kernels::detail
