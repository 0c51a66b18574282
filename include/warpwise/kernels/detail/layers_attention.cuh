// The attention of `decode_layers`. Each warp sums 64 of a bundle's columns. It finds the scores of their head for itself, so the warps never
// wait for each other within a unit. Lanes 4g to 4g + 3 work for the g-th query head.
#pragma once

#include <warpwise/kernels/detail/attention_parts.cuh>
#include <warpwise/kernels/detail/layers_heads.cuh>

namespace warpwise::kernels::detail {

inline constexpr int warp_columns = bundle_columns / linear_warps;
/// A lane has columns 2t and 2t + 1 of every eight.
using lane_part = attended_part<warp_columns / 4>;

/// The running softmax of a section.
template <class T>
class section_sums {
 public:
  /// The products of the queries with a tile's keys: those of tokens 2t, 2t + 1, 2t + 8 and 2t + 9.
  /// `queries` and `keys` are the lane's rows for `load_matrices`.
  WARPWISE_DEVICE static vec<float, 4> multiply_keys(const T* queries, const T* keys, int head_size) {
    vec<float, 4> sums[2][2] = {};
    WARPWISE_NO_UNROLL
    for (int first = 0; first < head_size; first += warp_columns) {
      WARPWISE_UNROLL
      for (int at = first; at < first + warp_columns; at += 32) {
        const auto of_queries = pairs(load_matrices<4>(warp{}, queries + at));
        WARPWISE_UNROLL
        for (int i = 0; i < 2; ++i) {
          const auto of_keys = pairs(load_matrices<4>(warp{}, keys + at + 16 * i));
          multiply_add(warp{}, sums[i][0], of_queries[i], vec<T, 4>{}, of_keys[0]);
          multiply_add(warp{}, sums[i][1], of_queries[i], vec<T, 4>{}, of_keys[1]);
        }
      }
    }
    const vec<float, 4> early = sums[0][0] + sums[1][0], late = sums[0][1] + sums[1][1];
    return {early[0], early[1], late[0], late[1]};
  }

  /// The weights of a tile of `count` tokens.
  WARPWISE_DEVICE vec<T, 4> weigh(vec<float, 4> scores, int count) {
    float maximum = maximum_;
    WARPWISE_UNROLL
    for (int i = 0; i < 4; ++i) {
      scores[i] = lane_id() % 4 * 2 + i / 2 * 8 + i % 2 < count ? scores[i] : -INFINITY;
      maximum = fmaxf(maximum, scores[i]);
    }
    maximum = reduce(lanes<4>{whole_warp}, maximum, op::max);
    const float shrink = approximate_exp2(maximum_ - maximum);
    const vec<float, 4> weights = map([&](float score) { return approximate_exp2(score - maximum); }, scores);
    maximum_ = maximum;
    total_ = fmaf(total_, shrink, (weights[0] + weights[1]) + (weights[2] + weights[3]));
    WARPWISE_UNROLL
    for (vec<float, 4>& each : sums_) each = {each[0] * shrink, each[1] * shrink};
    return convert<T>(weights);
  }

  /// `values` is the lane's row for `load_matrices`.
  WARPWISE_DEVICE void add_values(const vec<T, 4>& weights, const T* values) {
    WARPWISE_UNROLL
    for (int i = 0; i < warp_columns / 8; i += 2) {
      const auto columns = pairs(load_matrices<4>(warp{}, values + 8 * i, transposed));
      multiply_add(warp{}, sums_[i], weights, vec<T, 4>{}, columns[0]);
      multiply_add(warp{}, sums_[i + 1], weights, vec<T, 4>{}, columns[1]);
    }
  }

  WARPWISE_DEVICE lane_part result() const {
    const float total = reduce(lanes<4>{whole_warp}, total_, op::sum),
                factor = total == 0 ? 0 : approximate_reciprocal(total);
    lane_part part{{}, maximum_ + __log2f(total)};
    WARPWISE_UNROLL
    for (int i = 0; i < part.values.size(); ++i) part.values[i] = factor * sums_[i / 2][i % 2];
    return part;
  }

