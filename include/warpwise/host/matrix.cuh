#pragma once

#include <cstdint>
#include <type_traits>

#include <warpwise/core/target.cuh>

namespace warpwise {

/// A row-major matrix in device memory, whose rows start `stride` elements apart. It owns nothing.
template <class T>
struct matrix {
  using element_type = T;  ///< An element.

  T* data = nullptr;         ///< The first element.
  std::int64_t rows = 0;     ///< How many rows.
  std::int64_t columns = 0;  ///< Elements in a row.
  std::int64_t stride = 0;   ///< Elements from the start of a row to the next.

  constexpr matrix() = default;

  /// Rows with no gap between them.
  constexpr matrix(T* first, std::int64_t row_count, std::int64_t column_count)
      : matrix(first, row_count, column_count, column_count) {}

  /// Rows that start `row_stride` elements apart.
  constexpr matrix(T* first, std::int64_t row_count, std::int64_t column_count, std::int64_t row_stride)
      : data(first), rows(row_count), columns(column_count), stride(row_stride) {}

  /// A matrix converts to one of const elements.
  template <class Other, std::enable_if_t<std::is_same_v<const Other, T>, int> = 0>
  constexpr matrix(const matrix<Other>& other)
      : matrix(other.data, other.rows, other.columns, other.stride) {}

  /// The start of row i.
  WARPWISE_HOST_DEVICE constexpr T* row(std::int64_t i) const { return data + i * stride; }

  /// Whether it has no element.
  WARPWISE_HOST_DEVICE constexpr bool empty() const { return rows == 0 || columns == 0; }

  /// `count` of the columns, from `first` on.
  constexpr matrix slice(std::int64_t first, std::int64_t count) const {
    return {data + first, rows, count, stride};
  }

  /// Whether every row is made of whole, aligned pieces of that many bytes. The stride counts even if there is only one row, so that
  /// a batch of any size takes the same kernel.
  bool is_in_pieces(int bytes) const {
    const auto elements = static_cast<std::uint64_t>(columns | stride);
    return (reinterpret_cast<std::uintptr_t>(data) | elements * sizeof(T)) % bytes == 0;
  }
};

}  // namespace warpwise
