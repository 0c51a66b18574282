// Copies each token's row to the rows that `moe_align` gave its assignments.
#pragma once

#include <warpwise/kernels/detail/moe_rows_kernel.cuh>

namespace warpwise {
namespace kernels::detail {

/// The blocks of one token are neighbours, so all but the first find its row in L2.
template <class T>
struct token_source {
  matrix<const T> in;

  WARPWISE_DEVICE vec<float, expert_piece> operator()(std::int64_t token, std::int64_t,
                                                      row_piece<expert_piece> piece) const {
    return convert<float>(piece.load(in.row(token)));
  }
};

template <class Value, class Scales, class T>
status scatter_tokens(const matrix<Value>& out, const Scales& scales, const matrix<const T>& in,
                      const matrix<const int>& places, cudaStream_t stream, const kernel_options& options) {
  const status checked =
      first_error({require_that(value_columns(out) == in.columns,
                                "the tokens' rows and the experts' rows differ in length"),
                   require_that(places.rows == in.rows, "the places do not have a row for each token")});
  return checked.ok() ? launch_valid_rows(out, scales, token_source<T>{in}, places, stream, options)
                      : checked;
}

}  // namespace kernels::detail

/// Copies row t of `in` to each row of `out` that row t of `places` names. A place outside `out`, such as -1, is skipped. The rows that no place
/// names are left as they were, and no row may be named twice.
template <class T>
status moe_scatter(const matrix<T>& out, const kernels::detail::input<T>& in, const matrix<const int>& places,
                   cudaStream_t stream, const kernel_options& options = {}) {
  return kernels::detail::scatter_tokens(out, kernels::detail::no_scales{}, in, places, stream, options);
}

/// `moe_scatter`, which quantises as `quantize_fp8` does.
template <class Fp8, class Scales, class T>
status moe_scatter_fp8(const matrix<Fp8>& out, const Scales& scales, const matrix<T>& in,
                       const matrix<const int>& places, cudaStream_t stream,
                       const kernel_options& options = {}) {
  return kernels::detail::scatter_tokens(out, scales, matrix<const T>(in), places, stream, options);
}

/// The same for `quantize_fp4`.
template <class Fp4, class Scales, class T>
status moe_scatter_fp4(const matrix<Fp4>& out, const Scales& scales, const matrix<T>& in,
                       const matrix<const int>& places, cudaStream_t stream,
                       const kernel_options& options = {}) {
  kernels::detail::require_fp4<Fp4, Scales>();
  return kernels::detail::scatter_tokens(out, scales, matrix<const T>(in), places, stream, options);
}

}  // namespace warpwise
