// A row of logits as `top_k` and `sample` read it.
#pragma once

#include <cstdint>

#include <warpwise/float_formats.cuh>
#include <warpwise/warpwise.cuh>

namespace warpwise::kernels::detail {

WARPWISE_DEVICE float minus_infinity() { return identity<float>(op::max); }

/// Makes the ranking of the primitives that of numbers: NaN counts as -inf, and -0 as +0.
WARPWISE_DEVICE float as_number(float x) { return op::sum(op::max(x, minus_infinity()), 0.0F); }

/// Value i, for an i that is not known when compiling.
template <int Width, int N>
WARPWISE_DEVICE float pick(const vec<float, N>& values, int i) {
  vec<float, Width> piece;
  WARPWISE_UNROLL
  for (int j = 0; j < N; ++j)
    piece[j % Width] = j < Width || i >= j / Width * Width ? values[j] : piece[j % Width];
  WARPWISE_UNROLL
  for (int half = Width / 2; half > 0; half /= 2) {
    WARPWISE_UNROLL
    for (int j = 0; j < half; ++j) piece[j] = (i & half) != 0 ? piece[j + half] : piece[j];
  }
  return piece[0];
}

/// Pieces start at multiples of `width` columns wherever the row lies, so that no sum depends on its alignment.
template <class T>
struct logit_row {
  static constexpr int width_shift = sizeof(T) == 4 ? 2 : 3;
  static constexpr int width = 1 << width_shift;

  const T* data;
  int length;

  /// The pieces that start at `columns`, one after another. What is past the end is -inf.
  template <int Pieces>
  WARPWISE_DEVICE vec<float, Pieces * width> read(const vec<int, Pieces>& columns) const {
    return read(columns, [](auto&) {});
  }

  /// The same, where `change(pieces)` gets them before they become floats, which take more registers.
  template <int Pieces, class Change>
  WARPWISE_DEVICE vec<float, Pieces * width> read(const vec<int, Pieces>& columns, Change change) const {
    const bool is_aligned = reinterpret_cast<std::uintptr_t>(data) % sizeof(vec<T, width>) == 0;
    const int last_whole = is_aligned ? (length & -width) - width : -1;
    vec<T, width> pieces[Pieces];
    bool has_parts = false;
    // Reading some other piece, and replacing it where that is wrong, spares the usual case all predicates and fills.
    WARPWISE_UNROLL
    for (int i = 0; i < Pieces; ++i) has_parts |= columns[i] > last_whole;
    if (last_whole >= 0) {
      WARPWISE_UNROLL
      for (int i = 0; i < Pieces; ++i)
        pieces[i] = load_vec<width>(data + min(columns[i], last_whole), space::global);
    } else {
      // Left unset on any path, they would hold their registers from the kernel's start.
      WARPWISE_UNROLL
      for (auto& piece : pieces) piece = repeat<width>(identity<T>(op::sum));
    }
    if (has_parts && last_whole >= 0 && last_whole + width == length) {
      WARPWISE_UNROLL
      for (int i = 0; i < Pieces; ++i)
        pieces[i] = choose(columns[i] < length, pieces[i], repeat<width>(identity<T>(op::max)));
    } else if (__builtin_expect(has_parts, false)) {
      WARPWISE_UNROLL
      for (int i = 0; i < Pieces; ++i) {
        const T* from = data + columns[i];
        const int left = length - columns[i];
        WARPWISE_UNROLL
        for (int j = 0; j < width; ++j)
          pieces[i][j] = load_or(j < left, from + j, identity<T>(op::max), space::global);
      }
    }

    change(pieces);

    vec<float, Pieces * width> values;
    WARPWISE_UNROLL
    for (int i = 0; i < Pieces; ++i) {
      const vec<float, width> piece = convert<float>(pieces[i]);
      WARPWISE_UNROLL
      for (int j = 0; j < width; ++j) values[i * width + j] = piece[j];
    }

    return values;
  }
};

/// Four elements of an array of `length`, from a multiple of 4 on. What is past the end is 0.
template <class T>
WARPWISE_DEVICE vec<T, 4> load_quad(const T* array, int first, int length) {
  if (first + 4 <= length && reinterpret_cast<std::uintptr_t>(array) % sizeof(vec<T, 4>) == 0)
    return load_vec<4>(array + first, space::global);
  vec<T, 4> quad;
  WARPWISE_UNROLL
  for (int i = 0; i < 4; ++i) quad[i] = load_or(first + i < length, array + first + i, T{}, space::global);
  return quad;
}

}  // namespace warpwise::kernels::detail
