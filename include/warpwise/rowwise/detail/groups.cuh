// Reductions of groups of adjacent columns. In every layout, a group is combined as a balanced tree over its columns.
#pragma once

#include <warpwise/rowwise/detail/folds.cuh>

namespace warpwise::detail {

/// Runs have no groups. The launcher sees this shared memory, and takes another layout.
template <class Layout>
WARPWISE_DEVICE void require_groups() {
  if constexpr (Layout::cut == row_cut::runs) {
    __shared__ int mark;
    store(&mark, 0, space::shared);
    WARPWISE_DETAIL_TRAP();
    __builtin_unreachable();
  }
}

/// For each of the caller's pieces, the result of its group of Size columns. A group lies within a warp: in some lanes of one
/// round of pieces, or in all the row's lanes for several rounds.
template <int Size, class Layout, class T, int N, class Op>
WARPWISE_DEVICE vec<float, Layout::pieces> reduce_groups(const row_share<Layout>& share,
                                                         const vec<T, N>& values, const Op& op) {
  constexpr int width = Layout::width, pieces_in_group = Size / width;
  constexpr int least_rounds = max(pieces_in_group / warp_size, 1);
  static_assert(Layout::span == row_span::lanes || Layout::pieces % least_rounds == 0,
                "warpwise: for groups this large, give the rows a shape of narrower elements");
  require_groups<Layout>();
  // Where the order does not matter, the rounds go first, which saves shuffles.
  constexpr int early_rounds = is_exact<Op> ? least_rounds : 1,
                count = (Layout::pieces + early_rounds - 1) / early_rounds;
  const auto pieces = bit_cast<typename row_share<Layout>::template held<float>>(operands_for<Op>(values));
  vec<float, count> parts;
  WARPWISE_UNROLL
  for (int i = 0; i < Layout::pieces; ++i) {
    // With `?:`, the compiler would branch round the piece, and then convert its values twice. But a long row
    // has no registers to spare for the other way.
    const auto folded = [&] { return fold_tree<0, width>(pieces[i], op); };
    const float nothing = nothing_for<float>(op), part = Layout::span != row_span::batches
                                                             ? choose(share.has(i), folded(), nothing)
                                                         : share.has(i) ? folded()
                                                                        : nothing;
    parts[i / early_rounds] = i % early_rounds == 0 ? part : op(parts[i / early_rounds], part);
  }

  const int lanes = min(Layout::lanes(), +pieces_in_group);
  if constexpr (is_skipping<Op>) {
    WARPWISE_UNROLL
    for (float& each : parts) each = fold_neighbours(lanes, each, op);
  } else {
    parts = fold_neighbours(lanes, parts, op);
  }
  WARPWISE_UNROLL
  for (int distance = 1; distance < count; distance *= 2) {
    if (distance * early_rounds * lanes >= pieces_in_group) break;
    WARPWISE_UNROLL
    for (int i = 0; i < count; ++i)
      if ((i & (2 * distance - 1)) == 0 && i + distance < count) {
        const float both = op(parts[i], parts[i + distance]);
        WARPWISE_UNROLL
        for (int j = i; j < min(i + 2 * distance, +count); ++j) parts[j] = both;
      }
  }
  vec<float, Layout::pieces> result;
  WARPWISE_UNROLL
  for (int i = 0; i < Layout::pieces; ++i) result[i] = parts[i / early_rounds];
  return result;
}

/// A function from each of the caller's pieces to its result of `reduce_groups`, which the whole warp calls for the same pieces. Where
/// a group lies in one round of pieces, it reduces only when it is called, so that the results need not all be in registers at once.
template <int Size, class Layout, int N, class Op>
WARPWISE_DEVICE auto group_results(const row_share<Layout>& share, const vec<float, N>& values, Op op) {
  constexpr int width = Layout::width;
  if constexpr (Layout::span != row_span::lanes && Size <= warp_size * width) {
    return [=, pieces = bit_cast<typename row_share<Layout>::template held<float>>(values)](int piece) {
      return fold_neighbours(
          Size / width,
          choose(share.has(piece), fold_tree<0, width>(pieces[piece], op), nothing_for<float>(op)), op);
    };
  } else {
    return [results = reduce_groups<Size>(share, values, op)](int piece) { return results[piece]; };
  }
}

}  // namespace warpwise::detail
