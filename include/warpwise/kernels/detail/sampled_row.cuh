// What the steps of sampling know of their row, and leave for each other.
#pragma once

#include <warpwise/kernels/detail/adjusted_row.cuh>
#include <warpwise/kernels/detail/candidates.cuh>
#include <warpwise/kernels/detail/draw_rule.cuh>
#include <warpwise/kernels/detail/row_floor.cuh>

namespace warpwise::kernels::detail {

/// A place in a row's ranking.
struct ranking_bound {
  float value;
  int column;

  /// All of the row ranks before it.
  WARPWISE_DEVICE static ranking_bound below_all() { return {minus_infinity(), INT_MAX}; }
  WARPWISE_DEVICE static ranking_bound after(float value, int column) {
    return {as_number(value), min(column, INT_MAX - 1) + 1};
  }

  /// Whether a logit ranks before it.
  WARPWISE_DEVICE bool counts(float x, int at) const { return (x > value) | ((x == value) & (at < column)); }

  WARPWISE_DEVICE ranking_bound tighter(const ranking_bound& other) const {
    return counts(other.value, other.column) ? other : *this;
  }
};

/// The softmax of a row before its filters.
struct row_softmax {
  float maximum;
  float sum;
};

/// The tokens that the filters keep, and the sum of their terms.
struct kept_tokens {
  ranking_bound bound;
  float sum;
};

/// What follows a pass. Except in the lean kernel, the leader decides it and tells the others.
struct verdict {
  enum class next_step {
    none,
    /// Sum the terms of what ranks before the bound.
    narrow,
    /// The same, where the bound is a token that was drawn.
    test,
    /// The same, where the bound is that of all the filters.
    keep,
    /// Find where top-p ends, and then `keep`.
    search,
    /// Sum what the draft's probabilities leave of the kept terms.
    subtract,
    /// In the lean kernel: go on to the chain's next row.
    next_row
  } next;
  ranking_bound bound;
  float maximum;
  /// For `subtract`, the sum of the kept terms. For `search`, a logit below which nothing is looked at.
  float number;
  /// That of top-p, or 0 until it is known.
  weight limit;

  template <class Form>
  WARPWISE_DEVICE bool subtracts() const {
    return Form::has_drafts && next == next_step::subtract;
  }
};

/// Each step reads a row at least once. Most rows need only the draw. Measuring finds the tokens that the filters keep, if the draw did
/// not, and the report gives ranks and the best tokens.
enum class step_kind { none, draw, measure, report };

struct sampling_step {
  step_kind kind;
  /// The row of the chain.
  int position;
  /// It is known after the draw.
  int token;
};

using sampling_scratch = scratch<weight, selecting_threads / warp_size>;
using sampling_team = group_with_scratch<selecting_block, sampling_scratch>;

template <class Form>
struct sampling_plan {
  sampling_step step;
  adjusted_row<Form> logits;
  draw_rule rule;
  /// The draft that this step verifies, or -1, and the probabilities that it was drawn with, or null.
  int draft;
  const float* draft_probabilities;
  /// Whether it needs the sum of the whole row's terms.
  bool sums;
  segments parts{};
  floor_plan floor{};

  WARPWISE_DEVICE bool is(step_kind kind) const {
    return kind == (Form::is_general ? step.kind : step_kind::draw);
  }
  WARPWISE_DEVICE bool weighs_draft() const { return Form::has_drafts && draft_probabilities != nullptr; }
  /// Otherwise it works by passes over the row.
  WARPWISE_DEVICE bool sorts() const { return rule.top_k <= most_selected; }
};

/// The target's logit of a draft, and the probability that the drafter gave it.
struct weighed_draft {
  float logit;
  float probability;
};

/// The segments of one block of the lean kernel.
struct alignas(8) segment_run {
  int first;
  int end;

  /// Each run starts at a multiple of four, so that it starts a tile.
  WARPWISE_DEVICE static segment_run of_block(segments parts) {
    const auto start_of = [&](int block) {
      return ((parts.count + 3) / 4 * block >> row_blocks::count_shift()) * 4;
    };
    return {start_of(row_blocks::rank()), min(start_of(row_blocks::rank() + 1), parts.count)};
  }
};

/// What the lean kernel has in the place of a `selection_storage`.
struct lean_storage {
  /// A number from each of the row's blocks. Two rounds take turns: a block sends the third only after it has had the second from all,
  /// who had by then read the first.
  weight numbers[2][max_cluster_blocks];
  barrier<scope::cluster> has_numbers[2];
  unsigned rounds;
  int request;
  segment_run run;
  /// `next` and `summaries` alternate by the row's position, so that the next row can be read while this one is judged. The summaries
  /// have room for a lane that reads past the last segment.
  verdict::next_step next[2];
  summaries_of<4608> summaries[2];

