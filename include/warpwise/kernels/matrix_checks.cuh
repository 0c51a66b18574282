// What a launcher checks of the matrices that it is given.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>

#include <warpwise/float_formats.cuh>
#include <warpwise/host/launch.cuh>
#include <warpwise/kernels/matrix.cuh>
#include <warpwise/kernels/options.cuh>
#include <warpwise/kernels/row_checks.cuh>

namespace warpwise::detail {

/// Leaves the kernels' 32-bit columns room for a last batch.
inline constexpr std::int64_t max_columns = std::int64_t{1} << 30;

template <class T>
constexpr void require_float_elements() {
  static_assert(is_one_of<remove_cv<T>, float, __half, __nv_bfloat16>,
                "warpwise: this kernel takes float, __half or __nv_bfloat16");
}

constexpr std::int64_t divide_up(std::int64_t n, std::int64_t by) { return (n + by - 1) / by; }

inline status first_error(std::initializer_list<status> results) {
  for (const status& each : results)
    if (!each.ok()) return each;
  return {};
}

inline status require_that(bool holds, const char* otherwise) {
  return holds ? status() : invalid_argument(otherwise);
}

template <class T>
status check_aligned(const T* pointer) {
  return require_that(reinterpret_cast<std::uintptr_t>(pointer) % sizeof(T) == 0,
                      "a pointer is not aligned to its element's size");
}

/// A matrix of const elements is read, and any other is written.
template <class T>
status check_matrix(const matrix<T>& values) {
  constexpr std::int64_t size = sizeof(T);
  if (const status aligned = check_aligned(values.data); !aligned.ok()) return aligned;
  const auto bytes = [](std::int64_t count) {
    return max<std::int64_t>(-1, min(count, 2 * max_buffer_bytes)) * size;
  };
  return check_rows(const_rows{values.data, values.rows, bytes(values.columns), bytes(values.stride)},
                    is_const<T> ? row_use::read : row_use::written);
}

template <class A, class B>
status check_same_shape(const matrix<A>& a, const matrix<B>& b) {
  return require_that(a.rows == b.rows && a.columns == b.columns, "the matrices differ in shape");
}

template <class T>
status check_row_length(const matrix<T>& values) {
  return require_that(values.columns <= max_columns, "a row has more than 2^30 elements");
}

/// For a kernel that turns each row of `in` into that of `out`, which may be the same matrix.
template <class T>
status check_row_mapping(const matrix<T>& out, const matrix<const T>& in) {
  return first_error({check_matrix(out), check_matrix(in), check_same_shape(out, in), check_row_length(in)});
}

/// Whether every row is made of whole, aligned pieces of that many bytes.
template <class T>
bool is_in_pieces(const matrix<T>& values, int bytes) {
  const auto elements = static_cast<std::uint64_t>(values.columns | (values.rows > 1 ? values.stride : 0));
  return (reinterpret_cast<std::uintptr_t>(values.data) | elements * sizeof(T)) % bytes == 0;
}

/// Launches `blocks` along x, with the other settings of `config`.
template <class Kernel, class... Arguments>
status launch_blocks(std::int64_t blocks, launch_config config, Kernel kernel,
                     const Arguments&... arguments) {
  if (blocks > std::numeric_limits<int>::max())
    return invalid_argument("the matrix is too large for one launch");
  config.grid.x = static_cast<unsigned>(blocks);
  return launch(config, kernel, arguments...);
}

}  // namespace warpwise::detail
