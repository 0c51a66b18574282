// A row of logits as `top_k` and `sample` read it.
#pragma once

#include <cstdint>

#include <warpwise/float_formats.cuh>
#include <warpwise/warpwise.cuh>

namespace warpwise::kernels::detail {

WARPWISE_DEVICE float minus_infinity() { return identity<float>(op::max); }

/// Makes the ranking of the primitives that of numbers: NaN counts as -inf, and -0 as +0.
WARPWISE_DEVICE float as_number(float x) { return op::sum(op::max(x, minus_infinity()), 0.0F); }

/// Pieces start at multiples of `width` columns wherever the row lies, so that no sum depends on its alignment.
template <class T>
struct logit_row {
  static constexpr int width_shift = sizeof(T) == 4 ? 2 : 3;
  static constexpr int width = 1 << width_shift;

  const T* data;
  int length;
  /// One bit for each column, or null to allow all.
  const std::uint32_t* allowed;

  /// The pieces that start at `columns`, one after another. What is past the end, or not allowed, is -inf.
  template <int Pieces>
  WARPWISE_DEVICE vec<float, Pieces * width> read(const vec<int, Pieces>& columns) const {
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
    } else if (has_parts) {
      WARPWISE_UNROLL
      for (int i = 0; i < Pieces; ++i) {
        const T* from = data + columns[i];
        const int left = length - columns[i];
        WARPWISE_UNROLL
        for (int j = 0; j < width; ++j)
          pieces[i][j] = load_or(j < left, from + j, identity<T>(op::max), space::global);
      }
    }

    if (allowed != nullptr) hide_forbidden(pieces, columns);

    vec<float, Pieces * width> values;
    WARPWISE_UNROLL
    for (int i = 0; i < Pieces; ++i) {
      const vec<float, width> piece = convert<float>(pieces[i]);
      WARPWISE_UNROLL
      for (int j = 0; j < width; ++j) values[i * width + j] = piece[j];
    }

    return values;
  }

  WARPWISE_DEVICE bool allows(int column) const {
    return (load_or(allowed != nullptr, allowed + (column >> 5), ~0U, space::global) >> (column & 31) & 1) !=
           0;
  }

 private:
  template <int Pieces>
  WARPWISE_DEVICE void hide_forbidden(vec<T, width> (&pieces)[Pieces],
                                      const vec<int, Pieces>& columns) const {
    vec<std::uint32_t, Pieces> words;
    WARPWISE_UNROLL
    for (int i = 0; i < Pieces; ++i)
      words[i] = load_or(columns[i] < length, allowed + (columns[i] >> 5), 0, space::global);
    WARPWISE_UNROLL
    for (int i = 0; i < Pieces * width; ++i) {
      const std::uint32_t bits = words[i / width] >> (columns[i / width] & 31);
      if ((bits >> i % width & 1) == 0) pieces[i / width][i % width] = identity<T>(op::max);
    }
  }
};

}  // namespace warpwise::kernels::detail