 private:
  WARPWISE_DEVICE static vec<vec<T, 4>, 2> pairs(const vec<T, 8>& matrices) {
    return reinterpret<vec<vec<T, 4>, 2>>(matrices);
  }

  /// Only the upper rows of each product are heads.
  vec<float, 4> sums_[warp_columns / 8] = {};
  float maximum_ = least_score;
  /// Of the lane's own tokens.
  float total_ = 0;
};

/// Takes a unit's tiles from the stream, and leaves the part in the workspace.
template <class T>
WARPWISE_DEVICE void attend_to_unit(const layers_attention<T>& plan, const layer_place& layer,
                                    const bundle_rows<T>& rows, const request_share& share,
                                    const attention_unit& unit, layers_stream& items) {
  // A warp that has no columns repeats the first warp's.
  const int wanted = static_cast<int>(threadIdx.x) / warp_size * warp_columns;
  const bool has_columns = wanted < plan.columns_of_bundle(unit.bundle);
  const int column = has_columns ? wanted : 0, head_column = column & -plan.head_size();
  const T* const queries = rows[min(lane_id() % 8, plan.group - 1)] + head_column + lane_id() / 8 * 8;
  section_sums<T> sums;
  joined_parts<warp_columns / 4> run;
  WARPWISE_NO_UNROLL
  for (int tile = unit.first, section_end = tile + share.section_tokens;;) {
    const int count = unit.end - tile;
    // In the place of a token that does not exist, the warp reads the last, with a weight of 0.
    const auto row_of = [&](const layers_stage& stage, int token, int new_row) {
      const int own = min(token, count - 1);
      return tile + own == share.length - 1
                 ? rows[new_row]
                 : reinterpret_cast<const T*>(stage.bytes + own * bundle_rows<T>::row_bytes);
    };
    vec<float, 4> products;
    items.take([&](const layers_stage& stage) {
      const T* const key = row_of(stage, lane_id() % 8 + lane_id() / 16 * 8, plan.group);
      products = sums.multiply_keys(queries, key + head_column + lane_id() / 8 % 2 * 8, plan.head_size());
    });
    const vec<T, 4> weights = sums.weigh(products * plan.scale, count);
    items.take([&](const layers_stage& stage) {
      sums.add_values(weights, row_of(stage, lane_id() % 16, plan.group + 1) + column + lane_id() / 16 * 8);
    });
    tile += tile_tokens;
    if (tile < min(section_end, unit.end)) continue;
    run.add(sums.result());
    if (tile >= unit.end) break;
    sums = {};
    section_end += share.section_tokens;
  }

  if (!has_columns || lane_id() / 4 >= plan.group) return;
  const lane_part part = run.result();
  const int head = ((unit.bundle * bundle_columns + column) >> plan.head_shift) * plan.group + lane_id() / 4;
  float* const own = layer.own(plan.parts) + std::int64_t{share.first_part + unit.part} * plan.part_floats +
                     plan.place_of_head(head);
  float* const to = own + column - head_column + lane_id() % 4 * 2;
  WARPWISE_UNROLL
  for (int i = 0; i < warp_columns / 8; ++i)
    publish_if(true, to + 8 * i, vec<float, 2>{part.values[2 * i], part.values[2 * i + 1]},
               relaxed<scope::device>);
  publish_if(column == head_column && lane_id() % 4 == 0, own + plan.head_size(), part.log2_weight,
             relaxed<scope::device>);
}

/// One phase. All the multiplying threads call.
template <class T>
WARPWISE_DEVICE void run_attention(const layers_attention<T>& plan, const layer_place& layer,
                                   const bundle_rows<T>& rows, layers_stream& items) {
  for_each_unit(plan, [&](const request_share& share, const attention_unit& unit) {
    const int end_row = plan.group + (unit.end == share.length ? 2 : 0);
    WARPWISE_NO_UNROLL
    for (int row = static_cast<int>(threadIdx.x) / warp_size; row < end_row; row += linear_warps)
      head_turner<T>(plan, layer, share, unit, row).fill(rows[row]);
    sync(multiplying_team());
    attend_to_unit(plan, layer, rows, share, unit, items);
    sync(multiplying_team());
  });
}

}  // namespace warpwise::kernels::detail
