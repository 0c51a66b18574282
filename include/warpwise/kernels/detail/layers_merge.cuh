// The merge of attention's parts in `decode_layers`. A lane takes eight of a request's parts, for four columns. It joins sections into runs and
// runs into quarters, as far as attention has not. The quarters are then added in a tree, which may go across lanes.
#pragma once

#include <warpwise/kernels/detail/layers_parts.cuh>
#include <warpwise/kernels/detail/layers_requests.cuh>

namespace warpwise::kernels::detail {

static_assert(lane_parts == 8 && joined_sections == 4 && most_sections == 4 << quarter_shift);

using merged_part = softmax_part<merged_columns>;

/// Eight parts, with no padding between them.
struct eight_parts {
  vec<vec<float, merged_columns>, lane_parts> sums;
  vec<vec<float, 2>, lane_parts> maxima_and_totals;

  WARPWISE_DEVICE merged_part operator[](int i) const {
    return {sums[i], maxima_and_totals[i][0], maxima_and_totals[i][1]};
  }
};
static_assert(sizeof(eight_parts) == lane_parts * (merged_columns + 2) * sizeof(float));

/// Combines the lanes that have the same columns, which are `lanes_apart` apart.
template <class Value, class Combine>
WARPWISE_DEVICE Value across_lanes(Value value, int lanes_apart, Combine combine) {
  WARPWISE_NO_UNROLL
  for (int apart = lanes_apart; apart < warp_size; apart *= 2)
    value = combine(value, shuffle_xor(warp{}, value, apart));
  return value;
}

WARPWISE_DEVICE merged_part join_four(const eight_parts& parts, int first) {
  merged_part joined = parts[first];
  WARPWISE_UNROLL
  for (int i = 1; i < joined_sections; ++i) joined.add(parts[first + i]);
  return joined;
}

/// The lanes that have the first parts get the result.
WARPWISE_DEVICE merged_part add_parts(const eight_parts& parts, int part_shift, int lanes_apart) {
  if (part_shift == quarter_shift) {
    const float maximum =
        fmaxf(fmaxf(parts[0].maximum, parts[1].maximum), fmaxf(parts[2].maximum, parts[3].maximum));
    return (parts[0].rescaled(maximum) + parts[1].rescaled(maximum)) +
           (parts[2].rescaled(maximum) + parts[3].rescaled(maximum));
  }
  merged_part first = join_four(parts, 0), second = join_four(parts, joined_sections);
  const float maximum = across_lanes(fmaxf(first.maximum, second.maximum), lanes_apart,
                                     [](float a, float b) { return fmaxf(a, b); });
  if (part_shift == 0) {
    // These are runs, and the next lane has the other two of their quarter.
    const merged_part third = shuffle_xor(warp{}, first, lanes_apart % warp_size),
                      fourth = shuffle_xor(warp{}, second, lanes_apart % warp_size);
    first.add(second);
    if (lanes_apart < warp_size) {
      first.add(third);
      first.add(fourth);
    }
    second = {};
    lanes_apart *= 2;
  }
  return across_lanes(first.rescaled(maximum) + second.rescaled(maximum), lanes_apart,
                      [](const merged_part& a, const merged_part& b) { return a + b; });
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
    const int lanes_apart = warp_size >> share.lane_shift,
              first = (lane_id() << share.lane_shift) / warp_size * lane_parts;
    const int column =
        merged_columns * ((task - share.first_task) * lanes_apart + (lane_id() & (lanes_apart - 1)));
    const bool exists = column < plan.out.columns;
    const int count = exists ? share.parts - first : 0;
    const float* const head = layer.own(plan.parts) +
                              std::int64_t{share.first_part + first} * plan.part_floats +
                              plan.place_of_head(column >> plan.head_shift);
    const float* const sums = head + (column & (plan.head_size() - 1));
    const auto look = [&] {
      eight_parts seen;
      WARPWISE_UNROLL
      for (int i = 0; i < lane_parts; ++i) {
        seen.sums[i] = peek_or(i < count, sums + i * plan.part_floats, vec<float, merged_columns>{},
                               relaxed<scope::device>);
        seen.maxima_and_totals[i] = peek_or(i < count, head + plan.head_size() + i * plan.part_floats,
                                            vec<float, 2>{least_score, 0}, relaxed<scope::device>);
      }
      return seen;
    };
    const eight_parts parts = wait_until_published(look).value;
    sync(warp{});
    const merged_part all = add_parts(parts, share.part_shift, lanes_apart);
    publish_if(exists && first == 0, layer.own(plan.out.row(request)) + column,
               convert<T>(all.sums * (all.total == 0 ? 0 : approximate_reciprocal(all.total))),
               relaxed<scope::device>);
  }
}

}  // namespace warpwise::kernels::detail
