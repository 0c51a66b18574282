// Drawing a token from more than can be sorted: first a segment by its sum, and then a token in it.
//
// Top-p and min-p work by rejection, which leaves the kept tokens' odds as they are. Top-p keeps a token if the better ones weigh
// less than a limit. The segments that could hold better ones often weigh less themselves. Otherwise another pass sums the better
// ones, and if the token then fails, so do all worse ones, and that pass's sums serve for the next draw.
#pragma once

#include <warpwise/kernels/detail/sampled_row.cuh>

namespace warpwise::kernels::detail {

inline constexpr int drawn_segments_per_thread = 4;
inline constexpr int most_drawn_segments = drawn_segments_per_thread * selecting_threads;
inline constexpr int least_drawn_shift = 7;

/// A later pass. A segment's maximum either counts or leaves it empty, so the maxima stay, and the sums are relative to the row's.
struct sum_of_better {
  segment_summaries* out;
  verdict told;
  float scale;
  float sum = 0;

  template <int N, int Pieces>
  WARPWISE_DEVICE void add(const vec<float, N>& values, const vec<int, Pieces>& columns, int) {
    constexpr int width = N / Pieces;
    const auto add_where = [&](auto counts) {
      WARPWISE_UNROLL
      for (int i = 0; i < N; ++i) {
        const float term = softmax_term(values[i], told.maximum, scale);
        if (counts(values[i], columns[i / width] + i % width)) sum += term;
      }
    };
    // Only one batch of a row has columns on both sides of the bound.
    if (columns[0] >= told.bound.index) {
      add_where([&](float x, int) { return x > told.bound.value; });
    } else if (columns[Pieces - 1] + width <= told.bound.index) {
      add_where([&](float x, int) { return x >= told.bound.value; });
    } else {
      add_where([&](float x, int column) { return told.counts(x, column); });
    }
  }

  WARPWISE_DEVICE void finish(int lanes, bool writes, int segment) const {
    store_if(writes, out->sums() + segment, reduce_runs(sum, lanes, op::sum));
  }
};

/// A warp calls it, and one of its lanes calls `give(token)`.
template <class T, class Give>
WARPWISE_DEVICE void draw_in_segment(const sampled_row<T>& row, int segment, const verdict& told, Give give) {
  constexpr int width = logit_row<T>::width;
  const segments parts = row.parts;
  const auto maximum = from_ordered_key<float>(row.storage.summaries.maxima[segment]);
  const int each = max((1 << parts.shift) / warp_size, width), start = lane_id() * each;
  const int first = start < 1 << parts.shift ? (segment << parts.shift) + start : parts.count << parts.shift;
  const auto piece_at = [&](int column) {
    auto values = row.logits.read(vec<int, 1>{column});
    if (told.next != verdict::next_step::none) {
      WARPWISE_UNROLL
      for (int i = 0; i < width; ++i)
        values[i] = told.counts(values[i], column + i) ? values[i] : minus_infinity();
    }
    return values;
  };
  weight own = 0;
  WARPWISE_NO_UNROLL
  for (int column = first; column < first + each; column += width) {
    WARPWISE_UNROLL
    for (const float x : piece_at(column)) own += row.rule.weight_of(x, maximum);
  }
  const scanned<weight> sums = exclusive_scan(warp{}, own, op::sum, with_total);
  // It wraps round after the token.
  weight left = pick_below(sums.total, row.storage.fractions[1]) - sums.value;
  if (left >= own) return;
  indexed<float> token{0, -1};
  WARPWISE_NO_UNROLL
  for (int column = first; token.index == -1; column += width) {
    const auto values = piece_at(column);
    WARPWISE_UNROLL
    for (int i = 0; i < width; ++i) {
      const weight next = row.rule.weight_of(values[i], maximum);
      if (left < next) token = {values[i], column + i};
      left -= next;
    }
  }
  give(token);
}

/// The leader calls it after a pass. It emits the token, or says what the next pass has to be.
template <class T>
WARPWISE_DEVICE verdict draw_from_row(const sampling_team& team, const sampled_row<T>& row,
                                      const verdict& told) {
  const float maximum = told.maximum;
  sample_storage<T>& storage = row.storage;
  const draw_rule& rule = row.rule;
  const segments parts = row.parts;
  const int first = team.rank() * drawn_segments_per_thread;
  const auto keys = load_vec<drawn_segments_per_thread>(storage.summaries.maxima + first);
  const auto terms = load_vec<drawn_segments_per_thread>(storage.summaries.sums() + first);
  vec<weight, drawn_segments_per_thread> weights;
  weight own = 0;
  WARPWISE_UNROLL
  for (int i = 0; i < weights.size(); ++i) {
    float term = terms[i];
    if (told.next == verdict::next_step::none)
      term *= softmax_term(from_ordered_key<float>(keys[i]), maximum, rule.scale);
    own += weights[i] = to_weight(i < parts.count - first ? term : 0);
  }
  weight limit = storage.limit;
  const bool may_repeat = rule.has_filter(row.logits.length);
  const scanned<weight> sums = exclusive_scan(team, own, op::sum, with_total);
  if (told.next == verdict::next_step::test && sums.total < limit) {
    if (team.rank() == 0) row.emit(told.bound);
    return {};
  }

  weight left = pick_below(sums.total, storage.fractions[0]) - sums.value;
  if (const lane_mask owner = ballot(warp{}, left < own); owner != 0) {
    int segment = 0;
    WARPWISE_UNROLL
    for (int i = 0; i < weights.size(); left -= weights[i++])
      segment = left < weights[i] ? first + i : segment;
    segment = shuffle(warp{}, segment, last_lane(owner));
    draw_in_segment(row, segment, told, [&](indexed<float> token) {
      if (may_repeat) {
        storage.drawn = token;
      } else {
        row.emit(token);
      }
    });
  }
  if (!may_repeat) return {};
  if (limit == 0) {
    limit = rule.nucleus_limit(sums.total);
    if (team.rank() == 0) storage.limit = limit;
  }
  sync(team);

  const indexed<float> token = storage.drawn;
  if (const float least = rule.least_logit(maximum); token.value < least)
    return {verdict::next_step::narrow, {least, row.logits.length}, maximum};
  if (rule.top_p < 1) {
    const int key = ordered_key(as_number(token.value)), segment = token.index >> parts.shift;
    weight rivals = 0;
    WARPWISE_UNROLL
    for (int i = 0; i < weights.size(); ++i)
      if (i < parts.count - first && (keys[i] > key || (keys[i] == key && i <= segment - first)))
        rivals += weights[i];
    if (reduce(team, rivals, op::sum) >= limit + rule.weight_of(token.value, maximum))
      return {verdict::next_step::test, token, maximum};
  }
  if (team.rank() == 0) row.emit(token);
  return {};
}

}  // namespace warpwise::kernels::detail
