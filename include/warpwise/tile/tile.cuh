// A box of a tensor in shared memory. Its type fixes the layout, and a tensor map takes its own from that type.
#pragma once

#include <warpwise/core.cuh>

namespace warpwise {

/// Use `tile` or `swizzled_tile`. Declare it `__shared__`; it needs no initialising.
template <class T, bool Swizzled, int... Sizes>
class basic_tile {
 public:
  using value_type = T;  ///< An element.
  /// How many sizes it has.
  static constexpr int rank = sizeof...(Sizes);

  /// The outermost dimension is 0.
  WARPWISE_HOST_DEVICE static constexpr int size(int dimension) {
    constexpr int all[] = {Sizes...};
    return all[dimension];
  }

  /// Its innermost size.
  static constexpr int columns = size(rank - 1);
  /// All the other dimensions together.
  static constexpr int rows = (1 * ... * Sizes) / columns;
  /// What a copy moves.
  static constexpr int byte_count = rows * columns * sizeof(T);

  /// 0, 32, 64 or 128.
  static constexpr int swizzle_bytes = Swizzled ? detail::min<int>(columns * sizeof(T), 128) : 0;
  /// A swizzled tile that is wider than 128 bytes is several panels of that width, one after the other.
  static constexpr int panel_columns = Swizzled ? swizzle_bytes / sizeof(T) : columns;

  static_assert(detail::is_power_of_two(sizeof(T)) && sizeof(T) <= 8 && is_bit_copyable_v<T> &&
                    !detail::is_const<T>,
                "warpwise: a tile's elements are trivially copyable, not const, and of 1, 2, 4 or 8 bytes");
  static_assert(rank <= 5 && ((Sizes >= 1) && ...), "warpwise: a tile has 1 to 5 sizes, all positive");
  static_assert(Swizzled || columns * sizeof(T) % 16 == 0,
                "warpwise: a tile's rows are a multiple of 16 bytes");
  static_assert(!Swizzled || swizzle_bytes == 32 || swizzle_bytes == 64 || columns * sizeof(T) % 128 == 0,
                "warpwise: a swizzled tile's rows are 32 or 64 bytes, or a multiple of 128");

  /// Where an element lies, in bytes from `data()`. Each aligned 16 bytes of a row stay together.
  WARPWISE_HOST_DEVICE static constexpr int offset_of(int row, int column) {
    constexpr unsigned line = 128, chunk = 16, chunks = Swizzled ? swizzle_bytes / chunk : 1;
    const unsigned panel = panel_columns == columns ? 0 : static_cast<unsigned>(column) / panel_columns;
    const unsigned plain =
        ((panel * rows + row) * panel_columns + column - panel * panel_columns) * sizeof(T);
    return static_cast<int>(plain ^ plain / line % chunks * chunk);
  }

  /// The element at an index for each dimension, the outermost first.
  template <class... Indices>
  WARPWISE_DEVICE T& operator()(Indices... at) {
    return *reinterpret_cast<T*>(bytes_ + checked_offset(at...));
  }
  /// The same, to read.
  template <class... Indices>
  WARPWISE_DEVICE const T& operator()(Indices... at) const {
    return *reinterpret_cast<const T*>(bytes_ + checked_offset(at...));
  }

  /// For the descriptors of tensor cores.
  WARPWISE_DEVICE T* data() { return reinterpret_cast<T*>(bytes_); }
  /// The same, to read.
  WARPWISE_DEVICE const T* data() const { return reinterpret_cast<const T*>(bytes_); }

 private:
  template <class... Indices>
  WARPWISE_DEVICE static int checked_offset(Indices... at) {
    static_assert(sizeof...(Indices) == rank && (detail::is_integer<Indices> && ...),
                  "warpwise: a tile takes one integer index for each of its sizes");
    const int indices[] = {static_cast<int>(at)...};
    int row = 0;
    WARPWISE_UNROLL
    for (int i = 0; i < rank; ++i) {
      WARPWISE_DETAIL_ASSERT(indices[i] >= 0 && indices[i] < size(i),
                             "a tile's dimension of %d has no index %d", size(i), indices[i]);
      if (i + 1 < rank) row = row * size(i) + indices[i];
    }
    return offset_of(row, indices[rank - 1]);
  }

  /// The hardware swizzles by address, in a pattern that repeats after eight rows.
  alignas(detail::is_power_of_two(swizzle_bytes) ? detail::max(128, 8 * swizzle_bytes)
                                                 : 128) unsigned char bytes_[byte_count];
};

/// Row after row, with no gaps. The sizes go from the outermost to the innermost.
template <class T, int... Sizes>
using tile = basic_tile<T, false, Sizes...>;

/// The same elements, moved about so that eight rows of a column lie in different banks, as tensor cores want them.
template <class T, int... Sizes>
using swizzled_tile = basic_tile<T, true, Sizes...>;

namespace detail {

template <class T>
inline constexpr bool is_tile = false;
template <class T, bool Swizzled, int... Sizes>
inline constexpr bool is_tile<basic_tile<T, Swizzled, Sizes...>> = true;

}  // namespace detail
}  // namespace warpwise
