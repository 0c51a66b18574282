// What can be summed up of a whole row.
//
// A reduction has these members:
// - `nothing()`, the summary of no values, and `join(a, b)`;
// - `of_thread(share, values)`, the summary of one thread's values, which a tile's lanes call together;
// - `extend(total, summaries)`, which joins several summaries to one, and `of_lanes(lanes, own)`, which combines those of a tile's lanes;
// - `of_tile(share, values)`, the summary of one tile;
// - `merge(own)`, which combines the summaries of tiles or sections, 16 of which lie in each half of a warp.
#pragma once

#include <cfloat>
#include <climits>

#include <warpwise/rowwise/detail/folds.cuh>

namespace warpwise {

/// A row's maximum, and the sum of its terms relative to that.
struct exp2_summary {
  float maximum;
  float sum;
};

namespace detail {

template <class Values, int Width>
struct pieces_like : type_is<vec<float, Width>> {};
template <class... Values, int Width>
struct pieces_like<tuple<Values...>, Width> : type_is<tuple<typename pieces_like<Values, Width>::type...>> {};

/// What `fold_pieces` takes for the values themselves, or for a tuple of them.
template <class Summary, class Op, class Values>
struct plain_terms {
  const Op& op;
  const Values& values;

  template <int Width, class Piece>
  WARPWISE_DEVICE auto take(const Piece& piece) const {
    const auto of = [&](const auto& each, float nothing) {
      return piece.template of<Width>(operands_for<Op>(each), nothing);
    };
    if constexpr (is_tuple<Values>) {
      return per_member<typename pieces_like<Values, Width>::type>(of, values, nothing_for<Summary>(op));
    } else {
      return of(values, nothing_for<Summary>(op));
    }
  }

  template <class Piece>
  WARPWISE_DEVICE static Summary start(const Piece& piece, int i) {
    if constexpr (is_tuple<Values>) {
      return per_member<Summary>([&](const auto& each) { return each[i]; }, piece);
    } else {
      return piece[i];
    }
  }

  template <class Piece>
  WARPWISE_DEVICE Summary extend(const Summary& part, const Piece& piece, int i) const {
    return combine(op, part, start(piece, i));
  }
};

/// A plain sum never fuses with the formula's products, since it could not after values have changed lanes. These terms fuse their own.
template <int N>
struct square_terms {
  const vec<float, N>& values;

  template <int Width, class Piece>
  WARPWISE_DEVICE auto take(const Piece& piece) const {
    return piece.template of<Width>(values, 0);
  }

  template <class Piece>
  WARPWISE_DEVICE static float start(const Piece& piece, int i) {
    return __fmul_rn(piece[i], piece[i]);
  }

  template <class Piece>
  WARPWISE_DEVICE static float extend(float part, const Piece& piece, int i) {
    return fmaf(piece[i], piece[i], part);
  }
};

/// An operation on a float, or on a tuple of them, for which it may be a tuple too.
template <class Summary, class Op>
struct plain_reduction {
  Op op;

  WARPWISE_DEVICE Summary nothing() const { return nothing_for<Summary>(op); }
  WARPWISE_DEVICE Summary join(const Summary& a, const Summary& b) const { return combine(op, a, b); }
  WARPWISE_DEVICE Summary of_lanes(int lanes, const Summary& own) const { return fold_lanes(lanes, own, op); }
  WARPWISE_DEVICE Summary merge(const Summary& own) const {
    return fold_neighbours(is_exact<Op> ? warp_size : warp_size / 2, own, op);
  }

  template <class Share, class Values>
  WARPWISE_DEVICE Summary of_thread(const Share& share, const Values& values) const {
    return fold_pieces(share, nothing(), op, plain_terms<Summary, Op, Values>{op, values});
  }

  template <int N>
  WARPWISE_DEVICE Summary extend(const Summary& total, const vec<Summary, N>& more) const {
    return join(total, fold_tree<0, N>(more, op));
  }

