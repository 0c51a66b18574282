// The one pass over a whole row: it leaves the maximum of each segment, and if asked its sum of terms.
#pragma once

#include <warpwise/kernels/detail/exponential.cuh>
#include <warpwise/kernels/detail/logit_row.cuh>
#include <warpwise/kernels/detail/row_blocks.cuh>

namespace warpwise::kernels::detail {

inline constexpr int pieces_at_once = 4;

/// Runs of `1 << shift` columns.
struct segments {
  int shift;
  int count;

  /// The shortest of at least `1 << least_shift` columns of which a row has at most `most`.
  WARPWISE_HOST_DEVICE static segments of_row(int length, int least_shift, int most) {
    int shift = least_shift;
    while ((length - 1) >> shift >= most) ++shift;
    return {shift, ((length - 1) >> shift) + 1};
  }
};

template <int Most>
struct summaries_of {
  static constexpr int most = Most;
  /// Sums take the second half of the room.
  static constexpr int most_with_sums = most / 2;

  /// Ordered keys.
  alignas(16) int maxima[most];

  WARPWISE_DEVICE float* sums() { return reinterpret_cast<float*>(maxima + most_with_sums); }
};

using segment_summaries = summaries_of<9216>;

/// The term of a logit that is not above `maximum`. NaN and -inf give 0, since saturating turns NaN into 0.
WARPWISE_DEVICE float term_of(float x, float maximum, float scale) {
  return __saturatef(softmax_term(x, maximum, scale));
}

/// Combines runs of `lanes` adjacent lanes, which are at most MostLanes.
template <int MostLanes = warp_size, class Value, class Op>
WARPWISE_DEVICE Value reduce_runs(Value value, int lanes, Op op) {
  WARPWISE_UNROLL
  for (int distance = 1; distance < MostLanes; distance *= 2) {
    if (distance < lanes) value = op(value, shuffle_xor(warp{}, value, distance));
  }
  return value;
}

/// A warp takes tiles that are far apart, and the blocks take turns, so that a short row still reaches them all.
template <class Visit>
WARPWISE_DEVICE void for_own_tiles(int length, int tile, Visit visit) {
  constexpr int warps = selecting_threads / warp_size;
  const int step = warps * row_blocks::count() * tile;
  WARPWISE_NO_UNROLL
  for (int first = (own_warp() * row_blocks::count() + row_blocks::rank()) * tile; first < length;
       first += step)
    visit(first);
}

/// For segments of up to `pieces_at_once` pieces, which adjacent lanes read. It takes no sums.
template <class Row>
WARPWISE_DEVICE void summarise_short(const Row& row, segments parts, segment_summaries& summaries) {
  segment_summaries* out = row_blocks::in_block(&summaries, row_blocks::leader());
  constexpr int width = Row::width;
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
    maxima = reduce_runs<pieces_at_once>(maxima, lanes, op::max);
    WARPWISE_UNROLL
    for (int i = 0; i < pieces_at_once; ++i) {
      store_if((lane & (lanes - 1)) == 0 && columns[i] < row.length,
               out->maxima + (columns[i] >> parts.shift), ordered_key(as_number(maxima[i])));
    }
  });
  row_blocks::sync();
}

/// A lane reads so many logits of a long segment at once. More of 16 bits would take too many registers.
inline constexpr int logits_at_once = 16;

/// The columns that a warp takes at a time, where the segments are long.
WARPWISE_DEVICE int tile_of(segments parts) { return max(1 << parts.shift, logits_at_once * warp_size); }

/// How a warp reads a tile of long segments. All the pieces that a lane reads at once are of the same segment, which saves most shuffles.
template <int Width>
struct tile_reading {
  static constexpr int pieces = logits_at_once / Width;
  /// So many adjacent lanes share a segment.
  int lanes;

  WARPWISE_DEVICE explicit tile_reading(int shift) : lanes(min((1 << shift) / logits_at_once, warp_size)) {}

