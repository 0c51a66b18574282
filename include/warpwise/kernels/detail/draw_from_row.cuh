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

inline constexpr int most_drawn_segments = 4 * selecting_threads;
inline constexpr int least_drawn_shift = 7;

/// Which of the caller's four weights contains `left`, or else -1. `sums` is a scan of all the callers' weights. Their total is then
/// subtracted from `left`, ready for the next chunk.
WARPWISE_DEVICE int place_among(const vec<weight, 4>& weights, const scanned<weight>& sums, weight& left) {
  // It wraps round after the place.
  weight own = left - sums.value;
  left -= sums.total;
  int place = -1;
  WARPWISE_UNROLL
  for (int i = 0; i < 4; own -= weights[i++]) place = own < weights[i] ? i : place;
  return place;
}

WARPWISE_DEVICE weight sum_of(const vec<weight, 4>& weights) {
  return (weights[0] + weights[1]) + (weights[2] + weights[3]);
}

/// A warp calls it, and one of its lanes sets `drawn`.
template <class Form>
WARPWISE_DEVICE void draw_in_segment(const sampled_row<Form>& row, int segment, const verdict& told) {
  constexpr int chunk = 4 * warp_size;
  static_assert(1 << least_drawn_shift == chunk);
  const int size = 1 << row.parts.shift;
  weight total = 0, left = 0;
  // A segment of several chunks is read twice. The negative offsets add up its weight, and the others find the token.
  WARPWISE_NO_UNROLL
  for (int offset = size == chunk ? 0 : -size; offset < size; offset += chunk) {
    const vec<int, 1> first{segment * size + (offset & (size - 1)) + 4 * lane_id()};
    const auto values = row.logits.read_quad(first[0]);
    // Either way the terms are relative to the segment, so that they cannot all round to no weight.
    vec<float, 4> terms;
    if (told.subtracts<Form>()) {
      const auto summary = leftovers_for(row, told);
      terms = summary.leftovers(values, first, summary.template load_probabilities<4>(first)) *
              __fdividef(1, row.summaries.sums()[segment]);
    } else {
      const auto maximum = from_ordered_key<float>(row.summaries.maxima[segment]);
      const float scale = row.rule.scale;
      WARPWISE_UNROLL
      for (int i = 0; i < 4; ++i)
        terms[i] = term_of(told.bound.counts(values[i], first[0] + i) ? values[i] : minus_infinity(), maximum,
                           scale);
    }
    const vec<weight, 4> weights{to_weight(terms[0]), to_weight(terms[1]), to_weight(terms[2]),
                                 to_weight(terms[3])};
    const scanned<weight> sums = exclusive_scan(warp{}, sum_of(weights), op::sum, with_total);
    if (offset < 0 || size == chunk) total += sums.total;
    if (offset < 0) continue;
    if (offset == 0) left = pick_below(total, row.storage.fractions[1]);
    const int place = place_among(weights, sums, left);
    if (place >= 0) row.storage.drawn = {pick<4>(values, place), first[0] + place};
  }
}

/// The weights that the last pass gives the four segments from `first` on. Those from `end` on have none.
template <class Form>
WARPWISE_DEVICE vec<weight, 4> weigh_segments(const sampled_row<Form>& row, const verdict& told, int first,
                                              int end) {
  const auto keys = load_vec<4>(row.summaries.maxima + first);
  const auto terms = load_vec<4>(row.summaries.sums() + first);
  // Only the first pass's sums are relative to their own segments.
  const bool is_first = told.next == verdict::next_step::none;
  const float scale = row.rule.scale;
  vec<weight, 4> weights;
  WARPWISE_UNROLL
  for (int i = 0; i < 4; ++i) {
    const float factor =
        softmax_term(is_first ? from_ordered_key<float>(keys[i]) : told.maximum, told.maximum, scale);
    weights[i] = to_weight(i < end - first ? terms[i] * factor : 0);
  }
  return weights;
}

/// The weight of those among the same four segments that have the token, or a better one.
template <class Form>
WARPWISE_DEVICE weight weigh_rivals(const sampled_row<Form>& row, const verdict& told, int first, int end,
                                    const candidate& token) {
  const int key = ordered_key(as_number(token.value)), segment = token.column >> row.parts.shift;
  const auto keys = load_vec<4>(row.summaries.maxima + first);
  const auto weights = weigh_segments(row, told, first, end);
  weight rivals = 0;
  WARPWISE_UNROLL
  for (int i = 0; i < 4; ++i)
    if (weights[i] != 0 && (keys[i] > key || (keys[i] == key && i <= segment - first))) rivals += weights[i];
  return rivals;
}

