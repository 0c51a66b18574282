// The gated activation between an expert's two products, for only the rows that hold a token.
#pragma once

#include <cmath>

#include <warpwise/kernels/detail/moe_rows_kernel.cuh>
#include <warpwise/kernels/linear_operands.cuh>
#include <warpwise/math.cuh>

namespace warpwise {

/// `activation(min(gate, limit)) * (clamp(up, -limit, limit) + up_bias)`. The defaults are those of `silu_mul`.
struct expert_activation {
  gating activation = gating::silu;  ///< Any but `gating::none`.
  float limit = INFINITY;            ///< Positive.
  float alpha = 1;                   ///< SiLU becomes `x * sigmoid(alpha * x)`. GELU needs it to be 1.
  float up_bias = 0;                 ///< Added after the clamp.
  /// The gates are a row's even columns. Otherwise they are its first half.
  bool is_interleaved = false;
};

/// What gpt-oss computes, on the columns as its checkpoints order them.
inline constexpr expert_activation gpt_oss_activation{gating::silu, 7, 1.702F, 1, true};

namespace kernels::detail {

template <class T>
struct activation_source {
  using floats = vec<float, expert_piece>;

  matrix<const T> in;
  expert_activation how;

  WARPWISE_DEVICE floats operator()(std::int64_t, std::int64_t row, row_piece<expert_piece> piece) const {
    using part = row_piece<expert_piece>;
    const T* first = in.row(row);
    const auto low = (how.is_interleaved ? part{2 * piece.index, 2 * piece.count} : piece).load(first);
    const auto high = (how.is_interleaved ? part{2 * piece.index + 1, 2 * piece.count - expert_piece} : piece)
                          .load(first + (how.is_interleaved ? 0 : in.columns / 2));
    floats gates = convert<float>(low), ups = convert<float>(high);
    if (how.is_interleaved) {
      const floats both[] = {gates, ups};
      WARPWISE_UNROLL
      for (int i = 0; i < expert_piece; ++i) {
        gates[i] = both[2 * i / expert_piece][2 * i % expert_piece];
        ups[i] = both[2 * i / expert_piece][2 * i % expert_piece + 1];
      }
    }
    WARPWISE_UNROLL
    for (int i = 0; i < expert_piece; ++i) {
      gates[i] = op::min_nan(gates[i], how.limit);
      ups[i] = op::max_nan(op::min_nan(ups[i], how.limit), -how.limit) + how.up_bias;
    }
    if (how.activation == gating::silu) return gates * sigmoid(gates * how.alpha) * ups;
    if (how.activation == gating::gelu) return gelu(gates) * ups;
    return gelu_tanh(gates) * ups;
  }
};

template <class Value, class Scales, class T>
status activate_experts(const matrix<Value>& out, const Scales& scales, const matrix<const T>& in,
                        const valid_rows& valid, const expert_activation& how, cudaStream_t stream,
                        const kernel_options& options) {
  const status checked = first_error(
      {require_that(in.columns % 2 == 0 && value_columns(out) == in.columns / 2,
                    "the input's rows are not twice as long as the output's"),
       require_that(out.rows == in.rows, "the input and the output have different row counts"),
       require_that(how.activation > gating::none && how.activation <= gating::gelu_tanh,
                    "the activation is not silu, gelu or gelu_tanh"),
       require_that(how.limit > 0, "the limit is not positive"),
       require_that(std::isfinite(how.alpha) && std::isfinite(how.up_bias), "alpha or up_bias is not finite"),
       require_that(how.alpha == 1 || how.activation == gating::silu, "only silu takes an alpha")});
  return checked.ok() ? launch_valid_rows(out, scales, activation_source<T>{in, how}, valid, stream, options)
                      : checked;
}

}  // namespace kernels::detail

/// For each valid row, `out` gets the activation of the gates of `in`, times its other columns, computed in f32 and rounded once. The other rows
/// are neither read nor written.
template <class T>
status moe_activation(const matrix<T>& out, const kernels::detail::input<T>& in, const valid_rows& valid,
                      const expert_activation& how, cudaStream_t stream, const kernel_options& options = {}) {
  return kernels::detail::activate_experts(out, kernels::detail::no_scales{}, in, valid, how, stream,
                                           options);
}

/// `moe_activation`, which quantises as `quantize_fp8` does. With tiled scales and counts, each expert has a multiple of 128 rows.
template <class Fp8, class Scales, class T>
status moe_activation_fp8(const matrix<Fp8>& out, const Scales& scales, const matrix<T>& in,
                          const valid_rows& valid, const expert_activation& how, cudaStream_t stream,
                          const kernel_options& options = {}) {
  return kernels::detail::activate_experts(out, scales, matrix<const T>(in), valid, how, stream, options);
}

/// The same for `quantize_fp4`.
template <class Fp4, class Scales, class T>
status moe_activation_fp4(const matrix<Fp4>& out, const Scales& scales, const matrix<T>& in,
                          const valid_rows& valid, const expert_activation& how, cudaStream_t stream,
                          const kernel_options& options = {}) {
  kernels::detail::require_fp4<Fp4, Scales>();
  return kernels::detail::activate_experts(out, scales, matrix<const T>(in), valid, how, stream, options);
}

}  // namespace warpwise
