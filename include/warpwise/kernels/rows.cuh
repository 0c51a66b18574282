// Descriptions of rows in device memory, for launchers. They own nothing.
#pragma once

#include <cstdint>
#include <type_traits>

namespace warpwise {

/// `count` rows of `row_bytes` each, whose starts are `stride_bytes` apart. Use `rows` or `const_rows`.
template <class Void>
struct basic_rows {
  Void* data = nullptr;           ///< The first row, in device memory.
  std::int64_t count = 0;         ///< How many rows.
  std::int64_t row_bytes = 0;     ///< A row's length.
  std::int64_t stride_bytes = 0;  ///< From the start of a row to the next.

  constexpr basic_rows() = default;

  /// Rows with no gap between them.
  constexpr basic_rows(Void* first_row, std::int64_t row_count, std::int64_t bytes)
      : basic_rows(first_row, row_count, bytes, bytes) {}

  /// Rows that start `stride` bytes apart.
  constexpr basic_rows(Void* first_row, std::int64_t row_count, std::int64_t bytes, std::int64_t stride)
      : data(first_row), count(row_count), row_bytes(bytes), stride_bytes(stride) {}

  /// `rows` convert to `const_rows`.
  template <class Other, std::enable_if_t<std::is_convertible_v<Other*, Void*>, int> = 0>
  constexpr basic_rows(const basic_rows<Other>& other)
      : basic_rows(other.data, other.count, other.row_bytes, other.stride_bytes) {}
};

/// Rows that may be written.
using rows = basic_rows<void>;
/// Rows that are only read.
using const_rows = basic_rows<const void>;

/// Rows kept in two parts: row i is row i of `first`, then row i of `second`. Plain rows convert to it.
/// Use `split_rows` or `const_split_rows`.
template <class Void>
struct basic_split_rows {
  basic_rows<Void> first;   ///< The start of each row.
  basic_rows<Void> second;  ///< The rest of each row.

  /// Both have the same count.
  constexpr basic_split_rows(const basic_rows<Void>& first_part, const basic_rows<Void>& second_part)
      : first(first_part), second(second_part) {}

  /// The second part is empty.
  template <class Other, std::enable_if_t<std::is_convertible_v<Other*, Void*>, int> = 0>
  constexpr basic_split_rows(const basic_rows<Other>& whole)
      : first(whole), second(nullptr, whole.count, 0) {}

  /// `split_rows` convert to `const_split_rows`.
  template <class Other, std::enable_if_t<std::is_convertible_v<Other*, Void*>, int> = 0>
  constexpr basic_split_rows(const basic_split_rows<Other>& other)
      : first(other.first), second(other.second) {}
};

/// Rows in two parts that may be written.
using split_rows = basic_split_rows<void>;
/// Rows in two parts that are only read.
using const_split_rows = basic_split_rows<const void>;

}  // namespace warpwise
