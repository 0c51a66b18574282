// How `decode_layers` streams the cache.
#pragma once

#include <warpwise/kernels/detail/layers_requests.cuh>

namespace warpwise::kernels::detail {

/// The stream runs ahead of the appends, so it cannot give a token that this call writes. Such a token counts as missing.
class new_token_watch {
 public:
  template <class T>
  WARPWISE_DEVICE bool is_new(const layers_attention<T>& plan, int layer, int page, int token) {
    // All layers read the same slots, so a lane that met none in the first need not look again.
    if (layer != 0 && !has_met_one_) return false;
    const unsigned slot = slot_of(plan, page, token);
    bool is_met = false;
    WARPWISE_NO_UNROLL
    for (int i = 0; 4 * i < plan.all_requests; ++i)
      for (const unsigned each : load(&request_table::of(plan).new_slots[i], space::shared))
        is_met |= each == slot && slot != no_slot;
    has_met_one_ |= is_met;
    return is_met;
  }

 private:
  bool has_met_one_ = false;
};

/// For tokens that no tensor map can load. From `first_lane` on, each lane passes one token's columns, or null for zeros.
template <class T>
WARPWISE_DEVICE void copy_tokens(cache_stage<T>& stage, const T* own_token, int first_lane, int columns) {
#pragma unroll 4
  for (int token = 0; token < stage_tokens; ++token) {
    const T* const from = shuffle(warp{}, own_token, first_lane + token);
    WARPWISE_UNROLL
    for (int first = 0; first < bundle_columns; first += 8 * warp_size) {
      const int at = first + 8 * lane_id();
      copy_async_or_zero(from != nullptr && at < columns, thread{},
                         &stage(0, at / warp_columns, token, at % warp_columns), from + at, bytes<16>,
                         aligned<16>);
    }
  }
}

/// Streams the keys and then the values of each tile. The new token, and the places after it, get zeros. Each lane has one token of a tile.
template <class T, class Feeder>
WARPWISE_DEVICE void feed_cache(const layers_attention<T>& plan, int layer, new_token_watch& watch,
                                Feeder& feeder) {
  static_assert(tile_tokens == warp_size && tile_tokens == 2 * stage_tokens);
  if (plan.key_norm != nullptr) {
    prefetch_in_all_blocks(plan.query_norm + (layer << plan.head_shift), plan.head_size());
    prefetch_in_all_blocks(plan.key_norm + (layer << plan.head_shift), plan.head_size());
  }
  for_each_stretch(plan, [&](const request_share& share, const attention_stretch& stretch) {
    const int end = min(stretch.end, share.length - 1);
    const auto look_up = [&](int token) { return page_of(plan, token < end, stretch.request, token); };
    int token = stretch.first + lane_id(), page = look_up(token);
    WARPWISE_NO_UNROLL
    for (int tile = stretch.first; tile < stretch.end; tile += tile_tokens, token += tile_tokens) {
      const int next_page = look_up(token + tile_tokens);
      if (watch.is_new(plan, layer, page, token)) page = -1;
      const lane_mask absent = ballot(warp{}, page < 0);
      const vec<int, 2> place{layer * plan.pages + page, place_in_page(plan, token)};
      WARPWISE_NO_UNROLL
      for (int i = 0; i < 4; ++i) {
        const int side = i / 2, first = i % 2 * stage_tokens;
        if (target::has_tensor_maps && plan.has_maps && (absent >> first) % (1U << stage_tokens) == 0) {
          feeder.load(plan.maps[side], 1, [&, at = shuffle(warp{}, place, first)](int) {
            return tensor_place<4>{at[0], stretch.bundle * linear_warps, at[1], 0};
          });
          continue;
        }
        feeder.fill([&](layers_stage& stage) {
          const T* const stored = (side == 0 ? plan.keys : plan.values).head(place[0], place[1], 0) +
                                  stretch.bundle * bundle_columns;
          copy_tokens(stage.as<cache_stage<T>>(),
                      token >= end ? nullptr
                      : page < 0   ? plan.missing_row
                                   : stored,
                      first, plan.columns_of_bundle(stretch.bundle));
        });
      }
      page = next_page;
    }
  });
}

}  // namespace warpwise::kernels::detail