  template <class Share, class Values>
  WARPWISE_DEVICE Summary of_tile(const Share& share, const Values& values) const {
    return fold_lanes(Share::layout::lanes(), of_thread(share, values), op);
  }
};

using sum_reduction = plain_reduction<float, builtin<operation::sum>>;

struct square_reduction : sum_reduction {
  template <class Share, int N>
  WARPWISE_DEVICE float of_thread(const Share& share, const vec<float, N>& values) const {
    return fold_pieces(share, 0.0F, op, square_terms<N>{values});
  }

  template <class Share, int N>
  WARPWISE_DEVICE float of_tile(const Share& share, const vec<float, N>& values) const {
    return fold_lanes(Share::layout::lanes(), of_thread(share, values), op);
  }
};

using max_reduction = plain_reduction<float, builtin<operation::max>>;

/// A share whose values past the row's end are known to change no result.
template <class Share>
struct padded_share : Share {
  WARPWISE_DEVICE static bool has(int) { return true; }
  WARPWISE_DEVICE static bool is_full() { return true; }
};

/// If they are padded, the terms past the row's end are 0.
template <int N, bool IsPadded>
struct tile_terms {
  float maximum;
  vec<float, N> terms;
};

struct exp2_reduction {
  float scale;

  /// The least float stands in for the maximum of a row that is all -inf, whose terms are then 0 and not NaN.
  static constexpr float least = -FLT_MAX;

  WARPWISE_DEVICE static exp2_summary nothing() { return {least, 0}; }

  /// A tile is dealt out to lanes in several ways, so the terms are relative to the tile's maximum, and not the thread's.
  template <class Share, class T, int N>
  WARPWISE_DEVICE auto terms_of(const Share& share, const vec<T, N>& values) const {
    const auto of = [&](const vec<T, N>& own, float own_maximum) {
      const float maximum = fold_lanes(Share::layout::lanes(), own_maximum, op::max);
      return tile_terms<N, pads<Share, T>>{
          maximum, map([&](float x) { return term(x, maximum); }, convert<float>(own))};
    };
    if constexpr (pads<Share, T>) {
      const vec<T, N> padded = with_padding(share, values);
      return of(padded, op::max(largest_of_packed(padded), least));
    } else {
      return of(values, largest(share, values));
    }
  }

  template <class Share, int N, bool IsPadded>
  WARPWISE_DEVICE static exp2_summary of_thread(const Share& share, const tile_terms<N, IsPadded>& own) {
    return {own.maximum,
            sum_reduction{}.of_thread(conditional<IsPadded, padded_share<Share>, Share>{share}, own.terms)};
  }

  template <class Share, class T, int N>
  WARPWISE_DEVICE exp2_summary of_thread(const Share& share, const vec<T, N>& values) const {
    // Otherwise the floats stay in registers for the formula's later use, where converting again is cheaper.
    return of_thread(share, terms_of(share, sizeof(T) == 2 && Share::width > 1 ? opaque(values) : values));
  }

  /// The lanes of a tile, and those of a section, have one maximum.
  WARPWISE_DEVICE static exp2_summary of_lanes(int lanes, exp2_summary own) {
    return {own.maximum, fold_lanes(lanes, own.sum, op::sum)};
  }

  template <class Share, class Values>
  WARPWISE_DEVICE exp2_summary of_tile(const Share& share, const Values& values) const {
    return of_lanes(Share::layout::lanes(), of_thread(share, values));
  }

  template <int N>
  WARPWISE_DEVICE exp2_summary extend(exp2_summary total, const vec<exp2_summary, N>& more) const {
    const float maximum = op::max(
        total.maximum, fold_tree<0, N>(map([](exp2_summary each) { return each.maximum; }, more), op::max));
    float sum = rescaled(total, maximum);
    WARPWISE_UNROLL
    for (const exp2_summary& each : more) sum = fmaf(each.sum, term(each.maximum, maximum), sum);
    return {maximum, sum};
  }

