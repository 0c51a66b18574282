// The kernel of `sample`: which passes a row takes, and which draw.
#pragma once

#include <warpwise/kernels/detail/draw_from_list.cuh>
#include <warpwise/kernels/detail/draw_from_row.cuh>

namespace warpwise::detail {

template <class T>
struct sample_job {
  int* tokens;
  matrix<const T> logits;
  sample_settings settings;
};

struct sample_storage : selection_storage {
  scratch<weight, selecting_threads / warp_size> sums;
  /// What the leader tells the others after a pass.
  struct verdict {
    indexed<float> bound;
    int is_final;
  } told;
  int picked;
};

/// The softmax of a row before its filters.
struct row_softmax {
  float maximum = 0;
  float sum = 1;

  WARPWISE_DEVICE bool has_odds() const { return fabsf(maximum) <= FLT_MAX; }
  WARPWISE_DEVICE float log_probability(float logit, float scale) const {
    return ((logit - maximum) * scale - log2f(sum)) / log2_e;
  }
};

template <class Team>
WARPWISE_DEVICE row_softmax softmax_of(const Team& team, segments parts, segment_summaries& summaries,
                                       float scale, bool wants_sum) {
  int best = identity<int>(op::max);
  for_own_share(parts.count, [&](int i) { best = max(best, summaries.maxima[i]); });
  const auto maximum = from_ordered_key<float>(reduce(team, best, op::max));
  if (!wants_sum) return {maximum};
  float sum = 0;
  for_own_share(parts.count, [&](int i) {
    sum += summaries.sums()[i] * term_of(from_ordered_key<float>(summaries.maxima[i]), maximum, scale);
  });
  return {maximum, reduce(team, sum, op::sum)};
}

/// The first allowed token of the best logit, for a row in which that is infinite; or 0 if none is allowed.
template <class T, class Team>
WARPWISE_DEVICE int first_of_best(const Team& team, const logit_row<T>& row, float maximum) {
  int first = row.length;
  for (int column = selecting_block::rank(); column < first; column += selecting_threads) {
    const bool is_allowed =
        row.allowed == nullptr || (load(row.allowed + column / 32, space::global) >> column % 32 & 1) != 0;
    if (is_allowed && as_number(convert<float>(load(row.data + column, space::global))) == maximum)
      first = column;
  }
  first = reduce(team, first, op::min);
  return first < row.length ? first : 0;
}

/// All the row's blocks call, and get the leader's.
WARPWISE_DEVICE sample_storage::verdict share_verdict(sample_storage::verdict own, sample_storage& storage) {
  if (row_blocks::is_leader() && selecting_block::rank() < row_blocks::count())
    *row_blocks::in_block(&storage.told, selecting_block::rank()) = own;
  row_blocks::sync();
  return storage.told;
}

template <class T>
__global__ void __launch_bounds__(selecting_threads, selecting_blocks_per_sm)
    sample_rows(const sample_job<T> job) {
  auto& storage = shared_at<sample_storage>();
  const auto team = with_scratch(selecting_block{}, storage.sums);
  storage.prepare();
  row_blocks::start();
  const int64_t at = blockIdx.x;
  const auto& allowed = job.settings.allowed;
  const logit_row<T> row{job.logits.row(at), static_cast<int>(job.logits.columns),
                         allowed.data == nullptr ? nullptr : allowed.row(at)};
  const draw_rule rule(job.settings, at, row.length);
  const bool wants_logarithm = job.settings.log_probabilities != nullptr;
  row_softmax softmax;
  const auto emit = [&](indexed<float> token) {
    store(job.tokens + at, token.index, space::global);
    if (wants_logarithm)
      store(job.settings.log_probabilities + at, softmax.log_probability(token.value, rule.scale),
            space::global);
  };

  const bool sorts = rule.top_k <= most_selected, cuts = !sorts && rule.top_k < row.length;
  const bool may_repeat = !sorts && (cuts || rule.top_p < 1 || rule.min_p > 0);
  const int sorting_shift =
      max(balanced_shift(row.length, rule.top_k), wants_logarithm ? least_long_shift<T> : row.width_shift);
  const auto parts = segments::of_row(row.length, sorts ? sorting_shift : least_drawn_shift,
                                      !sorts            ? most_drawn_segments
                                      : wants_logarithm ? segment_summaries::most_with_sums
                                                        : segment_summaries::most);
  summary_request request{sorts && !wants_logarithm ? 0 : rule.scale};
  row_draw draw;
  for (;;) {
    summarise(row, parts, request, storage.summaries);
    bool is_final = true;
    if (row_blocks::is_leader()) {
      if (!request.is_bounded)
        softmax = softmax_of(team, parts, storage.summaries, rule.scale, wants_logarithm);
      if (sorts || !softmax.has_odds()) {
        // The rest needs no other block.
      } else if (cuts && !request.is_bounded) {
        const auto last =
            chosen_segments<T>{row, parts}.find_cutoff(rule.top_k, rule.top_k, storage.choosing.scratch).last;
        draw.token = {as_number(last.value), min(last.index, row.length) + 1};
        is_final = false;
      } else {
        is_final =
            draw.step(team, row, parts, rule, request, softmax.maximum, storage.summaries, storage.picked);
      }
    }
    if (!may_repeat) break;
    const auto told = share_verdict({draw.token, is_final ? 1 : 0}, storage);
    if (told.is_final != 0) break;
    request.is_bounded = true;
    request.bound = told.bound;
  }

  if (!row_blocks::is_leader()) return;
  if (!softmax.has_odds()) {
    draw.token = {softmax.maximum, first_of_best(team, row, softmax.maximum)};
  } else if (sorts) {
    const int count = list_candidates(row, parts, rule.top_k, storage);
    if (rule.top_k <= selecting_threads)
      draw_from_list<selecting_threads>(team, rule, softmax.maximum, count, storage, emit);
    else
      draw_from_list<most_selected>(team, rule, softmax.maximum, count, storage, emit);
    return;
  }
  if (selecting_block::rank() == 0) emit(draw.token);
}

}  // namespace warpwise::detail
