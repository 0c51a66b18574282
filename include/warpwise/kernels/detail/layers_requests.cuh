// How `decode_layers` deals out attention. It is the same in every layer, so each block works it out once.
//
// A request's tokens are cut into at most 64 sections, by its own length alone, and eight adjacent sections make a run. A part is
// a run, or a single section if runs would leave most blocks idle. A unit of work is one part of one bundle of heads, and each
// block takes adjacent units. Either way each run's sections are joined in turn, and then the runs in a fixed tree. That is why a request's result
// does not depend on the batch.
#pragma once

#include <warpwise/kernels/detail/attention_plan.cuh>
#include <warpwise/kernels/detail/layers_plan.cuh>

namespace warpwise::kernels::detail {

/// A lane merges so many columns.
inline constexpr int merged_columns = 4;

struct alignas(16) request_share {
  /// With the new token, and at most the capacity.
  int length;
  int section_tokens;
  /// Counted over all requests, the first of its parts, and how many it has.
  int first_part;
  int parts;
  /// Whether a part is a run.
  int run_shift;
  /// This block's units.
  int first_unit;
  int end_unit;
  /// Where the new token goes. The page is -1 if there is no such place.
  int new_page;
  int new_token;
  /// Counted over all requests, the tasks of the merge that are this request's. A task is a warp's.
  int first_task;
  int end_task;

  WARPWISE_DEVICE int part_tokens() const { return section_tokens << run_shift; }
};

struct request_table {
  request_share requests[max_linear_rows];

  template <class T>
  WARPWISE_DEVICE static request_table& of(const layers_attention<T>& plan) {
    return shared_at<request_table>(plan.table_offset);
  }

  WARPWISE_DEVICE int all_parts() const {
    return requests[max_linear_rows - 1].first_part + requests[max_linear_rows - 1].parts;
  }
};

/// The page of a request's token, or -1 if that is not in the cache.
template <class T>
WARPWISE_DEVICE int page_of(const layers_attention<T>& plan, bool is_wanted, int request, int token) {
  const int page = plan.page_table.first.load_or(
      is_wanted, request * plan.page_table.stride + plan.page_size.divide(max(token, 0)), -1);
  return page >= 0 && page < plan.pages ? page : -1;
}

template <class T>
WARPWISE_DEVICE int place_in_page(const layers_attention<T>& plan, int token) {
  return token - static_cast<int>(plan.page_size.divide(max(token, 0)) * plan.page_size.value());
}

/// One warp calls, with a lane for each request.
template <class T>
WARPWISE_DEVICE void fill_request_table(const layers_attention<T>& plan) {
  const int request = lane_id(), bundles = static_cast<int>(plan.bundles.value());
  const bool exists = request < plan.out.rows;
  const int asked = max(plan.lengths.load_or(exists, request, 0), 0);
  request_share own{};
  own.length = min(asked, plan.capacity);
  own.new_page = page_of(plan, asked >= 1 && asked <= plan.capacity, request, asked - 1);
  own.new_token = place_in_page(plan, asked - 1);

  const int tiles = (own.length + tile_tokens - 1) / tile_tokens,
            section_tiles = max((tiles + most_sections - 1) / most_sections, 1),
            sections = (tiles + section_tiles - 1) / section_tiles;
  own.section_tokens = section_tiles * tile_tokens;
  // Floats do not overflow. Their rounding does no harm, since all blocks round alike.
  const float blocks = gridDim.x, all_tiles = reduce(warp{}, 1.0F * tiles, op::sum) * bundles;
  own.run_shift = 1.0F * fair_runs * run_sections * section_tiles <= all_tiles ? run_shift : 0;
  own.parts = (sections + (1 << own.run_shift) - 1) >> own.run_shift;
  own.first_part = exclusive_scan(warp{}, own.parts, op::sum);

  // To prepare a unit's queries and to store its results takes about as long as one tile.
  const int units = own.parts * bundles;
  const float unit_cost = min(section_tiles << own.run_shift, tiles) + 1;
  const auto [before, total] = exclusive_scan(warp{}, unit_cost * units, op::sum, with_total);
  const auto first_unit_of = [&, before = before, total = total](unsigned block) {
    const float place = ceilf(__fdividef(__fdividef(total * block, blocks) - before, unit_cost));
    return block == gridDim.x ? units : block == 0 ? 0 : min(max(static_cast<int>(place), 0), units);
  };
  own.first_unit = first_unit_of(blockIdx.x);
  own.end_unit = first_unit_of(blockIdx.x + 1);

  const int task_columns = merged_columns * (own.run_shift != 0 ? warp_size : warp_size / run_sections),
            tasks = exists ? (static_cast<int>(plan.out.columns) + task_columns - 1) / task_columns : 0;
  own.end_task = inclusive_scan(warp{}, tasks, op::sum);
  own.first_task = own.end_task - tasks;
  request_table::of(plan).requests[request] = own;
}

struct attention_unit {
  int request;
  int part;
  int bundle;
  /// Its tokens.
  int first;
  int end;
};

/// Calls `visit(share, unit)` for each of the block's units. A whole warp calls.
template <class T, class Visit>
WARPWISE_DEVICE void for_each_unit(const layers_attention<T>& plan, Visit visit) {
  const request_share(&requests)[max_linear_rows] = request_table::of(plan).requests;
  WARPWISE_NO_UNROLL
  for (lane_mask left = ballot(warp{}, requests[lane_id()].first_unit < requests[lane_id()].end_unit);
       left != 0; left &= left - 1) {
    const int request = first_lane(left);
    const request_share share = requests[request];
    WARPWISE_NO_UNROLL
    for (int unit = share.first_unit; unit < share.end_unit; ++unit) {
      const int part = static_cast<int>(plan.bundles.divide(unit)), first = part * share.part_tokens();
      visit(share, attention_unit{request, part, unit - part * static_cast<int>(plan.bundles.value()), first,
                                  min(first + share.part_tokens(), share.length)});
    }
  }
}

/// Streams the keys and the values of all but the new tokens, a tile of each in turn.
template <class T, class Feeder>
WARPWISE_DEVICE void feed_cache(const layers_attention<T>& plan, int layer, Feeder& feeder) {
  if (plan.key_norm != nullptr) {
    prefetch_in_all_blocks(plan.query_norm + (layer << plan.head_shift), plan.head_size());
    prefetch_in_all_blocks(plan.key_norm + (layer << plan.head_shift), plan.head_size());
  }
  for_each_unit(plan, [&](const request_share& share, const attention_unit& unit) {
    const int end = min(unit.end, share.length - 1), column = unit.bundle * bundle_columns;
    const auto is_stored = [&](int token) { return lane_id() < tile_tokens && token < end; };
    int token = unit.first + lane_id(), page = page_of(plan, is_stored(token), unit.request, token);
    WARPWISE_NO_UNROLL
    for (int tile = unit.first; tile < unit.end; tile += tile_tokens, token += tile_tokens) {
      const int next_page = page_of(plan, is_stored(token + tile_tokens), unit.request, token + tile_tokens);
      const auto load = [&](const cache_heads<T>& side) {
        const T* const from = side.head(layer * plan.pages + page, place_in_page(plan, token), 0) + column;
        feeder.gather(lane_id() * (short_row_bytes + spare_stage_bytes), page >= 0 ? from : plan.missing_row,
                      is_stored(token) ? 2 * plan.columns_of_bundle(unit.bundle) : 0);
      };
      load(plan.keys);
      load(plan.values);
      page = next_page;
    }
  });
}

}  // namespace warpwise::kernels::detail
