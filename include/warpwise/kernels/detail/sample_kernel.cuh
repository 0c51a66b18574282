// The plain and the general kernel of `sample` and `verify_draft`: which steps a chain takes, and which passes a step.
//
// A draft with no probabilities needs no step of its own. It is accepted if it is the token that is drawn, which happens with just
// the right odds, and any other token that is drawn has the distribution that is left.
#pragma once

#include <warpwise/kernels/detail/draw_from_list.cuh>
#include <warpwise/kernels/detail/draw_from_row.cuh>
#include <warpwise/kernels/detail/sample_results.cuh>
#include <warpwise/kernels/detail/shortlist.cuh>

namespace warpwise::kernels::detail {

template <class Form>
WARPWISE_DEVICE void choose_first_pass(sampling_plan<Form>& plan) {
  using row_type = adjusted_row<Form>;
  const int length = plan.logits.length, k = plan.rule.top_k;
  int shift = least_drawn_shift, most = most_drawn_segments;
  if (plan.sorts()) {
    shift = max(balanced_shift(length, max(k, 1)),
                plan.sums ? least_long_shift<row_type> : row_type::width_shift);
    most = plan.sums ? segment_summaries::most_with_sums : segment_summaries::most;
    if (!plan.sums) plan.floor = floor_plan::of_row<row_type>(length, k);
  }
  plan.parts = segments::of_row(length, shift, most);
}

template <class Form>
WARPWISE_DEVICE sampling_plan<Form> plan_step(const job_of<Form>& job, int request, const sampling_step& step,
                                              const logit_adjustments& adjustments) {
  const sample_settings& settings = job.settings;
  const auto length = static_cast<int>(job.logits.columns);
  const std::int64_t row = job.row_at(step.position);
  const bool is_report = step.kind == step_kind::report,
             is_raw = is_report && settings.stage == sampling_stage::raw;
  sampling_plan<Form> plan{step,
                           {{job.logits.row(row), length},
                            settings.allowed.data == nullptr || is_raw ? nullptr : settings.allowed.row(row),
                            Form::is_general && job.adjusts && !is_raw && adjustments.changes_logits()
                                ? step.position
                                : adjusted_row<Form>::unadjusted},
                           draw_rule(settings, request, length),
                           Form::has_drafts ? job.draft_at(step.position) : -1,
                           nullptr,
                           true};
  if (is_report) {
    plan.rule.top_k = static_cast<int>(settings.best_tokens.columns);
    if (is_raw) plan.rule.scale = log2_e;
  } else {
    plan.sums = (settings.log_probabilities != nullptr && !job.reports) ||
                (settings.order == filter_order::sglang && plan.rule.top_p < 1 && plan.rule.top_k > 1 &&
                 plan.rule.top_k < length);
  }
  if (step.kind == step_kind::draw && plan.draft >= 0)
    plan.draft_probabilities = job.draft_probabilities_at(step.position);
  choose_first_pass(plan);
  return plan;
}

/// It leaves the summaries of the row's segments with the leader.
template <class Form>
WARPWISE_DEVICE void make_first_pass(const sampled_row<Form>& row) {
  sample_storage<Form>& storage = row.storage;
  const sampling_plan<Form>& plan = row.plan;
  float rival = NAN;
  if (plan.weighs_draft() && makes_random_numbers()) row.load_draft();
  if (plan.is(step_kind::report)) {
    const candidate token{plan.logits.at(plan.step.token), plan.step.token};
    if (selecting_block::rank() == 0) storage.drawn = token;
    sync(selecting_block{});
    if (row.job.settings.ranks != nullptr) rival = token.value;
  }
  summarise(plan.logits, plan.parts, plan.sums || !plan.sorts() ? plan.rule.scale : 0, row.summaries,
            [&](const auto& values, const auto& columns, float bound) {
              if (Form::is_general && bound >= rival) count_better(storage, values, columns);
            });
}

/// All the row's blocks call it after the first pass.
template <class Form>
WARPWISE_DEVICE void sample_by_passes(const sampled_row<Form>& row) {
  sample_storage<Form>& storage = row.storage;
  if (row.rule.top_k < row.logits.length) {
    const ranking_bound bound =
        find_bound(row, least_maximum, row.rule.top_k, [](float) { return weight{1}; });
    if (selecting_block::rank() == 0) storage.after_top_k = bound;
    sync(selecting_block{});
  }
  WARPWISE_NO_UNROLL
  for (bool is_first = true;; is_first = false) {
    const bool may_repeat = row.rule.has_filter(row.logits.length) || row.plan.weighs_draft();
    if (row_blocks::is_leader()) {
      verdict own{};
      if (is_finite(storage.softmax.maximum)) {
        own = is_first ? apply_first_filters(row) : storage.told;
        if (!is_first || own.next == verdict::next_step::none)
          own = judge_pass(row, own, weighed_segments<Form>(row, own));
      }
      if (const int other = selecting_block::rank(); may_repeat && other < row_blocks::count())
        *row_blocks::in_block(&storage.told, other) = own;
    }
    if (!may_repeat) return;
    row_blocks::sync();
    if (storage.told.next == verdict::next_step::none) return;
    if (makes_random_numbers()) storage.fractions = storage.random.next_fractions();
    make_later_pass(row);
  }
}

/// All the row's blocks call it. It returns the row's maximum to the leader.
template <class Form>
WARPWISE_DEVICE float take_step(const sampled_row<Form>& row) {
  selection_storage& selection = row.storage.selection;
  candidate_lists lists;
  bool is_listed = false;
  if (const floor_plan plan = row.plan.floor; plan.is_promising) {
    const row_floor floor = list_own_part(row.logits, plan, selection, [](const row_floor&) {});
    is_listed = gather_lists(floor, row.rule.top_k, true, lists, selection);
  }
  if (!is_listed) {
    if (row.plan.floor.is_promising) row_blocks::sync();
    make_first_pass(row);
    if (row_blocks::is_leader() && (row.plan.sums || !row.plan.sorts())) row.find_softmax();
    if (!row.plan.sorts()) {
      sample_by_passes(row);
      return row_blocks::is_leader() ? row.storage.softmax.maximum : 0;
    }
    if (row.rule.top_k == 0) return 0;
    lists = {0, list_candidates(row.logits, row.parts, row.rule.top_k, selection)};
  }
  if (!row_blocks::is_leader()) return 0;

  candidate* sorted = selection.shortlist;
  visit_best(lists, row.rule.top_k, true, selection,
             [&](int place, const candidate& each) { sorted[place] = each; });
  sync(selecting_block{});
  if (row.plan.is(step_kind::report)) {
    for_own_share(row.rule.top_k, [&](int place) { write_best(row, place, sorted[place]); });
    return 0;
  }
  const float maximum = sorted[0].value;
  if (is_finite(maximum)) draw_from_list(row, sorted);
  return maximum;
}

template <class Form>
WARPWISE_DEVICE sampling_step step_after(const sampled_row<Form>& row) {
  const sampling_plan<Form>& plan = row.plan;
  sampling_step step = plan.step;
  if (step.kind == step_kind::draw) step.token = row.storage.drawn.column;
  if (row.reports() && step.kind != step_kind::report) {
    const bool knows_kept = step.kind == step_kind::measure || plan.sorts() || plan.weighs_draft();
    step.kind = row.job.settings.stage == sampling_stage::after_filters && !knows_kept ? step_kind::measure
                                                                                       : step_kind::report;
    return step;
  }
  const bool goes_on = step.token == plan.draft && !row.job.has_rows_at_once();
  return {goes_on ? step_kind::draw : step_kind::none, step.position + 1, 0};
}

template <class Form>
__global__ void __launch_bounds__(selecting_threads, Form::is_general ? 1 : selecting_blocks_per_sm)
    sample_rows(const __grid_constant__ job_of<Form> job) {
  auto& storage = shared_at<sample_storage<Form>>();
  const sampled_row<Form> row{job, storage, storage.selection.summaries};
  storage.selection.prepare();
  const int first_position = Form::has_drafts ? job.first_position() : 0;
  prefetch_settings(job);
  row_blocks::start(job.logits.row(job.row_at(first_position)), job.logits.columns);
  if (job.plans_from_memory) dependency_wait();
  const int request = job.load_request();
  sampling_step step{request < 0 ? step_kind::none : step_kind::draw, first_position, 0};
  if (Form::is_general && job.adjusts && request >= 0) {
    storage.adjustments.prepare(job, request);
    sync(selecting_block{});
  }
  WARPWISE_NO_UNROLL
  for (int turn = 0; step.kind != step_kind::none; turn ^= 1) {
    if (selecting_block::rank() == 0) storage.plan = plan_step<Form>(job, request, step, storage.adjustments);
    if (makes_random_numbers()) {
      row.start_random_numbers(request, step.position);
      storage.fractions = storage.random.next_fractions();
    }
    sync(selecting_block{});
    dependency_wait();
    dependency_trigger();
    const float maximum = take_step(row);
    if (row_blocks::is_leader()) {
      if (!is_finite(maximum)) row.draw_infinite(maximum);
      sync(selecting_block{});
      if (selecting_block::rank() == 0) write_results(row);
    }
    if constexpr (!Form::is_general) return;

    if (const int other = selecting_block::rank(); row_blocks::is_leader() && other < row_blocks::count())
      *row_blocks::in_block(storage.next + turn, other) = step_after(row);
    sync(selecting_block{});
    storage.selection.prepare(true);
    row_blocks::sync();
    step = storage.next[turn];
  }
  if (row_blocks::is_leader() && own_warp() == 0 && !job.has_rows_at_once()) write_end(job, step.position);
}

}  // namespace warpwise::kernels::detail