  static constexpr std::size_t spare_bytes = 0;
};

/// What has to outlast a pass is here, because a pass needs all the registers.
template <class Form>
struct sample_storage {
  /// `adjusted_row` needs it to come first.
  logit_adjustments adjustments;
  sampling_plan<Form> plan;
  sampling_scratch sums;
  random_stream random;
  vec<std::uint64_t, 2> fractions;
  weighed_draft draft;
  row_softmax softmax;
  /// That of a top-k which keeps too many to sort.
  ranking_bound after_top_k;
  kept_tokens kept;
  /// In a report, the token's logit at the stage that is reported.
  candidate drawn;
  verdict told;
  /// The steps take turns, since the leader may be a step ahead of a block that has not read its copy yet.
  sampling_step next[2];
  std::conditional_t<Form::is_lean, lean_storage, selection_storage> selection;

  static constexpr std::size_t spare_bytes = decltype(selection)::spare_bytes;
};

/// A block's view once the plan is in its shared memory.
template <class Form>
struct sampled_row {
  const job_of<Form>& job;
  sample_storage<Form>& storage;
  std::remove_extent_t<decltype(storage.selection.summaries)>& summaries;
  const sampling_plan<Form>& plan = storage.plan;
  const adjusted_row<Form>& logits = plan.logits;
  const draw_rule& rule = plan.rule;
  const segments& parts = plan.parts;

  WARPWISE_DEVICE bool reports() const { return Form::is_general && job.reports; }
  WARPWISE_DEVICE sampling_team team() const { return {{}, storage.sums}; }

  WARPWISE_DEVICE void start_random_numbers(int request, int position) const {
    storage.random =
        random_stream::of_row(job.settings, request, position, Form::has_drafts && job.draft_count() > 0);
  }

  /// One thread calls it, if the plan weighs a draft.
  WARPWISE_DEVICE void load_draft() const {
    const float probability = load(plan.draft_probabilities + plan.draft, space::global);
    storage.draft = {logits.at(plan.draft), probability};
  }

  /// The leader calls it after a first pass. It leaves the result in `storage`.
  WARPWISE_DEVICE void find_softmax() const {
    const sampling_team all = team();
    int best = identity<int>(op::max);
    for_own_share(parts.count, [&](int i) { best = max(best, summaries.maxima[i]); });
    row_softmax softmax{from_ordered_key<float>(reduce(all, best, op::max)), 0};
    if (plan.sums) {
      for_own_share(parts.count, [&](int i) {
        softmax.sum += summaries.sums()[i] *
                       term_of(from_ordered_key<float>(summaries.maxima[i]), softmax.maximum, rule.scale);
      });
      softmax.sum = reduce(all, softmax.sum, op::sum);
    }
    if (all.rank() == 0) storage.softmax = softmax;
    sync(selecting_block{});
  }

  /// A row whose maximum is infinite has no odds. Its token is the first allowed one that has the maximum, or else 0.
  WARPWISE_DEVICE void draw_infinite(float maximum) const {
    int first = logits.length;
    WARPWISE_NO_UNROLL
    for (int column = selecting_block::rank(); column < first; column += selecting_threads)
      if (logits.allows(column) && logits.at(column) == maximum) first = column;
    first = reduce(team(), first, op::min);
    if (selecting_block::rank() != 0) return;
    storage.drawn = {maximum, first < logits.length ? first : 0};
    storage.kept = {ranking_bound::below_all(), NAN};
  }
};

/// The first thread makes the plan meanwhile.
WARPWISE_DEVICE bool makes_random_numbers() {
  return row_blocks::is_leader() && selecting_block::rank() == selecting_threads - 1;
}

WARPWISE_DEVICE bool is_finite(float x) { return fabsf(x) <= FLT_MAX; }

}  // namespace warpwise::kernels::detail
