// The one pass over a whole row: it leaves the maximum of each segment, and if asked its sum of terms, with the leader.
#pragma once

#include <warpwise/kernels/detail/logit_row.cuh>
#include <warpwise/kernels/detail/row_blocks.cuh>
#include <warpwise/kernels/exponential.cuh>

namespace warpwise::detail {

inline constexpr int pieces_at_once = 4;

/// Runs of `1 << shift` columns.
struct segments {
  int shift;
  int count;

  /// The shortest of at least `1 << least_shift` columns of which a row has at most `most`.
  WARPWISE_DEVICE static segments of_row(int length, int least_shift, int most) {
    int shift = least_shift;
    while ((length - 1) >> shift >= most) ++shift;
    return {shift, ((length - 1) >> shift) + 1};
  }
};

struct segment_summaries {
  static constexpr int most = 10240;
  /// Sums take the second half of the room.
  static constexpr int most_with_sums = most / 2;

  /// Ordered keys.
  alignas(16) int maxima[most];

  WARPWISE_DEVICE float* sums() { return reinterpret_cast<float*>(maxima + most_with_sums); }
};

/// What a pass takes into account, and whether it sums.
struct summary_request {
  /// Of the exponents, or 0 for no sums.
  float scale = 0;
  /// If so, only tokens that rank before `bound` count.
  bool is_bounded = false;
  indexed<float> bound{};

  WARPWISE_DEVICE float hide_if_out(float x, int column) const {
    return (x > bound.value) | ((x == bound.value) & (column < bound.index)) ? x : minus_infinity();
  }
};

/// The term of a logit that is not above `maximum`. NaN and -inf give 0.
WARPWISE_DEVICE float term_of(float x, float maximum, float scale) {
  return softmax_term(op::max(x, minus_infinity()), op::max(maximum, least_maximum), scale);
}

/// Combines runs of `lanes` adjacent lanes.
template <class Value, class Op>
WARPWISE_DEVICE Value reduce_runs(Value value, int lanes, Op op) {
  WARPWISE_NO_UNROLL
  for (int distance = 1; distance < lanes; distance *= 2)
    value = op(value, shuffle_xor(warp{}, value, distance));
  return value;
}

/// A warp takes tiles that are far apart, and the blocks take turns, so that a short row still reaches them all.
template <class Visit>
WARPWISE_DEVICE void for_own_tiles(int length, int tile, Visit visit) {
  constexpr int warps = selecting_threads / warp_size;
  const int step = warps * row_blocks::count() * tile;
  WARPWISE_NO_UNROLL
  for (int first = (warp_id() * row_blocks::count() + row_blocks::rank()) * tile; first < length;
       first += step)
    visit(first);
}

/// For segments of up to `pieces_at_once` pieces, which adjacent lanes read. It takes no sums.
template <class T>
WARPWISE_DEVICE void summarise_short(const logit_row<T>& row, segments parts, segment_summaries* out) {
  constexpr int width = logit_row<T>::width;
  const int lanes = 1 << (parts.shift - row.width_shift), lane = lane_id();
  for_own_tiles(row.length, pieces_at_once * warp_size * width, [&](int first) {
    vec<int, pieces_at_once> columns;
    WARPWISE_UNROLL
    for (int i = 0; i < pieces_at_once; ++i) columns[i] = first + (i * warp_size + lane) * width;
    const auto values = row.read(columns);
    vec<float, pieces_at_once> maxima;
    WARPWISE_UNROLL
    for (int i = 0; i < values.size(); ++i)
      maxima[i / width] = i % width == 0 ? values[i] : op::max(maxima[i / width], values[i]);
    maxima = reduce_runs(maxima, lanes, op::max);
    WARPWISE_UNROLL
    for (int i = 0; i < pieces_at_once; ++i) {
      store_if((lane & (lanes - 1)) == 0 && columns[i] < row.length,
               out->maxima + (columns[i] >> parts.shift), ordered_key(as_number(maxima[i])));
    }
  });
}

/// For longer segments: all the pieces that a lane reads at once are of the same one, which saves most shuffles.
template <class T>
WARPWISE_DEVICE void summarise_long(const logit_row<T>& row, segments parts, const summary_request& request,
                                    segment_summaries* out) {
  constexpr int width = logit_row<T>::width, batch = pieces_at_once * warp_size * width;
  const int lanes = min((1 << parts.shift) / (pieces_at_once * width), warp_size),
            tile = max(1 << parts.shift, batch);
  const int place = lane_id() & (lanes - 1);
  const int own_column = ((lane_id() - place) * pieces_at_once + place) * width;
  for_own_tiles(row.length, tile, [&](int first) {
    first += own_column;
    float maximum = minus_infinity(), sum = 0;
    WARPWISE_NO_UNROLL
    for (int done = 0; done < tile; done += batch) {
      vec<int, pieces_at_once> columns;
      WARPWISE_UNROLL
      for (int i = 0; i < pieces_at_once; ++i) columns[i] = first + done + i * lanes * width;
      auto values = row.read(columns);
      if (request.is_bounded) {
        WARPWISE_UNROLL
        for (int i = 0; i < values.size(); ++i)
          values[i] = request.hide_if_out(values[i], columns[i / width] + i % width);
      }
      const float earlier = maximum;
      WARPWISE_UNROLL
      for (const float x : values) maximum = op::max(maximum, x);
      maximum = reduce_runs(maximum, lanes, op::max);
      if (request.scale != 0) {
        sum *= term_of(earlier, maximum, request.scale);
        WARPWISE_UNROLL
        for (const float x : values) sum += term_of(x, maximum, request.scale);
      }
    }
    const bool writes = place == 0 && first < row.length;
    store_if(writes, out->maxima + (first >> parts.shift), ordered_key(as_number(maximum)));
    if (request.scale != 0)
      store_if(writes, out->sums() + (first >> parts.shift), reduce_runs(sum, lanes, op::sum));
  });
}

/// A pass that sums, or that has a bound, needs segments of at least this.
template <class T>
inline constexpr int least_long_shift = logit_row<T>::width_shift + 3;

/// All the row's blocks call, and are in step afterwards.
template <class T>
WARPWISE_DEVICE void summarise(const logit_row<T>& row, segments parts, const summary_request& request,
                               segment_summaries& summaries) {
  segment_summaries* out = row_blocks::in_block(&summaries, 0);
  if (parts.shift < least_long_shift<T>) {
    summarise_short(row, parts, out);
  } else {
    summarise_long(row, parts, request, out);
  }
  row_blocks::sync();
}

}  // namespace warpwise::detail
