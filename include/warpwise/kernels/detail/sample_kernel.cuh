// The kernel of `sample`: which passes a row takes, and which draw.
#pragma once

#include <warpwise/kernels/detail/draw_from_list.cuh>
#include <warpwise/kernels/detail/draw_from_row.cuh>

namespace warpwise::kernels::detail {

/// The last warp has the least to read, so it waits for the seed while the others start.
WARPWISE_DEVICE bool makes_random_numbers() {
  return row_blocks::is_leader() && selecting_block::rank() == selecting_threads - 1;
}

template <class T>
WARPWISE_DEVICE sampling_plan<T> plan_row(const sample_job<T>& job) {
  const auto& allowed = job.settings.allowed;
  const auto length = static_cast<int>(job.logits.columns);
  const draw_rule rule(job.settings, blockIdx.x, length);
  int shift = least_drawn_shift, most = most_drawn_segments;
  if (rule.top_k <= most_selected) {
    const bool sums = job.settings.log_probabilities != nullptr;
    shift = max(balanced_shift(length, rule.top_k), sums ? least_long_shift<T> : logit_row<T>::width_shift);
    most = sums ? segment_summaries::most_with_sums : segment_summaries::most;
  }
  return {{job.logits.row(blockIdx.x), length, allowed.data == nullptr ? nullptr : allowed.row(blockIdx.x)},
          rule,
          segments::of_row(length, shift, most)};
}

template <class T>
WARPWISE_DEVICE void sample_by_sorting(const sampled_row<T>& row) {
  if (row_blocks::is_leader() && row.wants_logarithm()) row.find_softmax({{}, row.storage.sums});
  const int count = list_candidates(row.logits, row.parts, row.rule.top_k, row.storage);
  if (!row_blocks::is_leader()) return;
  const sampling_team team{{}, row.storage.sums};
  if (row.rule.top_k <= selecting_threads) {
    draw_from_list<selecting_threads>(team, row, count);
  } else {
    draw_from_list<most_selected>(team, row, count);
  }
}

/// The leader's turn after the first pass.
template <class T>
WARPWISE_DEVICE verdict judge_first_pass(const sampled_row<T>& row) {
  const sampling_team team{{}, row.storage.sums};
  const float maximum = row.find_softmax(team);
  if (row.emit_if_infinite(team, maximum)) return {};
  if (const int k = row.rule.top_k; k < row.logits.length) {
    const indexed<float> kth =
        chosen_segments<T>{row.logits, row.parts}.find_cutoff(k, k, row.storage.choosing.scratch).last;
    return {
        verdict::next_step::narrow, {as_number(kth.value), min(kth.index, row.logits.length) + 1}, maximum};
  }
  return draw_from_row(team, row, {verdict::next_step::none, {}, maximum});
}

/// All the row's blocks call it after the first pass.
template <class T>
WARPWISE_DEVICE void sample_by_passes(const sampled_row<T>& row) {
  sample_storage<T>& storage = row.storage;
  const auto tell_all = [&](const verdict& own) {
    if (const int other = selecting_block::rank(); other < row_blocks::count())
      *row_blocks::in_block(&storage.told, other) = own;
  };
  const bool has_filter = row.rule.has_filter(row.logits.length);
  if (row_blocks::is_leader()) {
    const verdict own = judge_first_pass(row);
    if (has_filter) tell_all(own);
  }
  if (!has_filter) return;
  for (std::uint32_t pass = 1;; ++pass) {
    row_blocks::sync();
    if (storage.told.next == verdict::next_step::none) return;
    if (makes_random_numbers()) storage.fractions = storage.random.fractions(pass);
    segment_summaries* out = row_blocks::in_block(&storage.summaries, row_blocks::leader());
    // Of 16-bit logits it takes fewer bytes at once, for want of registers.
    for_own_segments<16 / logit_row<T>::width>(row.logits, row.parts,
                                               sum_of_better{out, storage.told, row.rule.scale});
    if (row_blocks::is_leader()) tell_all(draw_from_row({{}, storage.sums}, row, verdict{storage.told}));
  }
}

template <class T>
__global__ void __launch_bounds__(selecting_threads, selecting_blocks_per_sm)
    sample_rows(const sample_job<T> job) {
  auto& storage = shared_at<sample_storage<T>>();
  storage.prepare();
  row_blocks::start(job.logits);
  const sampling_plan<T> plan = plan_row(job);
  if (selecting_block::rank() == 0) {
    storage.plan = plan;
    storage.limit = 0;
  }
  if (makes_random_numbers()) {
    storage.random = random_stream::of_row(job.settings, blockIdx.x);
    storage.fractions = storage.random.fractions(0);
  }
  const bool sorts = plan.rule.top_k <= most_selected;
  summarise(plan.logits, plan.parts, sorts && job.settings.log_probabilities == nullptr ? 0 : plan.rule.scale,
            storage.summaries);
  if (sorts) {
    sample_by_sorting<T>({job, storage});
  } else {
    sample_by_passes<T>({job, storage});
  }
}

}  // namespace warpwise::kernels::detail
