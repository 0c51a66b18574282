// Drawing a token from more than can be sorted: first a segment by its sum, and then a token in it.
//
// Top-p and min-p work by rejection, which leaves the kept tokens' odds as they are. Top-p keeps a token if the better ones weigh
// less than a limit. The segments that could hold better ones often weigh less themselves. Otherwise another pass sums the better
// ones, and if the token then fails, so do all worse ones, and that pass's sums serve for the next draw.
//
// Rejection never learns the sum of the kept tokens. Where that is needed, a slower search finds where top-p ends.
#pragma once

#include <warpwise/kernels/detail/later_passes.cuh>

namespace warpwise::kernels::detail {

inline constexpr int drawn_segments_per_thread = 4;
inline constexpr int most_drawn_segments = drawn_segments_per_thread * selecting_threads;
inline constexpr int least_drawn_shift = 7;

/// A warp calls it, and one of its lanes sets `drawn`.
template <class Form>
WARPWISE_DEVICE void draw_in_segment(const sampled_row<Form>& row, int segment, const verdict& told) {
  constexpr int width = 4;
  const segments parts = row.parts;
  const int each = max((1 << parts.shift) / warp_size, width), start = lane_id() * each;
  const int first = start < 1 << parts.shift ? (segment << parts.shift) + start : parts.count << parts.shift;
  // Either way the terms are relative to the segment, so that they cannot all round to no weight.
  const auto terms_of = [&](const vec<float, width>& values, int column) {
    if (told.subtracts<Form>())
      return leftovers_for(row, told).leftovers(values, vec<int, 1>{column}) *
             __fdividef(1, row.summaries.sums()[segment]);
    const auto maximum = from_ordered_key<float>(row.summaries.maxima[segment]);
    vec<float, width> terms;
    WARPWISE_UNROLL
    for (int i = 0; i < width; ++i)
      terms[i] = told.bound.counts(values[i], column + i) ? term_of(values[i], maximum, row.rule.scale) : 0;
    return terms;
  };
  // The first round sums each lane's weights, and in the second the lane that was picked finds its token.
  weight left = ~weight{0};
  WARPWISE_NO_UNROLL
  for (;;) {
    weight own = 0;
    WARPWISE_NO_UNROLL
    for (int column = first; column < first + each; column += width) {
      const auto values = row.logits.read_quad(column);
      const auto terms = terms_of(values, column);
      candidate token{0, -1};
      WARPWISE_UNROLL
      for (int i = 0; i < width; ++i) {
        own += to_weight(terms[i]);
        if (left < own && token.column < 0) token = {values[i], column + i};
      }
      if (token.column >= 0) {
        row.storage.drawn = token;
        return;
      }
    }
    const scanned<weight> sums = exclusive_scan(warp{}, own, op::sum, with_total);
    // It wraps round after the token.
    left = pick_below(sums.total, row.storage.fractions[1]) - sums.value;
    if (left >= own) return;
  }
}

/// The leader's threads' shares of the segments, weighed by the last pass.
template <class Form>
class weighed_segments {
 public:
  WARPWISE_DEVICE weighed_segments(const sampled_row<Form>& row, const verdict& told)
      : row_(row), team_(row.team()), weights_(weigh(told)) {
    WARPWISE_UNROLL
    for (const weight each : weights_) own_ += each;
    sums_ = exclusive_scan(team_, own_, op::sum, with_total);
  }

  WARPWISE_DEVICE weight total() const { return sums_.total; }

  /// One thread sets `drawn`.
  WARPWISE_DEVICE void draw(const verdict& told) const {
    weight left = pick_below(sums_.total, row_.storage.fractions[0]) - sums_.value;
    const lane_mask owner = ballot(warp{}, left < own_);
    if (owner == 0) return;
    int segment = 0;
    WARPWISE_UNROLL
    for (int i = 0; i < weights_.size(); left -= weights_[i++])
      segment = left < weights_[i] ? first() + i : segment;
    draw_in_segment(row_, shuffle(warp{}, segment, last_lane(owner)), told);
  }

  /// Of the segments that have the token, or a better one. It weighs them again, since the draw needs their registers.
  WARPWISE_DEVICE weight of_rivals(const candidate& token, const verdict& told) const {
    const int key = ordered_key(as_number(token.value)), segment = token.column >> row_.parts.shift;
    const auto keys = load_keys();
    const auto weights = weigh(told);
    weight rivals = 0;
    WARPWISE_UNROLL
    for (int i = 0; i < weights.size(); ++i)
      if (weights[i] != 0 && (keys[i] > key || (keys[i] == key && i <= segment - first())))
        rivals += weights[i];
    return reduce(team_, rivals, op::sum);
  }

 private:
  WARPWISE_DEVICE static int first() { return selecting_block::rank() * drawn_segments_per_thread; }

  WARPWISE_DEVICE auto load_keys() const {
    return load_vec<drawn_segments_per_thread>(row_.summaries.maxima + first());
  }

