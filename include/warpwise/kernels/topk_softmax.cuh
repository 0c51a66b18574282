// Expert routing: the softmax of a row, and its k largest values.
#pragma once

#include <cmath>

#include <warpwise/kernels/detail/exponential.cuh>
#include <warpwise/kernels/detail/routing.cuh>

namespace warpwise {

/// For `topk_softmax`.
struct topk_softmax_options : kernel_options {
  /// Makes the k weights of a row add up to 1.
  bool renormalize = false;
  /// One for each row in device memory, or null. A row for which it is true gets experts of -1 and weights of 0, whatever its logits are.
  const bool* is_padding = nullptr;
};

namespace kernels::detail {

template <class T>
struct softmax_routing : routing<T> {
  bool renormalize;
};

/// The warp's total of at most Terms terms. It is 0, NaN or at least 1, so fixed point keeps about the precision of a
/// float, and one integer instruction does the work of five shuffles.
template <int Terms>
WARPWISE_DEVICE float total_of_terms(float own) {
  constexpr float unit = static_cast<float>(Terms) / 0x1p31F;
  const unsigned total = reduce(warp{}, __float2uint_rn(own * (1 / unit)), op::sum);
  return any(warp{}, own != own) ? NAN : static_cast<float>(total) * unit;
}

template <class T, int PerLane>
__global__ void __launch_bounds__(most_routed_rows<PerLane>* warp_size, PerLane > 16 ? 4 : 0)
    route_rows(const softmax_routing<T> job) {
  __shared__ routing_scratch<PerLane> storage;
  const int own_warp = warp_id(), lane = lane_id();
  const std::int64_t row = routed_row<PerLane>(own_warp);
  const int columns = static_cast<int>(job.logits.columns);
  dependency_wait();
  dependency_trigger();
  if (row >= job.logits.rows) return;

  const bool is_padding = job.is_padding(row);
  vec<float, PerLane> logits;
  const T* from = job.logits.row(row) + threadIdx.x % warp_size;
  WARPWISE_UNROLL
  for (int i = 0; i < PerLane; ++i)
    logits[i] = convert<float>(
        load_or(lane < columns - i * warp_size, from + i * warp_size, identity<T>(op::max), space::global));
  // Only now, so that the logits' loads do not wait for the mask's.
  if (is_padding) return job.write(row, 0, -1);

  vec<float, PerLane> numbers;
  vec<int, PerLane> experts;
  float own_maximum = 0;
  WARPWISE_UNROLL
  for (int i = 0; i < PerLane; ++i) {
    // Columns past the end are -inf, and lose every tie.
    numbers[i] = as_number(logits[i]);
    experts[i] = lane + i * warp_size;
    own_maximum = i == 0 ? numbers[0] : op::max(own_maximum, numbers[i]);
  }
  const float maximum = op::max(reduce(warp{}, own_maximum, op::max), least_maximum);
  float sum = 0;
  WARPWISE_UNROLL
  for (const float x : logits) sum += softmax_term(x, maximum);
  // Before the selection, which hides its latency.
  sum = total_of_terms<PerLane * warp_size>(sum);
  const indexed<float> own = top_k<max_top_k>(warp{}, numbers, experts, job.k(), storage[own_warp])[0];
  const float term = softmax_term(own.value, maximum);
  // The product carries a NaN of the row into the renormalised weights.
  if (job.renormalize) sum = total_of_terms<max_top_k>(fmaf(sum, 0, lane < job.k() ? term : 0));
  job.write(row, term * inverse_or_zero(sum), own.index);
}

template <class T, int PerLane = 1>
status launch_routing(const softmax_routing<T>& job, cudaStream_t stream, const kernel_options& options) {
  if constexpr (PerLane * warp_size < max_experts) {
    // Twelve suit the 384 experts that some models have.
    constexpr int more = PerLane == 8 || PerLane == 12 ? PerLane + 4 : 2 * PerLane;
    if (job.logits.columns > PerLane * warp_size) return launch_routing<T, more>(job, stream, options);
  }
  return launch_router<PerLane>(route_rows<T, PerLane>, job, stream, options);
}

}  // namespace kernels::detail

/// For each row of up to 1,024 logits, the k largest values of its softmax and their columns, largest first, where k is the
/// width of the outputs, at most 16. Of equal logits the lowest column comes first. NaN ranks as -inf, and makes the row's
/// weights NaN. The experts are int32 or int64.
template <class T, class Index = int>
status topk_softmax(const matrix<float>& weights, const matrix<Index>& experts, const matrix<T>& logits,
                    cudaStream_t stream, const topk_softmax_options& options = {}) {
  using namespace kernels::detail;
  using element = std::remove_cv_t<T>;
  require_float_elements<T>();
  const status checked = check_routing(weights, experts, matrix<const T>(logits), options.is_padding);
  if (!checked.ok() || logits.rows == 0) return checked;
  return launch_routing(
      softmax_routing<element>{{weights, index_matrix::of(experts), logits, options.is_padding},
                               options.renormalize},
      stream, options);
}

}  // namespace warpwise
