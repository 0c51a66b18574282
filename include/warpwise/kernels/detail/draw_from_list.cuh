// Drawing a token when top-k keeps few enough to sort.
#pragma once

#include <warpwise/kernels/detail/sampled_row.cuh>

namespace warpwise::kernels::detail {

inline constexpr int places_per_drawing_thread = most_selected / selecting_threads;

/// The kept tokens that a thread has, and their weights.
template <class Team>
class weighed_list {
  static constexpr int places = places_per_drawing_thread;

 public:
  /// `sorted` has the best `top_k` logits, and the first of them is finite.
  template <class Form>
  WARPWISE_DEVICE weighed_list(const Team& team, const sampled_row<Form>& row, const candidate* sorted)
      : team_(team) {
    const draw_rule& rule = row.rule;
    const filter_order order = row.job.settings.order;
    const float maximum = sorted[0].value, least = rule.least_logit(maximum);
    WARPWISE_UNROLL
    for (int i = 0; i < places; ++i) {
      const int place = team.rank() * places + i;
      own_[i] = place < rule.top_k ? sorted[place] : candidate{minus_infinity(), 0};
      weights_[i] =
          order == filter_order::vllm && own_[i].value < least ? 0 : rule.weight_of(own_[i].value, maximum);
    }
    sums_ = exclusive_scan(team, own_weight(), op::sum, with_total);

    // Both filters keep a beginning of the list, so the sums before each kept token stay as they are.
    const bool is_of_row = order == filter_order::sglang && row.plan.sums && rule.top_k < row.logits.length;
    const weight limit = rule.nucleus_limit(is_of_row ? to_weight(row.storage.softmax.sum) : sums_.total);
    weight before = sums_.value;
    WARPWISE_UNROLL
    for (int i = 0; i < places; ++i) {
      const bool is_kept = before < limit && own_[i].value >= least && team.rank() * places + i < rule.top_k;
      before += weights_[i];
      weights_[i] = is_kept ? weights_[i] : 0;
      kept_count_ += is_kept ? 1 : 0;
    }
    sums_.total = reduce(team, own_weight(), op::sum);
  }

  WARPWISE_DEVICE kept_tokens kept(const candidate* sorted) const {
    const candidate last = sorted[reduce(team_, kept_count_, op::sum) - 1];
    return {ranking_bound::after(last.value, last.column), sum_of_terms()};
  }

  /// Leaves all the weight with the draft if it is accepted. Otherwise it takes the draft's probabilities away, unless nothing would be left.
  WARPWISE_DEVICE void verify(int draft, const float* probabilities, std::uint64_t fraction) {
    vec<weight, places> left;
    bool is_accepted = false;
    WARPWISE_UNROLL
    for (int i = 0; i < places; ++i) {
      const float term = __ull2float_rn(weights_[i]) * 0x1p-32F,
                  probability =
                      load_or(weights_[i] != 0, probabilities + own_[i].column, 0.0F, space::global);
      is_accepted |= own_[i].column == draft && accepts(term, probability, sum_of_terms(), fraction);
      left[i] = to_weight(leftover_of(term, probability, sum_of_terms()));
    }
    if (any(team_, is_accepted)) {
      WARPWISE_UNROLL
      for (int i = 0; i < places; ++i) left[i] = own_[i].column == draft ? weights_[i] : 0;
    }
    const scanned<weight> sums =
        exclusive_scan(team_, (left[0] + left[1]) + (left[2] + left[3]), op::sum, with_total);
    if (sums.total == 0) return;
    weights_ = left;
    sums_ = sums;
  }

  /// One thread sets `drawn`.
  WARPWISE_DEVICE void draw(std::uint64_t fraction, candidate& drawn) const {
    // It wraps round after the token.
    weight left = pick_below(sums_.total, fraction) - sums_.value;
    WARPWISE_UNROLL
    for (int i = 0; i < places; ++i) {
      if (left < weights_[i]) drawn = own_[i];
      left -= weights_[i];
    }
  }

 private:
  static_assert(places == 4);
  WARPWISE_DEVICE weight own_weight() const {
    return (weights_[0] + weights_[1]) + (weights_[2] + weights_[3]);
  }
  WARPWISE_DEVICE float sum_of_terms() const { return __ull2float_rn(sums_.total) * 0x1p-32F; }

  const Team& team_;
  candidate own_[places];
  vec<weight, places> weights_;
  scanned<weight> sums_;
  int kept_count_ = 0;
};

template <class Team, class Form>
WARPWISE_DEVICE void draw_in_team(const Team& team, const sampled_row<Form>& row, const candidate* sorted) {
  sample_storage<Form>& storage = row.storage;
  weighed_list<Team> list(team, row, sorted);
  if (row.reports()) {
    if (const kept_tokens kept = list.kept(sorted); team.rank() == 0) storage.kept = kept;
  }
  if (row.plan.weighs_draft())
    list.verify(row.plan.draft, row.plan.draft_probabilities, storage.fractions[1]);
  list.draw(storage.fractions[0], storage.drawn);
}

/// The leader calls it, once the sorted list is visible.
template <class Form>
WARPWISE_DEVICE void draw_from_list(const sampled_row<Form>& row, const candidate* sorted) {
  if (row.rule.top_k > places_per_drawing_thread * warp_size) {
    draw_in_team(row.team(), row, sorted);
  } else if (own_warp() == 0) {
    draw_in_team(warp{}, row, sorted);
  }
}

}  // namespace warpwise::kernels::detail
