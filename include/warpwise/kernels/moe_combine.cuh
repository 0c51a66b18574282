// The weighted sum of the experts' rows, back into one row for each token.
#pragma once

#include <cmath>

#include <warpwise/kernels/detail/launching.cuh>

namespace warpwise {

/// What a shared expert adds to each token.
template <class T>
struct shared_expert {
  matrix<const T> values;          ///< A row for each token. With no data there is no shared expert.
  const float* weights = nullptr;  ///< One for each token in device memory. Null stands for ones.
};

/// For `moe_combine`.
struct moe_combine_options : kernel_options {
  /// Multiplies the sum of the routed experts, before the shared expert is added.
  float scale = 1;
  /// The promise of `constant`, for the places and the weights. The experts' rows are then prefetched while the previous kernel ends.
  bool has_constant_routing = false;
};

namespace kernels::detail {

inline constexpr int combine_threads = 128;

template <class T>
struct combine_plan {
  matrix<T> out;
  matrix<const T> in;
  matrix<const int> places;
  matrix<const float> weights;
  shared_expert<T> shared;
  float scale;
  bool has_constant_routing;
  divisor blocks_in_row;
};

/// Eight of a token's choices. A row that adds nothing has the weight 0.
struct routed_rows {
  static constexpr int count = 8;
  vec<int, count> rows;
  vec<float, count> weights;

