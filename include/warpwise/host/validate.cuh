// Checking a launcher's arguments.
#pragma once

#include <cstdint>
#include <initializer_list>

#include <warpwise/host/matrix.cuh>
#include <warpwise/host/status.cuh>

namespace warpwise {

/// `cudaErrorInvalidValue` with the reason, a literal, unless the condition holds.
constexpr status require_that(bool holds, const char* otherwise) {
  return holds ? status() : detail::invalid_argument(otherwise);
}

/// The first that has failed, or success.
constexpr status first_error(std::initializer_list<status> results) {
  for (const status& each : results)
    if (!each.ok()) return each;
  return {};
}

/// Whether a kernel could read the matrix, and unless its elements are const, write it.
template <class T>
status validate(const matrix<T>& values) {
  // More than any address space holds, and small enough that sums of such sizes cannot overflow.
  constexpr std::int64_t most = (std::int64_t{1} << 56) / sizeof(T);
  const bool has_stride = values.rows > 1;
  return first_error(
      {require_that(reinterpret_cast<std::uintptr_t>(values.data) % alignof(T) == 0,
                    "a pointer is not aligned to its element's size"),
       require_that(values.rows >= 0 && values.columns >= 0 && values.stride >= 0,
                    "a row count, size or stride is negative"),
       require_that(values.columns <= most && (!has_stride || values.stride <= most / (values.rows - 1)),
                    "the rows span more bytes than an address space holds"),
       require_that(values.data != nullptr || values.empty(), "a pointer to rows is null"),
       require_that(std::is_const_v<T> || !has_stride || values.stride >= values.columns,
                    "the rows to be written overlap: their stride is less than their size")});
}

}  // namespace warpwise
