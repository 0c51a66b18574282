// What the expert routers share: a warp takes a row, and its first k lanes end with an expert each.
#pragma once

#include <warpwise/kernels/detail/logit_row.cuh>
#include <warpwise/kernels/matrix_checks.cuh>
#include <warpwise/select.cuh>

namespace warpwise::detail {

inline constexpr int max_experts = 1024;
inline constexpr int max_top_k = 16;
inline constexpr int routed_rows_per_block = 4;
inline constexpr int routing_threads = routed_rows_per_block * warp_size;

template <class T>
struct routing {
  matrix<float> weights;
  matrix<int> experts;
  matrix<const T> logits;

  WARPWISE_DEVICE int k() const { return static_cast<int>(weights.columns); }

  WARPWISE_DEVICE void write(int64_t row, float weight, int expert) const {
    if (lane_id() < k()) {
      store(weights.row(row) + lane_id(), weight, space::global);
      store(experts.row(row) + lane_id(), expert, space::global);
    }
  }

  status check() const {
    return first_error(
        {check_matrix(weights), check_matrix(experts), check_matrix(logits),
         check_same_shape(weights, experts),
         require_that(weights.rows == logits.rows, "the logits and the outputs have different row counts"),
         require_that(logits.columns <= max_experts, "there are more than 1,024 experts"),
         require_that(
             weights.columns >= 1 && weights.columns <= max_top_k && weights.columns <= logits.columns,
             "k is not from 1 to 16, or is more than the number of experts")});
  }
};

using routing_scratch = top_k_scratch<warp, max_top_k>[routed_rows_per_block];

template <class Job, class Kernel>
status launch_router(Kernel kernel, const Job& job, cudaStream_t stream, const kernel_options& options) {
  return launch_blocks(divide_up(job.logits.rows, routed_rows_per_block),
                       config_for(routing_threads, stream, options), kernel, job);
}

}  // namespace warpwise::detail
