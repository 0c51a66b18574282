// What a launcher checks of the rows that it is given.
#pragma once

#include <cstdint>

#include <warpwise/host/status.cuh>
#include <warpwise/kernels/rows.cuh>

namespace warpwise::detail {

/// More than any address space holds, and small enough that sums of such sizes cannot overflow.
inline constexpr std::int64_t max_buffer_bytes = std::int64_t{1} << 56;

enum class row_use { read, written };

inline status check_rows(const const_rows& part, row_use use) {
  if (part.count < 0 || part.row_bytes < 0 || part.stride_bytes < 0) {
    return invalid_argument("a row count, size or stride is negative");
  }
  if (part.row_bytes > max_buffer_bytes ||
      (part.count > 1 && part.stride_bytes > max_buffer_bytes / (part.count - 1))) {
    return invalid_argument("the rows span more bytes than an address space holds");
  }
  if (part.data == nullptr && part.count > 0 && part.row_bytes > 0) {
    return invalid_argument("a pointer to rows is null");
  }
  if (use == row_use::written && part.count > 1 && part.stride_bytes < part.row_bytes) {
    return invalid_argument("the rows to be written overlap: their stride is less than their size");
  }
  return {};
}

inline status check_rows(const const_split_rows& both, row_use use) {
  if (const status result = check_rows(both.first, use); !result.ok()) return result;
  if (const status result = check_rows(both.second, use); !result.ok()) return result;
  if (both.first.count != both.second.count)
    return invalid_argument("the two parts have different row counts");
  return {};
}

}  // namespace warpwise::detail
