// Expert routing: the softmax of a row, and its k largest values.
//
// Taking the maximum k times would go through the row k times. Instead a warp finds the k-th largest of its lanes' maxima.
// At least k values reach that bound and seldom many more, so only those few are ranked.
#pragma once

#include <climits>

#include <warpwise/kernels/exponential.cuh>
#include <warpwise/kernels/matrix_checks.cuh>

namespace warpwise {

struct topk_softmax_options : kernel_options {
  /// Makes the k weights of a row add up to 1.
  bool renormalize = false;
};

namespace detail {

inline constexpr int max_experts = 1024;
inline constexpr int max_top_k = 16;
inline constexpr int routed_rows_per_block = 4;

/// Turns a float's bits into an integer of the same rank, and back.
WARPWISE_DEVICE int flip_negatives(int bits) { return bits ^ (bits >> 31 & INT_MAX); }

/// A value that `own` reaches in at least k lanes. It may be NaN, which no value is below.
WARPWISE_DEVICE float bound_of_top(float own, int k) {
  // The lane number takes the place of the last bits, so that each round removes exactly one.
  int key = (flip_negatives(__float_as_int(own)) & -warp_size) | lane_id();
  int largest = reduce(warp{}, key, op::max);
  // Unrolled, the last round is a predicated `redux`, which ptxas 13.0 gives the wrong predicate when it has to spill one.
  WARPWISE_NO_UNROLL
  for (int i = 1; i < k; ++i) {
    key = key == largest ? INT_MIN : key;
    largest = reduce(warp{}, key, op::max);
  }
  return __int_as_float(flip_negatives(largest & -warp_size));
}

struct alignas(8) candidate {
  float logit;
  int expert;

  WARPWISE_DEVICE bool beats(candidate other) const {
    return (logit > other.logit) | ((logit == other.logit) & (expert < other.expert));
  }
};

/// A warp's list of the experts that may be among the best, in the order of their numbers.
template <int Most>
struct shortlist {
  static constexpr int at_once = 4;
  alignas(16) candidate all[Most + at_once];
  candidate best[max_top_k];

  /// Fills the first k of `best`. The list is followed by `at_once` candidates that beat none.
  WARPWISE_DEVICE void rank(int count, int k) {
    WARPWISE_NO_UNROLL
    for (int first = 0; first < count; first += warp_size) {
      const candidate own = all[min(first + lane_id(), count)];
      int better = 0, i = 0;
      // Stopping early keeps a row of ties from taking quadratic time.
      WARPWISE_NO_UNROLL
      do {
        WARPWISE_UNROLL
        for (const candidate other : load_vec<at_once>(all + i, aligned<16>))
          better += other.beats(own) ? 1 : 0;
        i += at_once;
      } while (i < count && any(warp{}, better < k));
      if (better < k) best[better] = own;
    }
  }
};

template <class T>
struct routing {
  matrix<float> weights;
  matrix<int> experts;
  matrix<const T> logits;
  bool renormalize;
};

template <class T, int PerLane>
__global__ void __launch_bounds__(routed_rows_per_block* warp_size) route_rows(const routing<T> job) {
  __shared__ shortlist<PerLane * warp_size> lists[routed_rows_per_block];
  const int own_warp = warp_id(), lane = lane_id();
  auto& list = lists[own_warp];
  const int64_t row = int64_t{blockIdx.x} * routed_rows_per_block + own_warp;
  const int columns = static_cast<int>(job.logits.columns), k = static_cast<int>(job.weights.columns);
  const auto minus_infinity = identity<float>(op::max);
  dependency_wait();
  dependency_trigger();
  if (row >= job.logits.rows) return;

  float logits[PerLane];
  const T* from = job.logits.row(row) + threadIdx.x % warp_size;
  WARPWISE_UNROLL
  for (int i = 0; i < PerLane; ++i)
    logits[i] = convert<float>(
        load_or(lane < columns - i * warp_size, from + i * warp_size, identity<T>(op::max), space::global));

  float own_maximum = minus_infinity;
  WARPWISE_UNROLL
  for (const float x : logits) own_maximum = op::max(own_maximum, x);
  const float maximum = op::max(reduce(warp{}, own_maximum, op::max), least_maximum);
  const float bound = bound_of_top(own_maximum, k);

  float sum = 0;
  int count = 0;
  const lane_mask lanes_below = (lane_mask{1} << lane) - 1;
  WARPWISE_UNROLL
  for (int i = 0; i < PerLane; ++i) {
    sum += softmax_term(logits[i], maximum);
    // NaN ranks as -inf. Columns past the end are -inf too, and lose every tie.
    const candidate each{op::max(logits[i], minus_infinity), lane + i * warp_size};
    const lane_mask chosen = ballot(warp{}, !(each.logit < bound));
    store_if(!(each.logit < bound), list.all + count + __popc(chosen & lanes_below), each, space::shared);
    count += __popc(chosen);
  }
  if (lane < list.at_once) list.all[count + lane] = {minus_infinity, INT_MAX};
  sync(warp{});
  list.rank(count, k);
  sync(warp{});

  const candidate own = load_or(lane < k, list.best + lane, {minus_infinity, 0}, space::shared);
  const float term = softmax_term(own.logit, maximum);
  // The product carries a NaN of the row into the renormalised weights.
  sum = reduce(warp{}, job.renormalize ? fmaf(sum, 0, term) : sum, op::sum);
  if (lane < k) {
    store(job.weights.row(row) + lane, term * inverse_or_zero(sum), space::global);
    store(job.experts.row(row) + lane, own.expert, space::global);
  }
}

template <class T, int PerLane = 2>
auto router_for(int64_t columns) -> void (*)(routing<T>) {
  if constexpr (PerLane * warp_size < max_experts) {
    if (columns > PerLane * warp_size) return router_for<T, 2 * PerLane>(columns);
  }
  return route_rows<T, PerLane>;
}

}  // namespace detail

/// For each row of up to 1,024 logits, the k largest values of its softmax and their columns, largest first, where k is the
/// width of the outputs, at most 16. Of equal logits the lowest column comes first. NaN ranks as -inf, and makes the row's
/// weights NaN.
template <class T>
status topk_softmax(const matrix<float>& weights, const matrix<int>& experts, const matrix<T>& logits,
                    cudaStream_t stream, const topk_softmax_options& options = {}) {
  using namespace detail;
  using element = remove_cv<T>;
  require_float_elements<T>();
  const routing<element> job{weights, experts, logits, options.renormalize};
  const status checked = first_error(
      {check_matrix(weights), check_matrix(experts), check_matrix(job.logits),
       check_same_shape(weights, experts),
       require_that(weights.rows == logits.rows, "the logits and the outputs have different row counts"),
       require_that(logits.columns <= max_experts, "there are more than 1,024 experts"),
       require_that(weights.columns >= 1 && weights.columns <= max_top_k && weights.columns <= logits.columns,
                    "k is not from 1 to 16, or is more than the number of experts")});
  if (!checked.ok() || logits.rows == 0) return checked;
  return launch_blocks(divide_up(logits.rows, routed_rows_per_block),
                       config_for(routed_rows_per_block * warp_size, stream, options),
                       router_for<element>(logits.columns), job);
}

}  // namespace warpwise
