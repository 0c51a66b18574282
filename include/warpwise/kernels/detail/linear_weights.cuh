// The weights of `linear`: the warp that streams them, their scales, and a warp's product with one tile.
#pragma once

#include <warpwise/kernels/detail/linear_results.cuh>

namespace warpwise::kernels::detail {

/// Whether a tensor map can describe the weights. With the panels as a dimension of their own, one instruction loads a band. So the last panel must be whole too.
template <class Form, class Weight>
bool make_band_map(tensor_map<const typename Form::band>& map, const matrix<const Weight>& weights) {
  constexpr int panel = Form::panel_terms, line_bytes = 128;
  const auto& [values, rows, terms, stride] = weights;
  return weights.is_in_pieces(16) && terms % panel == 0 &&
         make_tensor_map(map, {values, {terms / panel, rows, panel}, {panel, stride, 1}}, {false, line_bytes})
             .ok();
}

/// What goes into one stage: one band or two.
struct stage_bands {
  int first_row;
  int rows_apart;
  int count;
  int term;

  WARPWISE_DEVICE int row(int band) const { return first_row + band * rows_apart; }

  template <class Form>
  WARPWISE_DEVICE tensor_place<3> place(int band) const {
    return {term / Form::panel_terms, row(band), 0};
  }
};

/// What the copy engine would do, for weights that no tensor map can describe, and for older targets.
template <class Form, class Stage, class Weight>
WARPWISE_DEVICE void copy_bands(Stage& stage, const matrix<const Weight>& weights, bool is_aligned,
                                const stage_bands& bands) {
  WARPWISE_NO_UNROLL
  for (int band = 0; band < bands.count; ++band) {
    auto& to = stage.template as<typename Form::band>(band);
    WARPWISE_NO_UNROLL
    for (int at = lane_id() * Form::piece; at < Form::own_terms; at += warp_size * Form::piece) {
      const int count = static_cast<int>(weights.columns) - bands.term - at;
      const Weight* from = weights.row(bands.row(band)) + bands.term + at;
      WARPWISE_NO_UNROLL
      for (int i = 0; i < band_rows; ++i, from += weights.stride)
        copy_piece(&to(at / Form::panel_terms, i, at % Form::panel_terms), from,
                   bands.row(band) + i < weights.rows ? count : 0, is_aligned);
    }
  }
}

/// Calls `visit(bands)` for the block's stages, in the order in which they are used, until it returns false.
template <class Form, class Visit>
WARPWISE_DEVICE void for_each_stage(const product_plan<Form>& plan, const column_range& share, Visit visit) {
  WARPWISE_NO_UNROLL
  for (int group = share.first; group < share.end; group += plan.group_columns()) {
    const int bands = min(plan.bands_of(share.end - group), 2 * group_tiles);
    WARPWISE_NO_UNROLL
    for (int chunk = 0; chunk == 0 || chunk < plan.terms; chunk += chunk_terms) {
      WARPWISE_NO_UNROLL
      for (int first = 0; first < bands; first += Form::stage_bands)
        if (!visit(stage_bands{group + (first >> 1) * plan.tile_columns + (first & 1) * plan.lower_rows,
                               plan.lower_rows, Form::stage_bands == 1 ? 1 : min(bands - first, 2),
                               chunk + Form::rank_in_pair() * Form::own_terms}))
          return;
    }
  }
}

/// Starts loading one tile or two, whose places are `place_of(i)`. A whole warp calls.
template <class Stage, class Tile, class Place>
WARPWISE_DEVICE void load_tiles(Stage& stage, const tensor_map<const Tile>& map, int count, Place place_of,
                                barrier<scope::block>& full) {
  if (!elect(warp{})) return;
  // What is read once should not push out of L2 what the blocks pass on to each other.
  WARPWISE_UNROLL
  for (int i = 0; i < min<int>(sizeof(Stage) / sizeof(Tile), 2); ++i)
    if (i == 0 || i < count)
      load_tile(thread{}, stage.template as<Tile>(i), map, place_of(i), full, already_fenced,
                l2::evict_first);
}

/// The same, to L2 only.
template <class Tile, class Place>
WARPWISE_DEVICE void prefetch_tiles(const tensor_map<const Tile>& map, int count, Place place_of) {
  if (!elect(warp{})) return;
  prefetch_tile(map, place_of(0));
  if (count > 1) prefetch_tile(map, place_of(1));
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
    const auto places = [](const stage_bands& bands) { return [&](int i) { return bands.place<Form>(i); }; };
    // Weights that may still change can only be brought into L2 before the wait.
    if (!is_constant) {
      for_each_stage(plan, share, [&, left = max(plan.room.stages, 4)](const stage_bands& bands) mutable {
        prefetch_tiles(plan.map, bands.count, places(bands));
        return --left > 0;
      });
    }
    auto feeder = stages.feed_from(maybe_constant<decltype(&plan.map)>(&plan.map, is_constant));
    for_each_stage(plan, share, [&](const stage_bands& bands) {
      feeder.fill_in_bulk([&](auto& stage, auto* map, auto& full) {
        load_tiles(stage, *map, bands.count, places(bands), full);
      });
      return true;
    });
  } else {
    auto feeder = stages.feed_from(plan.weights);
    for_each_stage(plan, share, [&](const stage_bands& bands) {
      feeder.fill([&](auto& stage, const auto& weights) {
        copy_bands<Form>(stage, weights, plan.are_weights_aligned, bands);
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

/// Adds the products of a slice with a tile. Lanes 8 to 15 and 24 to 31 pass its lower band, and the others its upper band.
template <class Form>
WARPWISE_DEVICE void multiply_tile(tile_sums<Form>& sums, const input_slice<Form>& slice,
                                   const typename Form::band& band) {
  using T = typename Form::element;
  WARPWISE_UNROLL
  for (int term = 0; term < slice_terms; term += 2 * Form::piece) {
    const int panel = Form::own_slice() * (slice_terms / Form::panel_terms) + term / Form::panel_terms;
    const auto loaded = load_matrices<4>(
        warp{}, &band(panel, lane_id() % 8, term % Form::panel_terms + lane_id() / 16 * Form::piece));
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

/// Takes a group's tiles from the stream, and multiplies one slice of the input with them.
template <class Form, class Stage>
WARPWISE_DEVICE void multiply_group(group_sums<Form>& sums, const input_slice<Form>& slice,
                                    [[maybe_unused]] const vec<float, 2>& scales, int bands,
                                    stream<Stage>& weights) {
  WARPWISE_UNROLL
  for (int tile = 0; tile < group_tiles; ++tile) {
    if (tile != 0 && bands <= 2 * tile) break;
    tile_sums<Form> unscaled{};
    const int count = min(bands - 2 * tile, 2), band = lane_id() / 8 % 2;
    weights.take(Form::stage_bands == 1 ? count : 1, [&](auto stage) {
      multiply_tile(
          Form::is_scaled ? unscaled : sums[tile], slice,
          stage(band).template as<typename Form::band>(Form::stage_bands == 1 || count == 1 ? 0 : band));
    });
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
