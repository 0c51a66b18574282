// Arrays of int32 or int64 in device memory. One kernel serves both widths.
#pragma once

#include <climits>
#include <cstddef>

#include <warpwise/kernels/detail/launching.cuh>

namespace warpwise {
namespace kernels::detail {

template <class T>
inline constexpr bool is_wide_index = std::is_integral_v<T> && std::is_signed_v<T> && sizeof(T) == 8;

/// An int64 that no int can hold counts as the nearest that can.
template <class... Hints>
WARPWISE_DEVICE int load_integer_or(bool enabled, const int* words, bool is_wide, int fill, Hints... hints) {
  const int low = load_or(enabled, words, fill, space::global, hints...);
  const int high = load_or(enabled && is_wide, words + 1, 0, space::global, hints...);
  return !is_wide || !enabled || high == low >> 31 ? low : high < 0 ? INT_MIN : INT_MAX;
}

/// A matrix of int32 or int64 that a kernel writes.
struct index_matrix {
  /// An int64 is two of these.
  matrix<int> words;
  /// 1 for int64, and otherwise 0.
  int shift;

  template <class Index>
  static index_matrix of(const matrix<Index>& indices) {
    static_assert(std::is_same_v<Index, int> || is_wide_index<Index>, "warpwise: indices are int32 or int64");
    constexpr int size = is_wide_index<Index> ? 2 : 1;
    return {{reinterpret_cast<int*>(indices.data), indices.rows, indices.columns * size,
             indices.rows > 1 ? indices.stride * size : 0},
            size / 2};
  }

  WARPWISE_DEVICE int columns() const { return static_cast<int>(words.columns) >> shift; }

  /// `row` is one of the rows of `words`.
  WARPWISE_DEVICE static void put(int* row, int shift, int place, int index) {
    store(row + (place << shift), index, space::global);
    store_if(shift != 0, row + (place << shift) + 1, index >> 31, space::global);
  }

  WARPWISE_DEVICE void put(std::int64_t row, int place, int index) const {
    put(words.row(row), shift, place, index);
  }
};

}  // namespace kernels::detail

/// A pointer to int32 or int64 in device memory, or null. Each of those converts to it.
struct const_integers {
  const int* words = nullptr;  ///< The first integer, or for int64 its lower half.
  bool is_wide = false;        ///< Whether they are int64.

  constexpr const_integers() = default;

  /// Of int32, or null.
  template <class Pointer, std::enable_if_t<std::is_convertible_v<Pointer, const int*>, int> = 0>
  constexpr const_integers(const Pointer& first) : words(first) {}

  /// Of int64.
  template <class Wide, std::enable_if_t<kernels::detail::is_wide_index<Wide>, int> = 0>
  const_integers(const Wide* first) : words(reinterpret_cast<const int*>(first)), is_wide(true) {}

  /// Integer i, or `fill` unless `enabled`. An int64 that no int can hold counts as the nearest that can. It takes cache hints.
  template <class... Hints>
  WARPWISE_DEVICE int load_or(bool enabled, std::int64_t i, int fill, Hints... hints) const {
    return kernels::detail::load_integer_or(enabled, words + (is_wide ? 2 * i : i), is_wide, fill, hints...);
  }
};

/// A matrix of int32 or int64 that a kernel reads. Each of those converts to it.
struct const_integer_matrix {
  const_integers first;      ///< The first integer.
  std::int64_t rows = 0;     ///< How many rows.
  std::int64_t columns = 0;  ///< Integers in a row.
  std::int64_t stride = 0;   ///< Integers from the start of a row to the next.

  /// Of int32 or int64.
  template <class Index>
  const_integer_matrix(const matrix<Index>& values)
      : first(values.data), rows(values.rows), columns(values.columns), stride(values.stride) {}
};

namespace kernels::detail {

/// Calls `use` with the matrix in its own type, for the checks of a launcher.
template <class Use>
auto with_matrix(const_integers first, std::int64_t rows, std::int64_t columns, std::int64_t stride,
                 Use use) {
  return first.is_wide
             ? use(matrix{reinterpret_cast<const std::int64_t*>(first.words), rows, columns, stride})
             : use(matrix{first.words, rows, columns, stride});
}

/// Whether a kernel could read the integers, while it writes the others.
template <class... Written>
status check_integers(const_integers first, std::int64_t rows, std::int64_t columns, std::int64_t stride,
                      const Written&... written) {
  return with_matrix(first, rows, columns, stride, [&](const auto& values) {
    return first_error(
        {validate(values), require_that(!overlaps(values, written...), "an output overlaps the indices")});
  });
}

}  // namespace kernels::detail

}  // namespace warpwise
