// What is written for a chain: its tokens, and what is asked about them.
#pragma once

#include <warpwise/kernels/detail/sampled_row.cuh>

namespace warpwise::kernels::detail {

template <class Form>
WARPWISE_DEVICE float log_probability_of(const sampled_row<Form>& row, const candidate& token) {
  auto [maximum, sum] = row.storage.softmax;
  if (row.job.settings.stage == sampling_stage::after_filters) {
    if (!row.storage.kept.bound.counts(token.value, token.column)) return minus_infinity();
    sum = row.storage.kept.sum;
  }
  return ((token.value - maximum) * row.rule.scale - log2f(sum)) * (1 / log2_e);
}

/// In a report's pass, it counts the logits that rank before the token.
template <class Form, int N, int Pieces>
WARPWISE_DEVICE void count_better(sample_storage<Form>& storage, const vec<float, N>& values,
                                  const vec<int, Pieces>& columns) {
  constexpr int width = N / Pieces;
  const ranking_bound token{storage.drawn.value, storage.drawn.column};
  int count = 0;
  WARPWISE_UNROLL
  for (int i = 0; i < N; ++i)
    count += token.counts(op::max(values[i], minus_infinity()), columns[i / width] + i % width) ? 1 : 0;
  using everywhere = std::integral_constant<scope, target::has_cluster ? scope::cluster : scope::block>;
  if (count != 0)
    update(row_blocks::in_block(&storage.selection.lengths.better, row_blocks::leader()), count, op::sum,
           relaxed<everywhere::value>);
}

template <class Form>
WARPWISE_DEVICE void write_best(const sampled_row<Form>& row, int place, const candidate& token) {
  const sample_settings& settings = row.job.settings;
  const std::int64_t at = row.job.row_at(row.plan.step.position);
  store(settings.best_tokens.row(at) + place, token.column, space::global);
  store(settings.best_log_probabilities.row(at) + place, log_probability_of(row, token), space::global);
}

/// One thread calls it at the end of a step. It writes what that step has found.
template <class Form>
WARPWISE_DEVICE void write_results(const sampled_row<Form>& row) {
  const job_of<Form>& job = row.job;
  const int position = row.plan.step.position;
  const std::int64_t at = job.row_at(position);
  if (row.plan.is(step_kind::draw)) job.tokens.put(blockIdx.x, position, row.storage.drawn.column);
  if (!row.plan.is(row.reports() ? step_kind::report : step_kind::draw)) return;
  if (job.settings.log_probabilities != nullptr)
    store(job.settings.log_probabilities + at, log_probability_of(row, row.storage.drawn), space::global);
  if constexpr (Form::is_general)
    store_if(job.settings.ranks != nullptr, job.settings.ranks + at, row.storage.selection.lengths.better + 1,
             space::global);
}

/// One warp calls it when the chain has ended after `count` tokens. It fills the results of the rows that are left.
template <class T>
WARPWISE_DEVICE void write_end(const sample_job<T>& job, int count) {
  const sample_settings& settings = job.settings;
  store_if(lane_id() == 0 && job.token_counts != nullptr, job.token_counts + blockIdx.x, count,
           space::global);
  WARPWISE_NO_UNROLL
  for (int position = count + lane_id(); position <= job.draft_count(); position += warp_size) {
    const std::int64_t at = job.row_at(position);
    // A row that pads the batch gets a token that the next step can look up.
    job.tokens.put(blockIdx.x, position, position == 0 ? 0 : -1);
    store_if(settings.log_probabilities != nullptr, settings.log_probabilities + at, NAN, space::global);
    store_if(settings.ranks != nullptr, settings.ranks + at, 0, space::global);
  }
  WARPWISE_NO_UNROLL
  for (int position = count; settings.best_tokens.columns > 0 && position <= job.draft_count(); ++position) {
    WARPWISE_NO_UNROLL
    for (int place = lane_id(); place < settings.best_tokens.columns; place += warp_size) {
      store(settings.best_tokens.row(job.row_at(position)) + place, -1, space::global);
      store(settings.best_log_probabilities.row(job.row_at(position)) + place, NAN, space::global);
    }
  }
}

/// It follows a kernel that has verified all the rows at once, each as if the drafts before it had been accepted.
template <class T>
__global__ void __launch_bounds__(warp_size) end_chains(const __grid_constant__ sample_job<T> job) {
  // The trigger may come before the wait, since this kernel starts only once the sampling kernel has passed its own wait.
  dependency_trigger();
  const int position = lane_id();
  const int* own_token = job.tokens.words.row(blockIdx.x) + (position << job.tokens.shift);
  // The arguments are listed only so that they are ready when the wait ends.
  dependency_wait(own_token, job.token_counts, job.drafts.stride, job.settings.requests.count,
                  job.settings.ranks);
  const bool is_live = job.load_request() >= 0;
  const int token = load_or(is_live && position < job.draft_count(), own_token, 0, space::global);
  const int draft = is_live ? job.draft_at(position) : -1;
  const int count = is_live ? 1 + reduce(warp{}, token == draft ? most_drafts : position, op::min) : 0;
  sync(warp{});
  write_end(job, count);
}

}  // namespace warpwise::kernels::detail
