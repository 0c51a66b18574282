// What the expert routers share: a warp takes a row, and its first k lanes end with an expert each.
#pragma once

#include <warpwise/kernels/detail/launching.cuh>
#include <warpwise/kernels/detail/logit_row.cuh>
#include <warpwise/kernels/experts.cuh>
#include <warpwise/kernels/integers.cuh>
#include <warpwise/select.cuh>

namespace warpwise::kernels::detail {

inline constexpr int max_top_k = 16;

inline constexpr int usual_routed_rows = 4;

/// In a block. With few experts and many rows, the usual blocks would end faster than the GPU can start them.
template <int PerLane>
inline constexpr int most_routed_rows = PerLane <= 2 ? 2 * usual_routed_rows : usual_routed_rows;

template <int PerLane>
WARPWISE_DEVICE std::int64_t routed_row(int own_warp) {
  const unsigned rows =
      most_routed_rows<PerLane> == usual_routed_rows ? usual_routed_rows : blockDim.x / warp_size;
  return std::int64_t{blockIdx.x} * rows + own_warp;
}

template <class T>
struct routing {
  matrix<float> weights;
  index_matrix experts;
  matrix<const T> logits;
  const bool* padding;

  WARPWISE_DEVICE bool is_padding(std::int64_t row) const {
    return load_or(padding != nullptr, reinterpret_cast<const std::uint8_t*>(padding) + row, 0,
                   space::global) != 0;
  }

  WARPWISE_DEVICE int k() const { return static_cast<int>(weights.columns); }

  WARPWISE_DEVICE void write(std::int64_t row, float weight, int expert) const {
    if (lane_id() < k()) {
      store(weights.row(row) + lane_id(), weight, space::global);
      experts.put(row, lane_id(), expert);
    }
  }
};

template <class Index, class T>
status check_routing(const matrix<float>& weights, const matrix<Index>& experts,
                     const matrix<const T>& logits, const bool* is_padding) {
  return first_error(
      {validate(weights), validate(experts), validate(logits), check_same_shape(weights, experts),
       require_that(weights.rows == logits.rows, "the logits and the outputs have different row counts"),
       require_that(logits.columns <= max_experts, "there are more than 1,024 experts"),
       require_that(weights.columns >= 1 && weights.columns <= max_top_k && weights.columns <= logits.columns,
                    "k is not from 1 to 16, or is more than the number of experts"),
       require_that(!overlaps(weights, experts), "the weights overlap the experts"),
       require_that(!overlaps(logits, weights, experts), "an output overlaps the logits"),
       require_that(!overlaps(matrix{is_padding, 1, logits.rows}, weights, experts),
                    "an output overlaps the mask of padding")});
}

template <int PerLane>
using routing_scratch = top_k_scratch<warp, max_top_k>[most_routed_rows<PerLane>];

template <int PerLane, class Job, class Kernel>
status launch_router(Kernel kernel, const Job& job, cudaStream_t stream, const kernel_options& options) {
  constexpr int many_rows = 512;
  const int rows = job.logits.rows > many_rows ? most_routed_rows<PerLane> : usual_routed_rows;
  return launch_blocks(divide_up(job.logits.rows, rows), config_for(rows * warp_size, stream, options),
                       kernel, job);
}

}  // namespace warpwise::kernels::detail