  template <class T>
  WARPWISE_DEVICE routed_rows(const combine_plan<T>& plan, std::int64_t token, int first) {
    const auto k = static_cast<int>(plan.weights.columns);
    WARPWISE_UNROLL
    for (int i = 0; i < count; ++i) {
      const int choice = first + i;
      rows[i] = load_or(plan.places.data != nullptr && choice < k, plan.places.row(token) + choice,
                        choice < k ? static_cast<int>(token * k + choice) : -1, space::global);
      weights[i] = load_or(choice < k, plan.weights.row(token) + choice, 0.0F, space::global);
    }
    WARPWISE_UNROLL
    for (int i = 0; i < count; ++i)
      weights[i] = static_cast<unsigned>(rows[i]) < static_cast<unsigned>(plan.in.rows) ? weights[i] : 0;
  }
};

/// A thread sums Width columns of one token.
template <class T, int Width>
__global__ void __launch_bounds__(combine_threads)
    combine_rows(const __grid_constant__ combine_plan<T> plan) {
  dependency_trigger();
  const std::int64_t token = plan.blocks_in_row.divide(blockIdx.x),
                     column =
                         ((blockIdx.x - token * plan.blocks_in_row.value()) * combine_threads + threadIdx.x) *
                         Width;
  const auto k = static_cast<int>(plan.weights.columns);
  const bool has_shared = plan.shared.values.data != nullptr;
  if (column >= plan.out.columns) return dependency_wait();
  if (!plan.has_constant_routing) dependency_wait();
  routed_rows routed(plan, token, 0);
  const T* const shared_piece = plan.shared.values.row(token) + column;
  T* const to = plan.out.row(token) + column;
  vec<const T*, routed_rows::count> from;
  const auto locate = [&] {
    WARPWISE_UNROLL
    for (int i = 0; i < routed.count; ++i) from[i] = plan.in.row(routed.rows[i]) + column;
  };
  locate();
  // Only the first blocks start early.
  constexpr int line_threads = 128 / (Width * sizeof(T)), early_blocks = 512;
  if (plan.has_constant_routing && threadIdx.x % line_threads == 0 && blockIdx.x < early_blocks) {
    if (has_shared) prefetch(shared_piece);
    WARPWISE_UNROLL
    for (int i = 0; i < routed.count; ++i)
      if (routed.weights[i] != 0) prefetch(from[i]);
  }
  dependency_wait(shared_piece, to);

  const auto shared = load_vec_or<Width>(has_shared, shared_piece, T{}, space::global);
  const float shared_weight =
      load_or(plan.shared.weights != nullptr, plan.shared.weights + token, 1.0F, space::global);
  auto sums = repeat<Width>(0.0F);
  for (int first = routed.count;; first += routed.count) {
    vec<vec<T, Width>, routed_rows::count> pieces;
    WARPWISE_UNROLL
    for (int i = 0; i < routed.count; ++i)
      pieces[i] = load_vec_or<Width>(routed.weights[i] != 0, from[i], T{}, space::global, l1::no_allocate);
    WARPWISE_UNROLL
    for (int i = 0; i < routed.count; ++i) {
      const auto values = convert<float>(pieces[i]);
      WARPWISE_UNROLL
      for (int j = 0; j < Width; ++j) sums[j] = fmaf(routed.weights[i], values[j], sums[j]);
    }
    if (first >= k) break;
    routed = {plan, token, first};
    locate();
  }
  const auto added = convert<float>(shared);
  WARPWISE_UNROLL
  for (int j = 0; j < Width; ++j) sums[j] = fmaf(shared_weight, added[j], __fmul_rn(sums[j], plan.scale));
  store(to, convert<T>(sums), space::global);
}

template <class T>
status check_combine(const combine_plan<T>& plan) {
  const matrix<T>& out = plan.out;
  const matrix<const T>& shared = plan.shared.values;
  const matrix<const float> shared_weights{plan.shared.weights, plan.shared.weights != nullptr ? 1 : 0,
                                           out.rows};
  const bool has_places = plan.places.data != nullptr, has_shared = shared.data != nullptr;
  const bool is_in_place = shared.data == out.data && (shared.stride == out.stride || out.rows == 1);
  const std::int64_t k = plan.weights.columns;
  return first_error(
      {validate(out), validate(plan.in), validate(plan.places), validate(plan.weights), validate(shared),
       validate(shared_weights), check_row_length(out), check_row_length(plan.weights),
       require_that(plan.in.rows <= std::numeric_limits<int>::max(), "the experts have 2^31 rows or more"),
       require_that(plan.in.columns == out.columns,
                    "the tokens' rows and the experts' rows differ in length"),
       require_that(plan.weights.rows == out.rows, "the weights do not have a row for each token"),
       has_places
           ? require_that(plan.places.rows == out.rows && plan.places.columns == k,
                          "the places and the weights differ in shape")
           : require_that(plan.weights.empty() || (plan.in.rows % k == 0 && plan.in.rows / k == out.rows),
                          "with no places, the experts' rows must be one for each weight"),
       require_that(!has_shared || (shared.rows == out.rows && shared.columns == out.columns),
                    "the shared expert's rows and the output differ in shape"),
       require_that(has_shared || shared_weights.empty() || out.empty(),
                    "there are weights for a shared expert, but no rows"),
       require_that(std::isfinite(plan.scale), "the scale is not finite"),
       require_that(!overlaps(out, plan.in, plan.places, plan.weights, shared_weights) &&
                        (is_in_place || !overlaps(out, shared)),
                    "the output overlaps another argument, and is not the shared expert's rows in place")});
}

template <int Width, class T>
status launch_combine(combine_plan<T> plan, cudaStream_t stream, const kernel_options& options) {
  const std::int64_t blocks = divide_up(plan.out.columns, Width * combine_threads);
  plan.blocks_in_row = divisor(static_cast<std::uint32_t>(blocks));
  return launch_blocks(plan.out.rows * blocks, config_for(combine_threads, stream, options),
                       combine_rows<T, Width>, plan);
}

}  // namespace kernels::detail

/// `out[t] = scale * (sum over j of weights[t][j] * in[places[t][j]]) + shared[t]`. The terms are added in f32 in the order of j, so a token has
/// the same bits in every launch and in any batch. A place outside `in`, such as -1, adds nothing, whatever its weight, and a row whose weight is 0 is not read. If `places` is `{}`,
/// choice j of token t is row `t * k + j`. `out` may be the shared expert's rows.
template <class T>
status moe_combine(const matrix<T>& out, const kernels::detail::input<T>& in, const matrix<const int>& places,
                   const matrix<const float>& weights,
                   const kernels::detail::non_deduced<shared_expert<T>>& shared, cudaStream_t stream,
                   const moe_combine_options& options = {}) {
  using namespace kernels::detail;
  require_float_elements<T>();
  const combine_plan<T> plan{out, in, places, weights, shared, options.scale, options.has_constant_routing,
                             {}};
  const status checked = check_combine(plan);
  if (!checked.ok() || out.empty()) return checked;
  const bool is_aligned = out.is_in_pieces(16) && in.is_in_pieces(16) && shared.values.is_in_pieces(16);
  // With few tokens the time is that of one thread's sums, so more threads share them.
  constexpr std::int64_t few_elements = 65536;
  if (is_aligned && out.rows * out.columns <= few_elements)
    return launch_combine<4 / sizeof(T)>(plan, stream, options);
  return is_aligned ? launch_combine<16 / sizeof(T)>(plan, stream, options)
                    : launch_combine<1>(plan, stream, options);
}

}  // namespace warpwise
