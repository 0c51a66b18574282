// Expert routing as DeepSeek-V3 does it: sigmoid scores, the best groups, and the best experts in those.
#pragma once

#include <cmath>

#include <warpwise/kernels/detail/routing.cuh>
#include <warpwise/math.cuh>

namespace warpwise {

/// The experts are `count` equal runs of columns, and only those of the best `kept` runs can be chosen.
struct expert_groups {
  int count = 1;  ///< Groups of equal size, at most 32.
  int kept = 1;   ///< The best of them, from which the experts are taken.
};

/// For `route_grouped`.
struct route_grouped_options : kernel_options {
  /// Divides the k weights of a row by their sum, plus 1e-20.
  bool renormalize = false;
  /// Multiplies the weights, last.
  float scale = 1;
  /// One for each row in device memory, or null. A row for which it is true gets experts of -1 and weights of 0, whatever its logits are.
  const bool* is_padding = nullptr;
};

namespace kernels::detail {

template <class T, class Bias>
struct grouped_routing : routing<T> {
  const Bias* bias;
  expert_groups groups;
  int group_size;
  /// A group has `1 << lane_shift` adjacent lanes, and each of those a run of its experts.
  int lane_shift;
  /// Every lane's run is whole, or empty, and aligned as a vector.
  bool is_in_vectors;
  bool renormalize;
  float scale;
};

/// The first `count` of N elements as floats, and zeros after them.
template <int N, class T>
WARPWISE_DEVICE vec<float, N> load_run(const T* from, int count, bool is_in_vectors) {
  constexpr int width = min(N, 16 / static_cast<int>(sizeof(T)));
  const T zero = identity<T>(op::sum);
  vec<float, N> values;
  if (is_in_vectors) {
    WARPWISE_UNROLL
    for (int i = 0; i < N; i += width) {
      const auto piece = convert<float>(load_vec_or<width>(i < count, from + i, zero, space::global));
      WARPWISE_UNROLL
      for (int j = 0; j < width; ++j) values[i + j] = piece[j];
    }
  } else {
    WARPWISE_UNROLL
    for (int i = 0; i < N; ++i) values[i] = convert<float>(load_or(i < count, from + i, zero, space::global));
  }
  return values;
}

/// Whether the caller's group is among the best. Each is scored by the sum of its best two, or with no bias by its best.
template <class Job, int N>
WARPWISE_DEVICE bool is_in_kept_group(const Job& job, const vec<float, N>& scores, int count) {
  vec<float, 2> best{minus_infinity(), minus_infinity()};
  WARPWISE_UNROLL
  for (int i = 0; i < N; ++i) {
    const float x = i < count ? scores[i] : minus_infinity();
    best = {op::max(best[0], x), op::max(best[1], op::min(best[0], x))};
  }
  WARPWISE_NO_UNROLL
  for (int distance = 1; distance < 1 << job.lane_shift; distance *= 2) {
    const vec<float, 2> other = shuffle_xor(warp{}, best, distance);
    best = {op::max(best[0], other[0]), op::max(op::max(best[1], other[1]), op::min(best[0], other[0]))};
  }
  const int group = lane_id() >> job.lane_shift;
  const float own = as_number(job.bias != nullptr && job.group_size > 1 ? best[0] + best[1] : best[0]);
  // Lanes past the last group score -inf, and lose every tie.
  constexpr int at_once = 8;
  int better = 0;
  WARPWISE_NO_UNROLL
  for (int first = 0; first < job.groups.count; first += at_once) {
    WARPWISE_UNROLL
    for (int i = 0; i < at_once; ++i) {
      const int lane = (first + i) << job.lane_shift;
      const float other = shuffle(warp{}, own, lane % warp_size);
      better += (lane < warp_size) & ((other > own) | ((other == own) & (first + i < group))) ? 1 : 0;
    }
  }
  return better < job.groups.kept;
}

// Unless told how few blocks will do, ptxas spills the longest runs to stay within 80 registers. 0 says nothing.
template <class T, class Bias, int PerLane>
__global__ void __launch_bounds__(most_routed_rows<PerLane>* warp_size, PerLane > 16 ? 4 : 0)
    route_grouped_rows(const grouped_routing<T, Bias> job) {
  __shared__ routing_scratch<PerLane> storage;
  const int own_warp = warp_id();
  const std::int64_t row = routed_row<PerLane>(own_warp);
  const int group = lane_id() >> job.lane_shift, in_group = (lane_id() - (group << job.lane_shift)) * PerLane;
  const int first = group * job.group_size + in_group;
  int count = group < job.groups.count ? job.group_size - in_group : 0;
  dependency_wait();
  dependency_trigger();
  if (row >= job.logits.rows) return;

  const bool is_padding = job.is_padding(row);
  const T* logits = job.logits.row(row);
  auto scores = load_run<PerLane>(logits + first, count, job.is_in_vectors);
  const auto bias = load_run<PerLane>(job.bias + first, job.bias != nullptr ? count : 0, job.is_in_vectors);
  if (is_padding) return job.write(row, 0, -1);
  WARPWISE_UNROLL
  for (int i = 0; i < PerLane; ++i) scores[i] = op::max(sigmoid(scores[i]) + bias[i], minus_infinity());
  if (job.groups.kept < job.groups.count && !is_in_kept_group(job, scores, count)) count = 0;

  vec<int, PerLane> experts;
  WARPWISE_UNROLL
  for (int i = 0; i < PerLane; ++i) {
    // NaN ranks after every score.
    scores[i] = i < count ? scores[i] : NAN;
    experts[i] = first + i;
  }
  const int expert = top_k<max_top_k>(warp{}, scores, experts, job.k(), storage[own_warp])[0].index;
  const bool is_chosen = lane_id() < job.k();
  float weight =
      sigmoid(convert<float>(load_or(is_chosen, logits + expert, identity<T>(op::max), space::global)));
  if (job.renormalize)
    weight = __fdividef(weight, reduce(lanes<max_top_k>{whole_warp}, weight, op::sum) + 1e-20F);
  job.write(row, weight * job.scale, expert);
}

template <class T, class Bias, int PerLane = 2>
status launch_grouped(grouped_routing<T, Bias> job, cudaStream_t stream, const kernel_options& options) {
  if constexpr (PerLane * warp_size < max_experts) {
    if (job.group_size > PerLane << job.lane_shift)
      return launch_grouped<T, Bias, 2 * PerLane>(job, stream, options);
  }
  const auto vector_bytes = [](int element_bytes) { return min(PerLane * element_bytes, 16); };
  job.is_in_vectors = job.group_size % PerLane == 0 && job.logits.is_in_pieces(vector_bytes(sizeof(T))) &&
                      reinterpret_cast<std::uintptr_t>(job.bias) % vector_bytes(sizeof(Bias)) == 0;
  return launch_router<PerLane>(route_grouped_rows<T, Bias, PerLane>, job, stream, options);
}

/// Whatever is no pointer to a 16-bit float, such as `nullptr`, stands for floats.
template <class Given>
using bias_type = std::conditional_t<
    std::is_convertible_v<Given, const float*>, float,
    std::conditional_t<std::is_convertible_v<Given, const __half*>, __half, __nv_bfloat16>>;

}  // namespace kernels::detail

/// For each row of up to 1,024 logits, k experts and their weights, where k is the width of the outputs, at most 16. An expert's
/// score is the sigmoid of its logit plus its `bias`, which is in device memory or null; a group's is the sum of its best two, or
/// with no bias its best alone. The experts of the best groups come best first. A weight is the sigmoid without the bias. Of equal scores the lowest group or column
/// comes first, and NaN ranks as -inf. The bias points to float, __half or __nv_bfloat16, and the experts are int32 or int64.
template <class T, class Index = int, class Bias = const float*>
status route_grouped(const matrix<float>& weights, const matrix<Index>& experts, const matrix<T>& logits,
                     const Bias& bias, expert_groups groups, cudaStream_t stream,
                     const route_grouped_options& options = {}) {
  using namespace kernels::detail;
  using element = std::remove_cv_t<T>;
  require_float_elements<T>();
  const bias_type<Bias>* const biases = bias;
  const status checked = first_error(
      {check_routing(weights, experts, matrix<const T>(logits), options.is_padding), check_aligned(biases),
       require_that(!overlaps(matrix{biases, 1, logits.columns}, weights, experts),
                    "an output overlaps the bias"),
       require_that(groups.count >= 1 && groups.count <= warp_size && logits.columns % groups.count == 0,
                    "the number of groups is not from 1 to 32, or does not divide the number of experts"),
       require_that(groups.kept >= 1 && groups.kept <= groups.count,
                    "the kept groups are not from 1 to all")});
  if (!checked.ok()) return checked;

  const int group_size = static_cast<int>(logits.columns) / groups.count;
  int lane_shift = 0;
  while (groups.count << (lane_shift + 1) <= warp_size) ++lane_shift;
  const status fits = first_error(
      {require_that(weights.columns <= groups.kept * group_size, "k is more than the kept groups hold"),
       require_that((warp_size >> lane_shift) * group_size <= max_experts,
                    "with the groups rounded up to a power of two, there are more than 1,024 experts")});
  if (!fits.ok() || logits.rows == 0) return fits;
  const routing<element> matrices{weights, index_matrix::of(experts), logits, options.is_padding};
  return launch_grouped<element, bias_type<Bias>>(
      {matrices, biases, groups, group_size, lane_shift, false, options.renormalize, options.scale}, stream,
      options);
}

}  // namespace warpwise