  WARPWISE_DEVICE exp2_summary join(exp2_summary a, exp2_summary b) const {
    return extend(a, vec<exp2_summary, 1>{b});
  }

  WARPWISE_DEVICE exp2_summary merge(exp2_summary own) const {
    const float maximum = reduce(warp{}, own.maximum, op::max);
    return {maximum, fold_neighbours(warp_size / 2, rescaled(own, maximum), op::sum)};
  }

  /// The difference comes first: a product with a mask such as -FLT_MAX would overflow.
  WARPWISE_DEVICE float term(float x, float maximum) const {
    return approximate_exp2(__fsub_rn(x, maximum) * scale);
  }

 private:
  /// All of a long row's blocks wait for its last tile, where each element needs a test. With -inf past the end, one test will do for
  /// both the maximum and the sum.
  template <class Share, class T>
  static constexpr bool pads =
      Share::layout::span == row_span::batches && Share::width == 1 && float_layout<T>::bits == 16;

  template <class Share, class T, int N>
  WARPWISE_DEVICE static vec<T, N> with_padding(const Share& share, const vec<T, N>& values) {
    auto pairs = bit_cast<vec<uint32_t, N / 2>>(values);
    if (!share.is_full()) {
      const auto lowest = bit_cast<uint32_t>(convert<T>(repeat<2>(-INFINITY)));
      WARPWISE_UNROLL
      for (int i = 0; i < N; i += 2)
        pairs[i / 2] = share.has(i + 1) ? pairs[i / 2]
                       : share.has(i)   ? __byte_perm(pairs[i / 2], lowest, 0x5410)
                                        : lowest;
    }
    return bit_cast<vec<T, N>>(pairs);
  }

  template <class Share, class T, int N>
  WARPWISE_DEVICE static float largest(const Share& share, const vec<T, N>& values) {
    if constexpr (float_layout<T>::bits != 16 || Share::width == 1) {
      return op::max(max_reduction{}.of_thread(share, values), least);
    } else {
      // The maximum of 16-bit floats is packed.
      auto held = bit_cast<typename Share::template held<T>>(values);
      WARPWISE_UNROLL
      for (int i = 1; i < Share::pieces; ++i)
        if (share.has(i)) held[0] = op::max(held[0], held[i]);
      const float most = fold_tree<0, Share::width>(convert<float>(held[0]), op::max);
      return share.has(0) ? op::max(most, least) : least;
    }
  }

  template <class T, int N>
  WARPWISE_DEVICE static float largest_of_packed(const vec<T, N>& values) {
    const vec<float, 2> both =
        convert<float>(fold_tree<0, N / 2>(bit_cast<vec<vec<T, 2>, N / 2>>(values), op::max));
    return op::max(both[0], both[1]);
  }

  WARPWISE_DEVICE float rescaled(exp2_summary part, float maximum) const {
    return __fmul_rn(part.sum, term(part.maximum, maximum));
  }
};

/// The extreme value, and the lowest column that has it. NaN wins only in a row of NaNs.
template <class Op>
struct arg_reduction : plain_reduction<indexed<float>, with_index<Op>> {
  template <class Share, class T, int N>
  WARPWISE_DEVICE static indexed<float> of_thread(const Share& share, const vec<T, N>& values) {
    const vec<float, N> x = convert<float>(values);
    // The sum makes -0 the equal of +0 between threads too.
    const float best = op::sum(plain_reduction<float, Op>{}.of_thread(share, x), 0.0F);
    int column = INT_MAX;
    WARPWISE_UNROLL
    for (int i = N - 1; i >= 0; --i)
      if (share.has(i / Share::width) && (x[i] == best || isa::is_nan(best)))
        column = share.column(i / Share::width) + i % Share::width;
    return {best, column};
  }

  template <class Share, class T, int N>
  WARPWISE_DEVICE static indexed<float> of_tile(const Share& share, const vec<T, N>& values) {
    return fold_lanes(Share::layout::lanes(), of_thread(share, values), with_index<Op>{});
  }
};

}  // namespace detail
}  // namespace warpwise
