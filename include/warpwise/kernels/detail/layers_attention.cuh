// The attention of `decode_layers`. Each warp sums 64 of a bundle's columns. It finds the scores of their head for itself, so the warps seldom
// wait for each other. They are limited by how many instructions they run for each tile, and not by the products.
//
// Lane 4g + t has the scores of query head g, for tokens 2t and 2t + 1 of every eight. It has the sums of heads 2t and 2t + 1, for column g of every eight.
#pragma once

#include <warpwise/kernels/detail/layers_heads.cuh>
#include <warpwise/kernels/detail/layers_parts.cuh>

namespace warpwise::kernels::detail {

using tile_scores = vec<float, tile_tokens / 4>;
using lane_part = softmax_part<warp_columns / 8>;

struct lane_heads {
  lane_part even;
  lane_part odd;

  WARPWISE_DEVICE void add(const lane_heads& other) {
    even.add(other.even);
    odd.add(other.odd);
  }
};

template <class T>
WARPWISE_DEVICE vec<vec<T, 4>, 2> halves_of(const vec<T, 8>& matrices) {
  return reinterpret<vec<vec<T, 4>, 2>>(matrices);
}

/// The products of the queries with a tile's keys, which are in those panels of two stages. `queries` is the lane's row for `load_matrices`.
template <class T, class Stages>
WARPWISE_DEVICE tile_scores multiply_keys(const T* queries, Stages stage, int first_panel, int end_panel) {
  // There are only 8 heads, so the lower rows of a product hold the second half of each 32 terms.
  vec<float, 4> by_first[tile_tokens / 8] = {}, by_second[tile_tokens / 8] = {};
  int panel = first_panel;
  WARPWISE_NO_UNROLL
  do {
    WARPWISE_UNROLL
    for (int at = 0; at < warp_columns; at += 32) {
      const auto words =
          reinterpret<vec<std::uint32_t, 4>>(load_matrices<4>(warp{}, queries + panel * warp_columns + at));
      const vec<T, 4> upper = four_of<T>(words[0], words[2]), lower = four_of<T>(words[1], words[3]);
      WARPWISE_UNROLL
      for (int i = 0; i < tile_tokens / 8; ++i) {
        const auto& keys = stage(i / 2).template as<cache_stage<T>>();
        const T* const first = &keys(0, 0, lane_id() % 8, at + lane_id() / 8 * 8);
        const auto halves =
            halves_of(load_matrices<4>(warp{}, first + (panel * stage_tokens + i % 2 * 8) * warp_columns));
        multiply_add(warp{}, by_first[i], upper, lower, halves[0]);
        multiply_add(warp{}, by_second[i], upper, lower, halves[1]);
      }
    }
  } while (++panel < end_panel);
  tile_scores products;
  WARPWISE_UNROLL
  for (int i = 0; i < products.size(); ++i)
    products[i] = by_first[i / 2][i % 2] + by_second[i / 2][2 + i % 2];
  return products;
}

/// The running softmax of a section.
template <class T>
class section_sums {
 public:
  /// The weights of a tile of `count` tokens.
  WARPWISE_DEVICE vec<T, 8> weigh(tile_scores scores, int count, bool is_first) {
    if (count < tile_tokens) {
      WARPWISE_UNROLL
      for (int i = 0; i < scores.size(); ++i)
        if (lane_id() % 4 * 2 + i / 2 * 8 + i % 2 >= count) scores[i] = -INFINITY;
    }
    WARPWISE_UNROLL
    for (const float each : scores) maximum_ = fmaxf(maximum_, each);
    maximum_ = reduce(lanes<4>{whole_warp}, maximum_, op::max);
    const vec<float, 2> maxima{shuffle(warp{}, maximum_, lane_id() % 4 * 8),
                               shuffle(warp{}, maximum_, lane_id() % 4 * 8 + 4)};
    if (!is_first) {
      const float even = approximate_exp2(maxima_[0] - maxima[0]),
                  odd = approximate_exp2(maxima_[1] - maxima[1]);
      WARPWISE_UNROLL
      for (vec<float, 4>& each : sums_) each *= vec<float, 4>{even, odd, even, odd};
    }
    maxima_ = maxima;
    return convert<T>(map([&](float score) { return approximate_exp2(score - maximum_); }, scores));
  }

  /// Adds the values in that panel of two stages.
  template <class Stages>
  WARPWISE_DEVICE void add_values(const vec<T, 8>& weights, Stages stage, int panel) {
    WARPWISE_UNROLL
    for (int half = 0; half < 2; ++half) {
      const auto& values = stage(half).template as<cache_stage<T>>();
      WARPWISE_UNROLL
      for (int i = 0; i < slabs; ++i) {
        const T* const first =
            &values(0, 0, lane_id() % 8 + lane_id() / 16 * 8, 16 * i + lane_id() / 8 % 2 * 8);
        const auto words = reinterpret<vec<std::uint32_t, 4>>(
            load_matrices<4>(warp{}, first + panel * stage_tokens * warp_columns, transposed));
        multiply_add(warp{}, sums_[i], four_of<T>(words[0], words[2]), four_of<T>(words[1], words[3]),
                     halves_of(weights)[half]);
      }
      const vec<T, 4> ones = convert<T>(repeat<4>(1.0F));
      multiply_add(warp{}, sums_[slabs], ones, ones, halves_of(weights)[half]);
    }
  }

  /// Of the lane's even head or its odd one.
  WARPWISE_DEVICE lane_part part(int head) const {
    lane_part result{{}, maxima_[head], sums_[slabs][head]};
    WARPWISE_UNROLL
    for (int i = 0; i < result.sums.size(); ++i) result.sums[i] = sums_[i / 2][i % 2 * 2 + head];
    return result;
  }

