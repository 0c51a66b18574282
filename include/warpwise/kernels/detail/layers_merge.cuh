// The merge of attention's parts in `decode_layers`. If a request's parts are runs, a lane merges them all for its columns. If they are
// sections, eight lanes each join those of one run first. Both ways then add the runs in the same tree.
#pragma once

#include <warpwise/kernels/detail/attention_parts.cuh>
#include <warpwise/kernels/detail/layers_requests.cuh>

namespace warpwise::kernels::detail {

static_assert(most_sections == run_sections * run_sections && run_sections == 8);

using merged_part = attended_part<merged_columns>;

/// Eight parts, with no padding between them.
struct eight_parts {
  vec<vec<float, merged_columns>, run_sections> values;
  vec<float, run_sections> log2_weights;

  WARPWISE_DEVICE merged_part operator[](int i) const { return {values[i], log2_weights[i]}; }
};
static_assert(sizeof(eight_parts) == run_sections * (merged_columns + 1) * sizeof(float));

struct weighted_run {
  vec<float, merged_columns> sums;
  float weight;

  WARPWISE_DEVICE static weighted_run of(const merged_part& run, float maximum) {
    const float weight = approximate_exp2(run.log2_weight - maximum);
    // The compiler must not fuse this product with a sum in one way and not in the other.
    return {map([&](float value) { return __fmul_rn(value, weight); }, run.values), weight};
  }

  WARPWISE_DEVICE weighted_run operator+(const weighted_run& other) const {
    return {sums + other.sums, weight + other.weight};
  }
};

WARPWISE_DEVICE weighted_run add_runs(const eight_parts& runs) {
  float maximum = least_score;
  WARPWISE_UNROLL
  for (const float each : runs.log2_weights) maximum = fmaxf(maximum, each);
  const auto two = [&](int i) {
    return weighted_run::of(runs[i], maximum) + weighted_run::of(runs[i + 1], maximum);
  };
  return (two(0) + two(2)) + (two(4) + two(6));
}

/// Lane 4r + i has the sections of run r.
WARPWISE_DEVICE weighted_run add_sections(const eight_parts& sections) {
  joined_parts<merged_columns> joined;
  WARPWISE_UNROLL
  for (int i = 0; i < run_sections; ++i) joined.add(sections[i]);
  const merged_part run = joined.result();
  float maximum = fmaxf(least_score, run.log2_weight);
  WARPWISE_UNROLL
  for (int apart = 4; apart < warp_size; apart *= 2)
    maximum = fmaxf(maximum, shuffle_xor(warp{}, maximum, apart));
  weighted_run all = weighted_run::of(run, maximum);
  WARPWISE_UNROLL
  for (int apart = 4; apart < warp_size; apart *= 2) all = all + shuffle_xor(warp{}, all, apart);
  return all;
}

/// One phase. All the multiplying threads call.
template <class T>
WARPWISE_DEVICE void run_merge(const layers_attention<T>& plan, const layer_place& layer) {
  const request_share(&requests)[max_linear_rows] = request_table::of(plan).requests;
  const int end_task = requests[lane_id()].end_task, all_tasks = requests[max_linear_rows - 1].end_task;
  WARPWISE_NO_UNROLL
  for (int task = static_cast<int>(threadIdx.x / warp_size * gridDim.x + blockIdx.x); task < all_tasks;
       task += linear_warps * gridDim.x) {
    const int request = first_lane(ballot(warp{}, task < end_task));
    const request_share& share = requests[request];
    const bool has_runs = share.run_shift != 0;
    const int of_request = task - share.first_task, first = has_runs ? 0 : lane_id() / 4 * run_sections;
    const int column =
        merged_columns * (has_runs ? of_request * warp_size + lane_id() : of_request * 4 + lane_id() % 4);
    const bool exists = column < plan.out.columns;
    const int count = exists ? share.parts - first : 0;
    const float* const head = layer.own(plan.parts) +
                              std::int64_t{share.first_part + first} * plan.part_floats +
                              plan.place_of_head(column >> plan.head_shift);
    const float *const values = head + (column & (plan.head_size() - 1)), *const logs =
                                                                              head + plan.head_size();
    const auto look = [&] {
      eight_parts seen;
      WARPWISE_UNROLL
      for (int i = 0; i < run_sections; ++i) {
        seen.values[i] = peek_or(i < count, values + i * plan.part_floats, vec<float, merged_columns>{},
                                 relaxed<scope::device>);
        seen.log2_weights[i] =
            peek_or(i < count, logs + i * plan.part_floats, -INFINITY, relaxed<scope::device>);
      }
      return seen;
    };
    const eight_parts parts = wait_until_published(look).value;
    sync(warp{});
    const auto [sums, weight] = has_runs ? add_runs(parts) : add_sections(parts);
    publish_if(exists && first == 0, layer.own(plan.out.row(request)) + column,
               convert<T>(sums * (weight == 0 ? 0 : approximate_reciprocal(weight))), relaxed<scope::device>);
  }
}

}  // namespace warpwise::kernels::detail
