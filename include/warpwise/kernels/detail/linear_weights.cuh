// The weights of `linear`: the warp that streams them, their scales, and a warp's product with one tile.
#pragma once

#include <warpwise/kernels/detail/linear_results.cuh>

namespace warpwise::kernels::detail {

/// What the copy engine would do, for weights that no tensor map can describe, and for older targets.
template <class Form, class Weight>
WARPWISE_DEVICE void copy_band(typename Form::stage& stage, const matrix<const Weight>& weights,
                               bool is_aligned, int row, int term) {
  constexpr int piece = 16 / sizeof(Weight);
  WARPWISE_NO_UNROLL
  for (int at = lane_id() * piece; at < Form::own_terms; at += warp_size * piece) {
    const int count = static_cast<int>(weights.columns) - term - at;
    const Weight* from = weights.row(row) + term + at;
    WARPWISE_NO_UNROLL
    for (int i = 0; i < band_rows; ++i, from += weights.stride)
      copy_piece(&stage(at / Form::panel_terms, i, at % Form::panel_terms), from,
                 row + i < weights.rows ? count : 0, is_aligned);
  }
}

/// Calls `visit(row, term)` for the block's bands, in the order in which they are used, until it returns false.
template <class Form, class Visit>
WARPWISE_DEVICE void for_each_band(const linear_plan<Form>& plan, const column_range& share, Visit visit) {
  WARPWISE_NO_UNROLL
  for (int group = share.first; group < share.end; group += plan.group_columns()) {
    const int end = min(group + plan.group_columns(), share.end);
    WARPWISE_NO_UNROLL
    for (int chunk = 0; chunk == 0 || chunk < plan.terms; chunk += chunk_terms) {
      WARPWISE_NO_UNROLL
      for (int column = group, is_lower = 0; column + is_lower * plan.lower_columns < end;
           column += is_lower * plan.tile_columns, is_lower ^= 1)
        if (!visit(column + is_lower * plan.lower_rows, chunk + Form::rank_in_pair() * Form::own_terms))
          return;
    }
  }
}

/// Memory stands idle until a block's first load, which waits for the barriers and the tensor map. A prefetch needs neither.
template <class Form>
WARPWISE_DEVICE void prefetch_first_band(const linear_plan<Form>& plan, const column_range& share) {
  if (!target::has_tensor_maps || !plan.has_map) return;
  prefetch_tensor_map(plan.map);
  const int row = share.first + lane_id(), term = Form::rank_in_pair() * Form::own_terms;
  if (lane_id() < band_rows && row < share.end && term < plan.terms)
    prefetch_bulk(plan.weights.value.row(row) + term,
                  min(plan.terms - term, Form::own_terms) * static_cast<int>(sizeof(typename Form::weight)));
}

template <class Form>
WARPWISE_DEVICE void feed_weights(const linear_plan<Form>& plan, const column_range& share,
                                  const stream<typename Form::stage>& stages) {
  const bool is_constant = plan.weights.is_constant;
  if (target::has_tensor_maps && plan.has_map) {
    if (!is_constant) {
      for_each_band(plan, share, [&, left = plan.room.stages](int row, int term) mutable {
        if (elect(warp{})) prefetch_tile(plan.map, {term / Form::panel_terms, row, 0});
        return --left > 0;
      });
    }
    auto feeder = stages.feed_from(maybe_constant<decltype(&plan.map)>(&plan.map, is_constant));
    for_each_band(plan, share, [&](int row, int term) {
      feeder.load({term / Form::panel_terms, row, 0});
      return true;
    });
  } else {
    auto feeder = stages.feed_from(plan.weights);
    for_each_band(plan, share, [&](int row, int term) {
      feeder.fill([&](auto& stage, const auto& weights) {
        copy_band<Form>(stage, weights, plan.are_weights_aligned, row, term);
      });
      return true;
    });
  }
}

/// The scales of one slice of a group. Lane 4g + t loads those of row g of both bands of tile t.
template <class Form>
WARPWISE_DEVICE vec<float, 2> load_scales(const product_plan<Form>& plan, const column_range& left,
                                          int chunk) {
  vec<float, 2> result{};
  if constexpr (Form::is_scaled) {
    const auto& [values, stride, shift, step] = plan.scales;
    const int term = chunk + Form::first_term(),
              upper = left.first + lane_id() % 4 * plan.tile_columns + lane_id() / 4;
    WARPWISE_UNROLL
    for (int i = 0; i < 2; ++i)
      result[i] =
          load_or(upper + i * plan.lower_columns < left.end && term < plan.terms,
                  values + ((upper + i * plan.lower_rows) >> shift) * stride + term / slice_terms * step,
                  0.0F, space::global);
  }
  return result;
}

/// Adds the products of a slice with a tile. `place_of(term)` is where the lane's row of the tile has that term of the slice. The lanes
/// name the rows of the upper band and of the lower, and then the same again.
template <class Form, class Place>
WARPWISE_DEVICE void multiply_tile(tile_sums<Form>& sums, const input_slice<Form>& slice, Place place_of) {
  using T = typename Form::element;
  WARPWISE_UNROLL
  for (int term = 0; term < slice_terms; term += 2 * Form::piece) {
    const auto loaded = load_matrices<4>(warp{}, place_of(term));
    if constexpr (Form::is_scaled) {
      const auto fours = reinterpret<vec<vec<T, 4>, 4>>(convert<T>(loaded));
      slice.multiply(sums, term / 16, fours[0], fours[1]);
      slice.multiply(sums, term / 16 + 1, fours[2], fours[3]);
    } else {
      const auto words = reinterpret<vec<std::uint32_t, 4>>(loaded);
      slice.multiply(sums, term / 16, four_of<T>(words[0], words[2]), four_of<T>(words[1], words[3]));
    }
  }
}

/// Multiplies one slice of the input with all of a group's tiles. `add_tile(sums, bands)` takes the next tile from the stream.
template <class Form, class AddTile>
WARPWISE_DEVICE void multiply_group(group_sums<Form>& sums, [[maybe_unused]] const vec<float, 2>& scales,
                                    int bands, AddTile add_tile) {
  WARPWISE_UNROLL
  for (int tile = 0; tile < group_tiles; ++tile) {
    if (tile != 0 && bands <= 2 * tile) break;
    tile_sums<Form> unscaled{};
    add_tile(Form::is_scaled ? unscaled : sums[tile], min(bands - 2 * tile, 2));
    if constexpr (Form::is_scaled) {
      const auto [upper, lower] = shuffle(warp{}, scales, (lane_id() & ~3) + tile).values;
      WARPWISE_UNROLL
      for (int octet = 0; octet < Form::octets; ++octet)
        sums[tile][octet] =
            fma(unscaled[octet], vec<float, 4>{upper, upper, lower, lower}, sums[tile][octet]);
    }
  }
}

}  // namespace warpwise::kernels::detail
