// Joins the attention to two sets of tokens, such as a shared prefix and a request's own, into the attention to both.
#pragma once

#include <cfloat>

#include <warpwise/kernels/detail/launching.cuh>
#include <warpwise/math.cuh>

namespace warpwise {

/// A result of attention, with the natural log of its sum of exp(score).
template <class T>
struct attended {
  head_matrix<T> values;  ///< For each token and head.
  /// A row for each token and a column for each head. It is -inf where there was nothing to attend to.
  matrix<std::conditional_t<std::is_const_v<T>, const float, float>> log_sum_exp;

  /// It converts to one of const elements.
  template <class Other = T, std::enable_if_t<!std::is_const_v<Other>, int> = 0>
  constexpr operator attended<const Other>() const {
    return {values, log_sum_exp};
  }
};

namespace kernels::detail {

inline constexpr int merged_heads_in_block = 4;

/// A warp merges one head.
template <int Width, class T>
__global__ void merge_two(const attended<T> out, const attended<const T> first,
                          const attended<const T> second, const divisor heads) {
  const unsigned row = blockIdx.x * merged_heads_in_block + threadIdx.x / warp_size;
  dependency_wait();
  dependency_trigger();
  if (row >= out.values.rows) return;
  const unsigned token = heads.divide(row), head = row - token * heads.value();
  const float of_first = load(first.log_sum_exp.row(token) + head, space::global),
              of_second = load(second.log_sum_exp.row(token) + head, space::global);
  const float larger = fmaxf(fmaxf(of_first, of_second), -FLT_MAX);
  const float first_weight = __expf(of_first - larger), second_weight = __expf(of_second - larger);
  const float total = first_weight + second_weight, inverse = total == 0 ? 0 : approximate_reciprocal(total);
  for (int i = lane_id() * Width; i < out.values.columns; i += warp_size * Width) {
    // A side with no tokens may have left anything as its values.
    const auto part = [&](const attended<const T>& side, float log) {
      return convert<float>(
          load_vec_or<Width>(log != -INFINITY, side.values.row(row) + i, T{}, space::global));
    };
    store(out.values.row(row) + i,
          convert<T>(fma(part(first, of_first), first_weight * inverse,
                         part(second, of_second) * (second_weight * inverse))),
          space::global);
  }
  // The output's log may be an input's, which every lane has to have read.
  sync(warp{});
  store_if(lane_id() == 0 && !out.log_sum_exp.empty(), out.log_sum_exp.row(token) + head,
           larger + logf(total), space::global);
}

template <class T>
status check_merged_side(const attended<T>& out, const attended<const T>& side) {
  const head_matrix<T>& to = out.values;
  const head_matrix<const T>& from = side.values;
  const matrix<const float>& logs = side.log_sum_exp;
  const bool is_same_values =
      to.data == from.data && to.token_stride == from.token_stride && to.stride == from.stride;
  const bool is_same_logs = out.log_sum_exp.data == logs.data && out.log_sum_exp.stride == logs.stride;
  return first_error(
      {validate(from), validate(logs),
       require_that(from.tokens == to.tokens && from.heads == to.heads && from.columns == to.columns,
                    "the results differ in shape"),
       require_that(logs.rows == to.tokens && logs.columns == to.heads,
                    "a log-sum-exp does not have a row for each token and a column for each head"),
       require_that((is_same_values || !overlaps(to, from)) && !overlaps(to, logs) &&
                        (is_same_logs || !overlaps(out.log_sum_exp, logs)) &&
                        !overlaps(out.log_sum_exp, from),
                    "an output overlaps an input, and is not the same matrix")});
}

}  // namespace kernels::detail

/// The attention to the tokens of both results, computed in f32. `out` may be either of them, and its log-sum-exp may be empty.
template <class T>
status merge_attention(const attended<T>& out, const kernels::detail::non_deduced<attended<const T>>& first,
                       const kernels::detail::non_deduced<attended<const T>>& second, cudaStream_t stream,
                       const kernel_options& options = {}) {
  using namespace kernels::detail;
  require_float_elements<T>();
  const matrix<float>& logs = out.log_sum_exp;
  const bool has_logs = logs.data != nullptr || logs.rows != 0 || logs.columns != 0;
  const status checked = first_error(
      {validate(out.values), validate(logs), check_row_length(out.values.first_token()),
       require_that(!has_logs || (logs.rows == out.values.tokens && logs.columns == out.values.heads),
                    "a log-sum-exp does not have a row for each token and a column for each head"),
       require_that(!overlaps(out.values, logs), "the output overlaps its log-sum-exp"),
       check_merged_side(out, first), check_merged_side(out, second)});
  if (!checked.ok() || out.values.rows == 0) return checked;
  constexpr int width = 4, piece_bytes = width * sizeof(T);
  const bool is_aligned = out.values.is_in_pieces(piece_bytes) && first.values.is_in_pieces(piece_bytes) &&
                          second.values.is_in_pieces(piece_bytes);
  return launch_blocks(divide_up(out.values.rows, merged_heads_in_block),
                       config_for(merged_heads_in_block * warp_size, stream, options),
                       is_aligned ? merge_two<width, T> : merge_two<1, T>, out, first, second,
                       divisor(static_cast<std::uint32_t>(out.values.heads)));
}

}  // namespace warpwise
