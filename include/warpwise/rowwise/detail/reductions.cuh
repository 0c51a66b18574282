// What can be summed up of a row or of its groups.
//
// A reduction of the whole row has `nothing()`, the summary of no values; `of(share, values)`, that of a thread's; `join(a, b)`; and
// `merge(lanes, own)`.
#pragma once

#include <cfloat>

#include <warpwise/rowwise/detail/share.cuh>
#include <warpwise/rowwise/detail/team.cuh>

namespace warpwise {

/// A row's maximum, and the sum of its terms relative to that.
struct exp2_summary {
  float maximum;
  float sum;
};

namespace detail {

/// Of Count pieces from `first` on, those that the caller has, and of its edge.
template <int Count, class Share, int N, class Op>
WARPWISE_DEVICE float fold_pieces(const Share& share, int first, const vec<float, N>& values, const Op& op) {
  // A plain sum can fuse with a product.
  const auto join = [&](float a, float b) { return Op::code == operation::sum ? a + b : op(a, b); };
  auto total = identity<float>(op);
  WARPWISE_UNROLL
  for (int i = first; i < min(first + Count, Share::pieces); ++i) {
    float part = values[i * Share::width];
    WARPWISE_UNROLL
    for (int j = 1; j < Share::width; ++j) part = join(part, values[i * Share::width + j]);
    if (share.has(i)) total = i == first ? part : join(total, part);
  }
  WARPWISE_UNROLL
  for (int i = 0; i < Share::edges; ++i)
    if (share.has_edge(i)) total = join(total, values[Share::pieces * Share::width + i]);
  return total;
}

/// A built-in operation on a float, or on a tuple of them, for which it may be a tuple too.
template <class Summary, class Op>
struct plain_reduction {
  Op op;

  WARPWISE_DEVICE Summary nothing() const { return identity<Summary>(op); }

  template <class Share, class Values>
  WARPWISE_DEVICE Summary of(const Share& share, const Values& values) const {
    const auto fold = [&](const auto& each, const auto& its_op) {
      return fold_pieces<Share::pieces>(share, 0, convert<float>(each), its_op);
    };
    if constexpr (is_tuple<Values>) {
      return per_member<Summary>(fold, values, op);
    } else {
      return fold(values, op);
    }
  }

  WARPWISE_DEVICE Summary join(const Summary& a, const Summary& b) const { return combine(op, a, b); }

  template <class Lanes>
  WARPWISE_DEVICE Summary merge(const Lanes& group, const Summary& own) const {
    return reduce_among(group, own, op);
  }
};

struct exp2_reduction {
  float scale;

  /// The least float stands in for the maximum of a row that is all -inf, whose terms are then 0 and not NaN.
  WARPWISE_DEVICE static exp2_summary nothing() { return {-FLT_MAX, 0}; }

  template <class Share, class T, int N>
  WARPWISE_DEVICE exp2_summary of(const Share& share, const vec<T, N>& values) const {
    // Otherwise the floats stay in registers for the formula's later use, where converting again is cheaper.
    const vec<T, N> own = sizeof(T) == 2 && Share::width > 1 ? opaque(values) : values;
    const vec<float, N> x = convert<float>(own);
    const float maximum = op::max(largest(share, own), nothing().maximum);
    return {maximum, fold_pieces<Share::pieces>(
                         share, 0, map([&](float each) { return term(each, maximum); }, x), op::sum)};
  }

  WARPWISE_DEVICE exp2_summary join(exp2_summary a, exp2_summary b) const {
    const float maximum = op::max(a.maximum, b.maximum);
    return {maximum, a.sum * term(a.maximum, maximum) + b.sum * term(b.maximum, maximum)};
  }

  template <class Lanes>
  WARPWISE_DEVICE exp2_summary merge(const Lanes& group, exp2_summary own) const {
    const float maximum = reduce_among(group, own.maximum, op::max);
    return {maximum, reduce_among(group, own.sum * term(own.maximum, maximum), op::sum)};
  }

 private:
  template <class Share, class T, int N>
  WARPWISE_DEVICE static float largest(const Share& share, const vec<T, N>& values) {
    if constexpr (sizeof(T) != 2 || Share::width == 1) {
      return fold_pieces<Share::pieces>(share, 0, convert<float>(values), op::max);
    } else {
      // The maximum of 16-bit floats is packed.
      auto held = bit_cast<typename Share::template held<T>>(values);
      WARPWISE_UNROLL
      for (int i = 1; i < Share::pieces; ++i)
        if (share.has(i)) held[0] = op::max(held[0], held[i]);
      return fold_pieces<1>(share, 0, convert<float>(bit_cast<vec<T, N>>(held)), op::max);
    }
  }

  /// The difference comes first: a product with a mask such as -FLT_MAX would overflow.
  WARPWISE_DEVICE float term(float x, float maximum) const { return approximate_exp2((x - maximum) * scale); }
};

/// A peeled layout has no groups. The launcher sees this shared memory, and takes another.
template <class Layout>
WARPWISE_DEVICE void require_groups() {
  if constexpr (Layout::cut == row_cut::peeled) {
    __shared__ int mark;
    store(&mark, 0, space::shared);
    WARPWISE_DETAIL_TRAP();
    __builtin_unreachable();
  }
}

/// For each of the caller's pieces, the result of its group of Size columns. A group lies within a warp: in some lanes of one
/// round of pieces, or in all the row's lanes for several rounds.
template <int Size, class Layout, int N, class Op>
WARPWISE_DEVICE vec<float, Layout::slots> reduce_groups(const row_share<Layout>& share,
                                                        const vec<float, N>& values, const Op& op) {
  constexpr int pieces_in_group = Size / Layout::width, most_lanes = min(pieces_in_group, warp_size);
  constexpr int least_rounds = pieces_in_group / most_lanes,
                count = (Layout::pieces + least_rounds - 1) / least_rounds;
  static_assert(Layout::span == row_span::lanes || Layout::pieces % least_rounds == 0,
                "warpwise: for groups this large, give the rows a shape of narrower elements");
  require_groups<Layout>();
  vec<float, count> parts;
  WARPWISE_UNROLL
  for (int i = 0; i < count; ++i) parts[i] = fold_pieces<least_rounds>(share, i * least_rounds, values, op);

  if constexpr (Layout::span == row_span::lanes) {
    const int row_lanes = min(Layout::lanes(), most_lanes);
    WARPWISE_UNROLL
    for (int distance = 1; distance < count; distance *= 2) {
      if (distance * row_lanes >= most_lanes) break;
      WARPWISE_UNROLL
      for (int i = 0; i < count; ++i)
        if ((i & (2 * distance - 1)) == 0 && i + distance < count) {
          const float both = op(parts[i], parts[i + distance]);
          WARPWISE_UNROLL
          for (int j = i; j < min(i + 2 * distance, count); ++j) parts[j] = both;
        }
    }
    parts = reduce_among(adjacent_lanes{row_lanes}, parts, op);
  } else {
    parts = reduce(lanes<most_lanes>{whole_warp}, parts, op);
  }
  vec<float, Layout::slots> result{};
  WARPWISE_UNROLL
  for (int i = 0; i < Layout::pieces; ++i) result[i] = parts[i / least_rounds];
  return result;
}

}  // namespace detail
}  // namespace warpwise
