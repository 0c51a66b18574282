// The order in which the values of a tile are combined, which is the same in every layout that a row of one length can get.
//
// First a thread combines each whole piece from left to right, then its pieces in turn. Then the lanes combine, the farthest apart
// first. A place past the row's end holds the operation's exact identity, so it changes no bit.
#pragma once

#include <warpwise/rowwise/detail/share.cuh>

namespace warpwise::detail {

/// The user's operation has no identity, so a NaN that no arithmetic gives stands for "no value".
template <class Op>
struct skipping {
  static constexpr uint32_t mark = 0xffc0'de01;
  Op op;

  template <class Summary>
  WARPWISE_DEVICE Summary operator()(const Summary& a, const Summary& b) const {
    const auto is_nothing = [](const Summary& each) { return extract_bytes<uint32_t, 0>(each) == mark; };
    return is_nothing(a) ? b : is_nothing(b) ? a : static_cast<Summary>(combine(op, a, b));
  }
};

template <class Op>
inline constexpr bool is_skipping = false;
template <class Op>
inline constexpr bool is_skipping<skipping<Op>> = true;

template <class Summary, class Op>
using with_identity = conditional<is_known_operation<Summary, Op>, Op, skipping<Op>>;

/// What leaves every bit of another summary as it is.
template <class Summary, class Op>
WARPWISE_DEVICE Summary nothing_for(const Op& op) {
  if constexpr (is_skipping<Op>) {
    return bit_cast<Summary>(repeat<sizeof(Summary) / 4>(+Op::mark));
  } else {
    return neutral<Summary, true>(op);
  }
}

/// The values as floats. One that happens to have the bits of "no value" becomes another NaN.
template <class Op, class T, int N>
WARPWISE_DEVICE vec<float, N> operands_for(const vec<T, N>& values) {
  const vec<float, N> floats = convert<float>(values);
  if constexpr (is_skipping<Op>) {
    return map([](float x) { return __uint_as_float(__float_as_uint(x) - (__float_as_uint(x) == Op::mark)); },
               floats);
  } else {
    return floats;
  }
}

/// Whether every order gives the same bits.
template <class Op>
inline constexpr bool is_exact = false;
template <operation Operation>
inline constexpr bool is_exact<builtin<Operation>> = Operation != operation::sum;
template <class Op>
inline constexpr bool is_exact<with_index<Op>> = true;

/// One whole piece's worth of a thread's elements, as they are.
struct piece_as_held {
  int piece;

  template <int Width, int N>
  WARPWISE_DEVICE vec<float, Width> of(const vec<float, N>& values, float) const {
    vec<float, Width> result;
    WARPWISE_UNROLL
    for (int i = 0; i < Width; ++i) result[i] = values[piece * Width + i];
    return result;
  }
};

/// The same with `nothing` past the row's end, and if the order matters, with the values that whole pieces would have given the thread.
/// All the warp's running lanes call.
template <class Share, bool IsExact>
struct piece_in_order {
  const Share& share;
  int piece;

  template <int Width, int N>
  WARPWISE_DEVICE vec<float, Width> of(const vec<float, N>& values, float nothing) const {
    auto result = piece_as_held{piece}.of<Width>(values, nothing);
    WARPWISE_UNROLL
    for (int i = 0; i < Width; ++i) result[i] = share.has(piece * Width + i) ? result[i] : nothing;
    if constexpr (!IsExact) {
      if (share.stands_in_for_whole_pieces()) result = as_whole_piece<typename Share::layout>(result);
    }
    return result;
  }
};

/// The summary of a thread's values. `Terms` has `take<Width>(piece)`, which gives one piece of all the values; `start(piece, i)`, the
/// summary of one place; and `extend(summary, piece, i)`, which adds a place on the right.
template <class Share, class Summary, class Op, class Terms>
WARPWISE_DEVICE Summary fold_pieces(const Share& share, const Summary& nothing, const Op& op,
                                    const Terms& terms) {
  using layout = typename Share::layout;
  const auto by_pieces = [&](auto piece_at) {
    Summary total = nothing;
    WARPWISE_UNROLL
    for (int i = 0; i < layout::capacity / layout::whole_width; ++i) {
      const auto piece = terms.template take<layout::whole_width>(piece_at(i));
      Summary part = terms.start(piece, 0);
      WARPWISE_UNROLL
      for (int j = 1; j < layout::whole_width; ++j) part = terms.extend(part, piece, j);
      if (i != 0) part = combine(op, total, part);
      // With an `if`, the compiler would branch round each piece, and so work on them one after another.
      total = layout::width == 1 ? part : choose(share.has(i), part, total);
    }
    return total;
  };
  const auto by_elements = [&] {
    // A repeated column changes no extreme.
    constexpr bool may_repeat =
        layout::cut == row_cut::runs && is_one_of<Op, builtin<operation::max>, builtin<operation::min>>;
    const auto all = terms.template take<layout::capacity>(piece_as_held{0});
    Summary total = nothing;
    WARPWISE_UNROLL
    for (int i = 0; i < layout::capacity; ++i)
      if (may_repeat || share.has(i)) total = terms.extend(total, all, i);
    return total;
  };
  const auto as_held = [](int i) { return piece_as_held{i}; };
  if constexpr (layout::cut == row_cut::whole) {
    return by_pieces(as_held);
  } else if constexpr (layout::cut == row_cut::runs || (layout::span == row_span::lanes && is_exact<Op>)) {
    return by_elements();
  } else {
    if (is_exact<Op> || !share.stands_in_for_whole_pieces()) {
      if constexpr (layout::span == row_span::lanes) return by_elements();
      if (share.is_full()) return by_pieces(as_held);
    }
    return by_pieces([&](int i) { return piece_in_order<Share, is_exact<Op>>{share, i}; });
  }
}

template <int Distance, class T, class Op>
WARPWISE_DEVICE T with_lane_at(const T& own, const Op& op) {
  return combine_in_order(op, own, shuffle_xor(warp{}, own, Distance), (lane_id() & Distance) != 0);
}

/// Combines `count` adjacent lanes, a power of two, the nearest first. All the warp's running lanes call.
template <int Distance = 1, class T, class Op>
WARPWISE_DEVICE T fold_neighbours(int count, T value, const Op& op) {
  if constexpr (Distance == 1 && is_exact<Op>) {
    if (count == warp_size) return reduce(warp{}, value, op);
  }
  if constexpr (Distance < warp_size) {
    if (Distance < count) return fold_neighbours<2 * Distance>(count, with_lane_at<Distance>(value, op), op);
  }
  return value;
}

/// The same in the order of a tile. Its farthest lanes go first, as if one lane held the pieces of both.
template <class T, class Op>
WARPWISE_DEVICE T fold_lanes(int count, T value, const Op& op) {
  if constexpr (is_exact<Op>) {
    return fold_neighbours(count, value, op);
  } else {
    if (count == 1) return value;
    if (count > 8) {
      if (count > 16) value = with_lane_at<16>(value, op);
      value = with_lane_at<8>(value, op);
    }
    if (count > 4) value = with_lane_at<4>(value, op);
    if (count > 2) value = with_lane_at<2>(value, op);
    return with_lane_at<1>(value, op);
  }
}

}  // namespace warpwise::detail