  WARPWISE_DEVICE int place() const { return lane_id() & (lanes - 1); }

  /// Where the caller's pieces start, in the batch that starts at `first`.
  WARPWISE_DEVICE vec<int, pieces> columns(int first) const {
    vec<int, pieces> starts;
    WARPWISE_UNROLL
    for (int i = 0; i < pieces; ++i)
      starts[i] = first + ((lane_id() - place()) * pieces + place() + i * lanes) * Width;
    return starts;
  }
};

/// A warp calls it for the tile that starts at `first`. The summary is told to `add(values, columns, lanes)` batch by batch, and to
/// `finish(lanes, writes, segment)`, where one of the `lanes` that share the segment writes.
template <class Row, class Summary>
WARPWISE_DEVICE void summarise_tile(const Row& row, segments parts, int first, Summary summary) {
  const tile_reading<Row::width> reading(parts.shift);
  const int own = reading.columns(first)[0];
  int done = 0;
  WARPWISE_NO_UNROLL
  do {
    const auto columns = reading.columns(first + done);
    summary.add(row.read(columns), columns, reading.lanes);
  } while ((done += logits_at_once * warp_size) < 1 << parts.shift);
  summary.finish(reading.lanes, reading.place() == 0 && own < row.length, own >> parts.shift);
}

/// All the row's blocks call it, and are in step afterwards. Each tile gets a copy of `fresh`.
template <class Row, class Summary>
WARPWISE_DEVICE void for_own_segments(const Row& row, segments parts, const Summary& fresh) {
  for_own_tiles(row.length, tile_of(parts), [&](int first) {
    // So few bytes at once would leave memory idle.
    if constexpr (Row::width > 4) {
      const int next = first + selecting_threads / warp_size * row_blocks::count() * tile_of(parts) +
                       lane_id() * logits_at_once;
      if (next < row.length) prefetch(row.data + next);
    }
    summarise_tile(row, parts, first, fresh);
  });
  row_blocks::sync();
}

/// It also shows each batch to `look(values, columns, bound)`, where none of the values is above the bound.
template <class Look, class Summaries = segment_summaries>
struct maximum_and_sum {
  Summaries* out;
  /// Of the exponents, or 0 for no sum.
  float scale;
  Look look;
  float maximum = minus_infinity();
  float sum = 0;

  template <int N, class Columns>
  WARPWISE_DEVICE void add(const vec<float, N>& values, const Columns& columns, int lanes) {
    const float earlier = maximum;
    WARPWISE_UNROLL
    for (const float x : values) maximum = op::max(maximum, x);
    maximum = reduce_runs(maximum, lanes, op::max);
    if (scale == 0) return;
    look(values, columns, maximum);
    sum *= term_of(earlier, maximum, scale);
    WARPWISE_UNROLL
    for (const float x : values) sum += term_of(x, maximum, scale);
  }

  WARPWISE_DEVICE void finish(int lanes, bool writes, int segment) const {
    store_if(writes, out->maxima + segment, ordered_key(as_number(maximum)));
    if (scale != 0) store_if(writes, out->sums() + segment, reduce_runs(sum, lanes, op::sum));
  }
};

/// A pass that sums needs segments of at least this.
template <class Row>
inline constexpr int least_long_shift = Row::width_shift + 3;

/// All the row's blocks call, and are in step afterwards. Unless `scale` is 0, it sums, and calls `look` as `maximum_and_sum` says.
template <class Row, class Look>
WARPWISE_DEVICE void summarise(const Row& row, segments parts, float scale, segment_summaries& summaries,
                               Look look) {
  if (parts.shift < least_long_shift<Row>) {
    summarise_short(row, parts, summaries);
  } else {
    for_own_segments(
        row, parts,
        maximum_and_sum<Look>{row_blocks::in_block(&summaries, row_blocks::leader()), scale, look});
  }
}

}  // namespace warpwise::kernels::detail
