// Drawing a token from more than can be sorted: first a segment by its sum, and then a token in it.
//
// Top-p and min-p work by rejection, which leaves the kept tokens' odds as they are. Top-p keeps a token if the better ones weigh
// less than a limit. The segments that could hold better ones often weigh less themselves. Otherwise another pass sums the better
// ones, and if the token then fails, so do all worse ones, and that pass's sums serve for the next draw.
#pragma once

#include <warpwise/kernels/detail/candidates.cuh>
#include <warpwise/kernels/detail/draw_rule.cuh>

namespace warpwise::detail {

inline constexpr int drawn_segments_per_thread = 4;
inline constexpr int most_drawn_segments = drawn_segments_per_thread * selecting_threads;
inline constexpr int least_drawn_shift = 7;

/// Each warp that calls gets the same token.
template <class T>
WARPWISE_DEVICE indexed<float> draw_in_segment(const logit_row<T>& row, const draw_rule& rule,
                                               const summary_request& request, int first, int length,
                                               float maximum, uint64_t fraction) {
  constexpr int width = logit_row<T>::width;
  const int each = max(length / warp_size, width), begin = lane_id() * each, end = min(begin + each, length);
  const auto for_own_tokens = [&](auto visit) {
    WARPWISE_NO_UNROLL
    for (int column = first + begin; column < first + end; column += width) {
      const auto values = row.read(vec<int, 1>{column});
      WARPWISE_UNROLL
      for (int i = 0; i < width; ++i) {
        const float x = request.is_bounded ? request.hide_if_out(values[i], column + i) : values[i];
        visit(indexed<float>{x, column + i}, rule.weight_of(x, maximum));
      }
    }
  };
  weight own = 0;
  for_own_tokens([&](indexed<float>, weight of_token) { own += of_token; });
  const scanned<weight> sums = exclusive_scan(warp{}, own, op::sum, with_total);
  // It wraps round after the token.
  weight left = pick_below(sums.total, fraction) - sums.value;
  const int owner = first_lane(ballot(warp{}, left < own));
  indexed<float> drawn{};
  for_own_tokens([&](indexed<float> token, weight of_token) {
    if (left < of_token) drawn = token;
    left -= of_token;
  });
  return shuffle(warp{}, drawn, owner);
}

/// The leader's part, from one pass over the row to the next. All its threads hold the same.
class row_draw {
 public:
  indexed<float> token{};

  /// Returns whether `token` is final. If not, the next pass is to count only what ranks before it.
  template <class T, class Team>
  WARPWISE_DEVICE bool step(const Team& team, const logit_row<T>& row, segments parts, const draw_rule& rule,
                            const summary_request& request, float maximum, segment_summaries& summaries,
                            int& picked) {
    const int first = selecting_block::rank() * drawn_segments_per_thread;
    vec<float, drawn_segments_per_thread> maxima;
    vec<weight, drawn_segments_per_thread> weights;
    weight own = 0;
    WARPWISE_UNROLL
    for (int i = 0; i < maxima.size(); ++i) {
      const bool exists = first + i < parts.count;
      maxima[i] = exists ? from_ordered_key<float>(summaries.maxima[first + i]) : minus_infinity();
      own += weights[i] =
          to_weight((exists ? summaries.sums()[first + i] : 0) * term_of(maxima[i], maximum, rule.scale));
    }
    const vec<uint64_t, 2> fractions = rule.random(draws_);
    const scanned<weight> sums = exclusive_scan(team, own, op::sum, with_total);
    if (draws_++ == 0) limit_ = rule.nucleus_limit(sums.total);
    if (is_on_trial_ && sums.total < limit_) return true;

    weight left = pick_below(sums.total, fractions[0]) - sums.value;
    WARPWISE_UNROLL
    for (int i = 0; i < weights.size(); ++i) {
      if (left < weights[i]) picked = first + i;
      left -= weights[i];
    }
    sync(team);
    const int segment = picked;
    token = draw_in_segment(row, rule, request, segment << parts.shift, 1 << parts.shift,
                            from_ordered_key<float>(summaries.maxima[segment]), fractions[1]);

    const float least = rule.least_logit(maximum);
    is_on_trial_ = token.value >= least;
    if (!is_on_trial_) {
      token = {least, row.length};
      return false;
    }
    if (rule.top_p == 1) return true;
    weight rivals = 0;
    WARPWISE_UNROLL
    for (int i = 0; i < weights.size(); ++i)
      if (maxima[i] > token.value || (maxima[i] == token.value && first + i <= segment)) rivals += weights[i];
    return reduce(team, rivals, op::sum) < limit_ + rule.weight_of(token.value, maximum);
  }

 private:
  weight limit_ = 0;
  uint32_t draws_ = 0;
  /// The last pass summed the tokens that are better than `token`.
  bool is_on_trial_ = false;
};

}  // namespace warpwise::detail