 private:
  static constexpr int slabs = warp_columns / 16;

  /// Those of each slab of 16 columns, and then the total weights.
  vec<float, 4> sums_[slabs + 1] = {};
  /// Of the head whose scores the lane has, and of the two whose sums it has.
  float maximum_ = least_score;
  vec<float, 2> maxima_{};
};

/// A warp's share of a stretch.
template <class T>
class stretch_worker {
 public:
  WARPWISE_DEVICE stretch_worker(const layers_attention<T>& plan, const bundle_rows<T>& rows,
                                 const request_share& share, const attention_stretch& stretch)
      : plan_(plan), rows_(rows), share_(share), stretch_(stretch) {}

  /// Takes the stretch's tiles from the stream, and leaves its parts in the workspace.
  WARPWISE_DEVICE void run(const layer_place& layer, layers_stream& items) const {
    float* to =
        layer.own(plan_.parts) + std::int64_t{share_.first_part + stretch_.first_part} * plan_.part_floats;
    WARPWISE_NO_UNROLL
    for (int tile = stretch_.first; tile < stretch_.end; to += plan_.part_floats) {
      const int end = min(tile + share_.part_tokens(), stretch_.end);
      lane_heads joined;
      WARPWISE_NO_UNROLL
      do joined.add(attend_to_run(tile, min(tile + (share_.section_tokens << joined_shift), end), items));
      while (tile < end);
      publish_part(to, lane_id() % 4 * 2, joined.even);
      publish_part(to, lane_id() % 4 * 2 + 1, joined.odd);
    }
  }

 private:
  WARPWISE_DEVICE static int panel() { return static_cast<int>(threadIdx.x) / warp_size; }
  WARPWISE_DEVICE int head_panels() const { return plan_.head_size() / warp_columns; }

  /// It moves `tile` on to the end.
  WARPWISE_DEVICE lane_heads attend_to_run(int& tile, int end, layers_stream& items) const {
    lane_heads joined;
    WARPWISE_NO_UNROLL
    do {
      section_sums<T> sums;
      const int first = tile, section_end = min(tile + share_.section_tokens, end);
      WARPWISE_NO_UNROLL
      do add_tile(sums, tile, tile == first, items);
      while ((tile += tile_tokens) < section_end);
      joined.add({sums.part(0), sums.part(1)});
    } while (tile < end);
    return joined;
  }

  WARPWISE_DEVICE void add_tile(section_sums<T>& sums, int tile, bool is_first, layers_stream& items) const {
    const int count = share_.length - tile, first_panel = panel() & -head_panels();
    const T* const queries =
        rows_[min(lane_id() % 8, plan_.group - 1)] + lane_id() / 8 % 2 * 16 + lane_id() / 16 * 8;
    tile_scores products;
    items.take(2, [&](auto stage) {
      if (count <= tile_tokens)
        insert_new_token(stage((count - 1) / stage_tokens), count - 1, rows_[plan_.group]);
      products = multiply_keys(queries, stage, first_panel, first_panel + head_panels());
    });
    const vec<T, 8> weights = sums.weigh(products * plan_.scale, count, is_first);
    items.take(2, [&](auto stage) {
      if (count <= tile_tokens)
        insert_new_token(stage((count - 1) / stage_tokens), count - 1, rows_[plan_.group + 1]);
      sums.add_values(weights, stage, panel());
    });
  }

  /// All the multiplying threads call, while they hold the stage.
  WARPWISE_DEVICE static void insert_new_token(const layers_stage& stage, int token, const T* row) {
    T* const to =
        const_cast<T*>(&stage.as<cache_stage<T>>()(0, panel(), token % stage_tokens, 2 * lane_id()));
    store(to, load_vec<2>(row + panel() * warp_columns + 2 * lane_id(), space::shared), space::shared);
    sync(multiplying_team());
  }

  WARPWISE_DEVICE void publish_part(float* to, int in_group, const lane_part& part) const {
    const int column = stretch_.bundle * bundle_columns + panel() * warp_columns,
              in_head = column & (plan_.head_size() - 1);
    if (in_group >= plan_.group || column >= plan_.cache_heads << plan_.head_shift) return;
    float* const head = to + plan_.place_of_head((column >> plan_.head_shift) * plan_.group + in_group);
    WARPWISE_UNROLL
    for (int i = 0; i < part.sums.size(); ++i)
      publish_if(true, head + in_head + lane_id() / 4 + 8 * i, part.sums[i], relaxed<scope::device>);
    publish_if(in_head == 0 && lane_id() < 4, head + plan_.head_size(),
               vec<float, 2>{part.maximum, part.total}, relaxed<scope::device>);
  }

  const layers_attention<T>& plan_;
  const bundle_rows<T>& rows_;
  const request_share& share_;
  const attention_stretch& stretch_;
};

/// One phase. All the multiplying threads call.
template <class T>
WARPWISE_DEVICE void run_attention(const layers_attention<T>& plan, const layer_place& layer,
                                   const bundle_rows<T>& rows, layers_stream& items) {
  for_each_stretch(plan, [&](const request_share& share, const attention_stretch& stretch) {
    const int end_row = plan.group + (stretch.end == share.length ? 2 : 0);
    WARPWISE_NO_UNROLL
    for (int row = static_cast<int>(threadIdx.x) / warp_size; row < end_row; row += linear_warps)
      head_turner<T>(plan, layer, share, stretch, row).fill(rows[row]);
    sync(multiplying_team());
    stretch_worker<T>(plan, rows, share, stretch).run(layer, items);
    sync(multiplying_team());
  });
}

}  // namespace warpwise::kernels::detail
