// The lean kernel of `sample` and `verify_draft`, for rows that have no top-k or are greedy.
//
// It makes the passes of the other kernels with the same arithmetic, so it draws the same tokens. But every block judges each pass for itself,
// and all reach the same verdict. To judge is to accept the draft, to draw a token, or to ask for another pass. It takes three warps.
#pragma once

#include <warpwise/kernels/detail/sample_results.cuh>
#include <warpwise/kernels/detail/weighed_runs.cuh>

namespace warpwise::kernels::detail {

inline constexpr int judging_warps = 3;
WARPWISE_DEVICE void sync_judges() { sync(warps<judging_warps>{0, barrier_id<1>}); }

/// Warp 1 makes the random numbers and warp 2 loads the draft, while warp 0 adds up the segments' weights.
template <class Form>
WARPWISE_DEVICE void assist_judge(const sampled_row<Form>& row, int position, bool is_first) {
  sampling_plan<Form>& plan = row.storage.plan;
  if (selecting_block::rank() == warp_size) {
    if (is_first) row.start_random_numbers(row.storage.selection.request, position);
    row.storage.fractions = row.storage.random.next_fractions();
  } else if (selecting_block::rank() == 2 * warp_size && is_first) {
    plan.draft = row.job.draft_at(position);
    plan.step = {step_kind::draw, position, 0};
    plan.logits = unadjusted_row<Form>(row.job, position);
    plan.draft_probabilities = plan.draft >= 0 ? row.job.draft_probabilities_at(position) : nullptr;
    if (plan.weighs_draft()) row.load_draft();
  }
  sync_judges();
}

/// The first warp of each of the row's blocks calls it after a pass, and all get the same verdict.
template <class Form>
WARPWISE_DEVICE verdict judge_runs(const sampled_row<Form>& row, run_exchange<Form>& exchange,
                                   bool is_first) {
  const draw_rule rule = row.rule;
  const bool sums = row.plan.sums;
  row_maximum maximum{};
  if (is_first) maximum = find_maximum(row, exchange);
  verdict told = is_first ? verdict{verdict::next_step::none, ranking_bound::below_all(), maximum.value,
                                    least_maximum, 0}
                          : row.storage.told;
  const bool has_odds = is_finite(told.maximum);
  weighed_runs<Form> runs(row, exchange);
  if (has_odds && sums) runs.weigh(told);
  if (is_first && lane_id() == 0)
    row.storage.softmax = {maximum.value, __ull2float_rn(runs.total()) * 0x1p-32F};
  sync_judges();
  if (!has_odds || rule.top_k == 1) {
    draw_best(row, maximum, exchange);
    return {};
  }
  if (is_first && rule.filters_by_odds()) {
    told = apply_first_filters(row);
    if (told.next != verdict::next_step::none) return told;
  }
  return judge_pass(row, told, runs);
}

/// The first warp of each of the row's blocks calls it after the row's last pass. It says whether the chain goes on.
template <class Form>
WARPWISE_DEVICE bool end_row(const sampled_row<Form>& row, run_exchange<Form>& exchange) {
  const int draft = row.job.has_rows_at_once() ? -1 : row.plan.draft;
  sync(warp{});
  if (draft >= 0) exchange.share_token(row.storage.drawn);
  if (lane_id() == 0 && exchange.writes_token()) write_results(row);
  return draft >= 0 && row.storage.drawn.column == draft;
}

/// The first warp calls it, and leaves what comes next for the whole block.
template <class Form>
WARPWISE_DEVICE void judge(const sampled_row<Form>& row, int position, bool is_first) {
  using next_step = verdict::next_step;
  run_exchange<Form> exchange(row.storage.selection);
  verdict told = judge_runs(row, exchange, is_first);
  if (told.next == next_step::none && end_row(row, exchange)) told.next = next_step::next_row;
  sync(warp{});
  if (lane_id() != 0) return;
  exchange.save_rounds();
  row.storage.told = told;
  row.storage.selection.next[position & 1] = told.next;
}

/// The warps that do not judge call it. A rejection then finds the block's run of the draft's probabilities in L1.
template <class Form>
WARPWISE_DEVICE void preload_probabilities(const sampled_row<Form>& row, int position) {
  constexpr int sector = 32 / sizeof(float), first_thread = judging_warps * warp_size;
  const float* probabilities = row.job.draft_probabilities_at(position);
  if (probabilities == nullptr) return;
  const segment_run run = row.storage.selection.run;
  const int end = min(run.end << row.parts.shift, static_cast<int>(row.job.logits.columns));
  const int first = (run.first << row.parts.shift) + (selecting_block::rank() - first_thread) * sector;
  float sum = 0;
  WARPWISE_UNROLL
  for (int i = 0; i < 4; ++i) {
    const int column = first + i * (selecting_threads - first_thread) * sector;
    sum += load_or(column < end, probabilities + column, 0.0F, space::global);
  }
  // A prefetch reaches only L2, so these are real loads, which ptxas would drop if nothing used their sum. The wait returns at once.
  dependency_wait(sum);
}

enum class lean_turn { none, first_pass, judge_first, later_pass, judge_later };

/// In each turn of its loop, the block either makes a pass or judges one. While it judges a first pass, the warps that are idle may make the next row's.
template <class Form>
__global__ void __launch_bounds__(selecting_threads, selecting_blocks_per_sm)
    sample_whole_rows(const __grid_constant__ job_of<Form> job) {
  using next_step = verdict::next_step;
  // The shuffle hides that the offset is 0. ptxas then keeps the address in a register, and does not read a slow special register at every use.
  auto& storage = shared_at<sample_storage<Form>>(shuffle(warp{}, 0U, 0));
  if (selecting_block::rank() == 0) {
    run_exchange<Form>::prepare(storage.selection);
    storage.plan.parts = job.parts;
    storage.selection.run = segment_run::of_block(job.parts);
  }
  int position = job.first_position();
  prefetch_settings(job);
  row_blocks::start(job.logits.row(job.row_at(position)), job.logits.columns);
  if (const float* probabilities = job.draft_probabilities_at(position);
      probabilities != nullptr && job.has_rows_at_once())
    row_blocks::prefetch_share(probabilities, job.logits.columns);
  if (job.plans_from_memory) dependency_wait();
  const int request = job.load_request();
  if (selecting_block::rank() == 0 && request >= 0) {
    storage.selection.request = request;
    storage.plan.rule = draw_rule(job.settings, request, static_cast<int>(job.logits.columns));
    storage.plan.sums = job.settings.log_probabilities != nullptr || storage.plan.rule.top_k > 1;
  }
  sync(selecting_block{});
  dependency_wait();
  dependency_trigger();

  WARPWISE_NO_UNROLL
  for (lean_turn turn = request >= 0 ? lean_turn::first_pass : lean_turn::none; turn != lean_turn::none;) {
    const sampled_row<Form> row{job, storage, storage.selection.summaries[position & 1]};
    const int warp_number = warp_id();
    const bool judges_first = turn == lean_turn::judge_first,
               reads_ahead = job.reads_ahead && position < job.draft_count();
    if (turn == lean_turn::first_pass || (warp_number >= judging_warps && judges_first && reads_ahead)) {
      make_first_lean_pass(job, storage, judges_first ? position + 1 : position,
                           judges_first ? judging_warps : 0);
    } else if (turn == lean_turn::later_pass) {
      make_later_lean_pass(row);
    } else if (warp_number == 0) {
      judge(row, position, judges_first);
    } else if (warp_number < judging_warps) {
      assist_judge(row, position, judges_first);
    } else if (judges_first && job.has_rows_at_once()) {
      preload_probabilities(row, position);
    }
    sync(selecting_block{});
    if (turn == lean_turn::first_pass || turn == lean_turn::later_pass) {
      turn = turn == lean_turn::first_pass ? lean_turn::judge_first : lean_turn::judge_later;
    } else if (const next_step next = storage.selection.next[position & 1];
               next == next_step::next_row || next == next_step::none) {
      turn = next == next_step::none ? lean_turn::none
             : reads_ahead           ? lean_turn::judge_first
                                     : lean_turn::first_pass;
      ++position;
    } else {
      turn = lean_turn::later_pass;
    }
  }
  if (row_blocks::is_leader() && own_warp() == 0 && !job.has_rows_at_once()) write_end(job, position);
}

}  // namespace warpwise::kernels::detail
