// What the launchers share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <type_traits>

#include <warpwise/float_formats.cuh>
#include <warpwise/host.cuh>
#include <warpwise/kernels/rows.cuh>
#include <warpwise/warpwise.cuh>

namespace warpwise::kernels::detail {

template <class T>
struct type_identity {
  using type = T;
};

/// T, in a position from which it is not deduced.
template <class T>
using non_deduced = typename type_identity<T>::type;

/// An argument that is only read, to which a `matrix<T>` converts.
template <class T>
using input = non_deduced<matrix<const T>>;

template <class T>
using input_heads = non_deduced<head_matrix<const T>>;

template <class Argument>
struct with_promise : type_identity<maybe_constant<Argument>> {};
template <class Argument>
struct with_promise<maybe_constant<Argument>> : type_identity<maybe_constant<Argument>> {};

/// What an argument converts to, whether or not it is inside `constant`.
template <class Argument>
using promised = typename with_promise<Argument>::type;

// Device code cannot call the standard's, and the toolkit's are not constexpr.
template <class T>
WARPWISE_HOST_DEVICE constexpr T min(T a, T b) {
  return b < a ? b : a;
}

template <class T>
WARPWISE_HOST_DEVICE constexpr T max(T a, T b) {
  return a < b ? b : a;
}

constexpr std::int64_t divide_up(std::int64_t n, std::int64_t by) { return (n + by - 1) / by; }

template <class T>
constexpr void require_float_elements() {
  using element = std::remove_cv_t<T>;
  static_assert(std::is_same_v<element, float> || std::is_same_v<element, __half> ||
                    std::is_same_v<element, __nv_bfloat16>,
                "warpwise: this kernel takes float, __half or __nv_bfloat16");
}

/// For a pointer that may be null.
template <class T>
status check_aligned(const T* pointer) {
  return validate(matrix<const T>{pointer, 0, 0});
}

template <class A, class B>
status check_same_shape(const matrix<A>& a, const matrix<B>& b) {
  return require_that(a.rows == b.rows && a.columns == b.columns, "the matrices differ in shape");
}

/// Leaves the kernels' 32-bit columns room for a last batch.
template <class T>
status check_row_length(const matrix<T>& values) {
  return require_that(values.columns <= 1 << 30, "a row has more than 2^30 elements");
}

inline launch_config config_for(dim3 block, cudaStream_t stream, const kernel_options& options) {
  return {1, block, 0, stream, options.dependent_launch};
}

/// Launches `blocks` along x, with the other settings of `config`.
template <class Kernel, class... Arguments>
status launch_blocks(std::int64_t blocks, launch_config config, Kernel kernel,
                     const Arguments&... arguments) {
  if (blocks > std::numeric_limits<int>::max())
    return require_that(false, "the matrix is too large for one launch");
  config.grid.x = static_cast<unsigned>(blocks);
  return launch(config, kernel, arguments...);
}

}  // namespace warpwise::kernels::detail