/// The leader's threads' shares of the segments, weighed by the last pass.
template <class Form>
class weighed_segments {
 public:
  WARPWISE_DEVICE weighed_segments(const sampled_row<Form>& row, const verdict& told)
      : row_(row),
        team_(row.team()),
        weights_(weigh_segments(row, told, first(), row.parts.count)),
        sums_(exclusive_scan(team_, sum_of(weights_), op::sum, with_total)) {}

  WARPWISE_DEVICE weight total() const { return sums_.total; }

  /// One thread sets `drawn`.
  WARPWISE_DEVICE void draw(const verdict& told) const {
    weight left = pick_below(sums_.total, row_.storage.fractions[0]);
    const int place = place_among(weights_, sums_, left);
    if (const lane_mask owner = ballot(warp{}, place >= 0); owner != 0)
      draw_in_segment(row_, shuffle(warp{}, first() + place, last_lane(owner)), told);
  }

  WARPWISE_DEVICE candidate drawn() const {
    sync(selecting_block{});
    return row_.storage.drawn;
  }

  /// It weighs the segments again, since the draw needs their registers.
  WARPWISE_DEVICE weight of_rivals(const candidate& token, const verdict& told) const {
    return reduce(team_, weigh_rivals(row_, told, first(), row_.parts.count, token), op::sum);
  }

 private:
  WARPWISE_DEVICE static int first() { return selecting_block::rank() * 4; }

  const sampled_row<Form>& row_;
  sampling_team team_;
  vec<weight, 4> weights_;
  scanned<weight> sums_;
};

WARPWISE_DEVICE verdict with_next(verdict told, verdict::next_step next, const ranking_bound& bound) {
  told.next = next;
  told.bound = bound;
  return told;
}

/// The verdict on the first pass. If the next step is `none`, that pass's sums are ready for `judge_pass`.
template <class Form>
WARPWISE_DEVICE verdict apply_first_filters(const sampled_row<Form>& row) {
  const row_softmax& softmax = row.storage.softmax;
  const draw_rule& rule = row.rule;
  const filter_order order = row.job.settings.order;
  verdict told{verdict::next_step::none, ranking_bound::below_all(), softmax.maximum, least_maximum, 0};
  if (order == filter_order::vllm && rule.top_p < 1 && rule.min_p > 0)
    told = with_next(told, verdict::next_step::narrow, {rule.least_logit(told.maximum), INT_MAX});
  if (!Form::is_lean && rule.top_k < row.logits.length) {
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

/// The threads that have weighed a pass's segments call it. It sets `drawn`, or in a measuring step `kept`, or else says what the next pass has to be.
template <class Form, class Weighed>
WARPWISE_DEVICE verdict judge_pass(const sampled_row<Form>& row, verdict told, const Weighed& segments) {
  using next_step = verdict::next_step;
  sample_storage<Form>& storage = row.storage;
  const sampling_plan<Form>& plan = row.plan;
  const draw_rule rule = row.rule;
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
    if (__builtin_expect(!is_filtered, false)) return ask_for_kept(row, told, total);
    told.number = __ull2float_rn(total) * 0x1p-32F;
    if (selecting_block::rank() == 0) storage.kept = {told.bound, told.number};
    if (plan.is(step_kind::measure)) return {};
    const auto [x, probability] = storage.draft;
    const float term = told.bound.counts(x, plan.draft) ? term_of(x, told.maximum, rule.scale) : 0;
    if (!accepts(term, probability, told.number, storage.fractions[1]))
      return with_next(told, next_step::subtract, told.bound);
    if (selecting_block::rank() == 0) storage.drawn = {x, plan.draft};
    return {};
  }

  segments.draw(told);
  if (is_filtered) return {};
  const candidate token = segments.drawn();
  if (const float least = rule.least_logit(told.maximum); token.value < least)
    return with_next(told, next_step::narrow, {least, INT_MAX});
  if (rule.top_p < 1 &&
      segments.of_rivals(token, told) >= told.limit + rule.weight_of(token.value, told.maximum))
    return with_next(told, next_step::test, {token.value, token.column});
  return {};
}

}  // namespace warpwise::kernels::detail