  WARPWISE_DEVICE vec<weight, drawn_segments_per_thread> weigh(const verdict& told) const {
    const auto keys = load_keys();
    const auto terms = load_vec<drawn_segments_per_thread>(row_.summaries.sums() + first());
    vec<weight, drawn_segments_per_thread> weights;
    WARPWISE_UNROLL
    for (int i = 0; i < weights.size(); ++i) {
      float term = terms[i];
      if (told.next == verdict::next_step::none)
        term *= softmax_term(from_ordered_key<float>(keys[i]), told.maximum, row_.rule.scale);
      weights[i] = to_weight(i < row_.parts.count - first() ? term : 0);
    }
    return weights;
  }

  const sampled_row<Form>& row_;
  sampling_team team_;
  vec<weight, drawn_segments_per_thread> weights_;
  weight own_ = 0;
  scanned<weight> sums_;
};

WARPWISE_DEVICE verdict with_next(verdict told, verdict::next_step next, const ranking_bound& bound) {
  told.next = next;
  told.bound = bound;
  return told;
}

/// What the leader makes of the first pass. If the next step is `none`, that pass's sums are ready for `judge_pass`.
template <class Form>
WARPWISE_DEVICE verdict apply_first_filters(const sampled_row<Form>& row) {
  const row_softmax& softmax = row.storage.softmax;
  const draw_rule& rule = row.rule;
  const filter_order order = row.job.settings.order;
  verdict told{verdict::next_step::none, ranking_bound::below_all(), softmax.maximum, least_maximum, 0};
  if (order == filter_order::vllm && rule.top_p < 1 && rule.min_p > 0)
    told = with_next(told, verdict::next_step::narrow, {rule.least_logit(told.maximum), INT_MAX});
  if (rule.top_k < row.logits.length) {
    told = with_next(told, verdict::next_step::narrow, told.bound.tighter(row.storage.after_top_k));
    if (order == filter_order::sglang) told.limit = rule.nucleus_limit(to_weight(softmax.sum));
  }
  return told;
}

/// The next step towards the bound of all the filters. `total` is the weight of what ranks before the present one.
template <class Form>
WARPWISE_DEVICE verdict ask_for_kept(const sampled_row<Form>& row, verdict told, weight total) {
  const draw_rule& rule = row.rule;
  const ranking_bound bound = told.bound.tighter({rule.least_logit(told.maximum), INT_MAX});
  if (told.limit >= total) return with_next(told, verdict::next_step::keep, bound);
  // The tokens below this logit weigh less together than what top-p drops, and the search can skip them.
  const float negligible =
      __ull2float_rz(total - told.limit) * 0x1p-33F / static_cast<float>(row.logits.length);
  told.number = fmaxf(told.maximum + fminf(__fdividef(log2f(negligible), rule.scale), 0), least_maximum);
  return with_next(told, verdict::next_step::search, bound);
}

/// The leader calls it after a pass. It sets `drawn`, or in a measuring step `kept`, or else says what the next pass has to be.
template <class Form>
WARPWISE_DEVICE verdict judge_pass(const sampled_row<Form>& row, verdict told) {
  using next_step = verdict::next_step;
  sample_storage<Form>& storage = row.storage;
  const sampling_plan<Form>& plan = row.plan;
  const draw_rule& rule = row.rule;
  const weighed_segments<Form> segments(row, told);
  const weight total = segments.total();
  if (told.next == next_step::test && total < told.limit) return {};
  if (told.limit == 0) told.limit = rule.nucleus_limit(total);
  const bool is_filtered = told.next == next_step::keep || told.subtracts<Form>() || !rule.filters_by_odds();

  if (told.subtracts<Form>()) {
    // Rounding can reject a draft that leaves nothing. The draw is then from the kept tokens, for which the sum of 0 stands.
    if (total == 0) {
      told.number = 0;
      return told;
    }
  } else if (plan.is(step_kind::measure) || plan.weighs_draft()) {
    if (!is_filtered) return ask_for_kept(row, told, total);
    told.number = __ull2float_rn(total) * 0x1p-32F;
    if (selecting_block::rank() == 0) storage.kept = {told.bound, told.number};
    if (plan.is(step_kind::measure)) return {};
    const float probability = load(plan.draft_probabilities + plan.draft, space::global),
                x = row.logits.at(plan.draft);
    const float term = told.bound.counts(x, plan.draft) ? term_of(x, told.maximum, rule.scale) : 0;
    if (!accepts(term, probability, told.number, storage.fractions[1]))
      return with_next(told, next_step::subtract, told.bound);
    if (selecting_block::rank() == 0) storage.drawn = {x, plan.draft};
    return {};
  }

  segments.draw(told);
  if (is_filtered) return {};
  sync(selecting_block{});
  const candidate token = storage.drawn;
  if (const float least = rule.least_logit(told.maximum); token.value < least)
    return with_next(told, next_step::narrow, {least, INT_MAX});
  if (rule.top_p < 1 &&
      segments.of_rivals(token, told) >= told.limit + rule.weight_of(token.value, told.maximum))
    return with_next(told, next_step::test, {token.value, token.column});
  return {};
}

}  // namespace warpwise::kernels::detail
