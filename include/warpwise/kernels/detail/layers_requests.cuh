// How `decode_layers` deals out attention. It is the same in every layer, so each block works it out once.
//
// A request's tokens are cut into at most 64 sections, by its own length alone. Four adjacent sections make a run, and four runs a quarter. A part is one of
// those three: the largest that still lets the blocks share the work evenly. A unit of work is one part of one bundle of heads, and each
// block takes adjacent units. Whatever the parts, sections and then runs are joined in turn, and the quarters in a fixed tree. That is why a request's result
// does not depend on the batch.
#pragma once

#include <warpwise/kernels/detail/attention_plan.cuh>
#include <warpwise/kernels/detail/layers_plan.cuh>

namespace warpwise::kernels::detail {

/// A lane merges so many columns of so many parts.
inline constexpr int merged_columns = 4, lane_parts = 8;
inline constexpr int quarter_shift = 2 * joined_shift;

struct alignas(16) request_share {
  /// With the new token, and at most the capacity.
  int length;
  int section_tokens;
  /// Counted over all requests, the first of its parts, and how many it has.
  int first_part;
  int parts;
  /// A part has so many sections, as a power of 2.
  int part_shift;
  /// This block's units, which are numbered bundle by bundle.
  int first_unit;
  int end_unit;
  int first_bundle;
  /// Where the new token goes. The page is -1 if there is no such place.
  int new_page;
  int new_token;
  /// Counted over all requests, the tasks of the merge that are this request's. A task is a warp's.
  int first_task;
  int end_task;
  /// So many lanes, as a power of 2, share each column of a task.
  int lane_shift;

  WARPWISE_DEVICE int part_tokens() const { return section_tokens << part_shift; }
};

struct request_table {
  request_share requests[max_linear_rows];
  /// The slots to which the call's requests append, even those of its other launches.
  vec<unsigned, 4> new_slots[max_linear_rows / 4];

  template <class T>
  WARPWISE_DEVICE static request_table& of(const layers_attention<T>& plan) {
    return shared_at<request_table>(plan.table_offset);
  }

  WARPWISE_DEVICE int all_parts() const {
    return requests[max_linear_rows - 1].first_part + requests[max_linear_rows - 1].parts;
  }
};

inline constexpr unsigned no_slot = UINT_MAX;

/// The page of a request's token, or -1 if that is not in the cache.
template <class T>
WARPWISE_DEVICE int page_of(const layers_attention<T>& plan, bool is_wanted, int request, int token) {
  const std::int64_t row = (plan.first_request + request) * plan.page_table.stride;
  const int page = plan.page_table.first.load_or(is_wanted, row + plan.page_size.divide(max(token, 0)), -1);
  return page >= 0 && page < plan.pages ? page : -1;
}

template <class T>
WARPWISE_DEVICE int place_in_page(const layers_attention<T>& plan, int token) {
  return token - static_cast<int>(plan.page_size.divide(max(token, 0)) * plan.page_size.value());
}

/// No device has room for 2^32 tokens.
template <class T>
WARPWISE_DEVICE unsigned slot_of(const layers_attention<T>& plan, int page, int token) {
  return page >= 0 ? page * plan.page_size.value() + place_in_page(plan, token) : no_slot;
}

/// Fills in the table's `new_slots`, and gives the length and the new token's place of the lane's request.
template <class T>
WARPWISE_DEVICE request_share place_new_tokens(const layers_attention<T>& plan) {
  const int asked = max(plan.lengths.load_or(lane_id() < plan.all_requests, lane_id(), 0), 0),
            page = page_of(plan, asked >= 1 && asked <= plan.capacity, lane_id() - plan.first_request,
                           asked - 1);
  const unsigned slot = slot_of(plan, page, asked - 1);
  request_table::of(plan).new_slots[lane_id() / 4][lane_id() % 4] = slot;
  const bool is_contested = match(warp{}, slot) != lane_mask{1} << lane_id();
  const auto [own_length, own_page] = shuffle(warp{}, vec<int, 2>{asked, is_contested ? -1 : page},
                                              (plan.first_request + lane_id()) % warp_size)
                                          .values;
  request_share own{};
  own.length = lane_id() < plan.out.rows ? min(own_length, plan.capacity) : 0;
  own.new_page = own_page;
  own.new_token = place_in_page(plan, own_length - 1);
  return own;
}

/// One warp calls, with a lane for each request.
template <class T>
WARPWISE_DEVICE void fill_request_table(const layers_attention<T>& plan) {
  const int request = lane_id(), bundles = plan.bundles;
  const bool exists = request < plan.out.rows;
  request_share own = place_new_tokens(plan);

  const int tiles = (own.length + tile_tokens - 1) / tile_tokens,
            section_tiles = max((tiles + most_sections - 1) / most_sections, 1),
            sections = (tiles + section_tiles - 1) / section_tiles;
  own.section_tokens = section_tiles * tile_tokens;
  // Floats do not overflow. Their rounding does no harm, since all blocks round alike.
  const float blocks = gridDim.x, all_tiles = reduce(warp{}, 1.0F * tiles, op::sum) * bundles;
  const auto count_parts = [&](int shift) { return (sections + (1 << shift) - 1) >> shift; };
  const auto is_even = [&](int shift) {
    const float size = min(section_tiles << shift, tiles), largest = reduce(warp{}, size, op::max),
                all = reduce(warp{}, size * count_parts(shift), op::sum) * bundles;
    return ceilf(__fdividef(all, blocks * largest) - 0.001F) * largest * blocks <= 1.1F * all_tiles;
  };
  const bool has_quarters = is_even(quarter_shift),
             has_runs =
                 is_even(joined_shift) || 1.0F * fair_runs * joined_sections * section_tiles <= all_tiles;
  own.part_shift = has_quarters ? quarter_shift : has_runs ? joined_shift : 0;
  own.parts = count_parts(own.part_shift);
  own.first_part = exclusive_scan(warp{}, own.parts, op::sum);

  // To prepare a unit's queries and to store its results takes about as long as half a tile.
  const int units = own.parts * bundles;
  const float unit_cost = min(section_tiles << own.part_shift, tiles) + 0.5F;
  const auto [before, total] = exclusive_scan(warp{}, unit_cost * units, op::sum, with_total);
  const auto first_unit_of = [&, before = before, total = total](unsigned block) {
    const float place = ceilf(__fdividef(__fdividef(total * block, blocks) - before, unit_cost));
    return block == gridDim.x ? units : block == 0 ? 0 : min(max(static_cast<int>(place), 0), units);
  };
  own.first_unit = first_unit_of(blockIdx.x);
  own.end_unit = first_unit_of(blockIdx.x + 1);
  own.first_bundle = own.first_unit / max(own.parts, 1);

  const int lanes = (own.parts + lane_parts - 1) / lane_parts;
  own.lane_shift = lanes > 4 ? 3 : lanes > 2 ? 2 : lanes > 1 ? 1 : 0;
  const int task_columns = merged_columns * warp_size >> own.lane_shift,
            tasks = exists ? (static_cast<int>(plan.out.columns) + task_columns - 1) / task_columns : 0;
  own.end_task = inclusive_scan(warp{}, tasks, op::sum);
  own.first_task = own.end_task - tasks;
  request_table::of(plan).requests[request] = own;
}

/// A block's adjacent units of one bundle. They have the same queries.
struct attention_stretch {
  int request;
  int bundle;
  int first_part;
  /// Its tokens.
  int first;
  int end;
};

/// Calls `visit(share, stretch)` for each of the block's stretches. A whole warp calls.
template <class T, class Visit>
WARPWISE_DEVICE void for_each_stretch(const layers_attention<T>& plan, Visit visit) {
  const request_share(&requests)[max_linear_rows] = request_table::of(plan).requests;
  WARPWISE_NO_UNROLL
  for (lane_mask left = ballot(warp{}, requests[lane_id()].first_unit < requests[lane_id()].end_unit);
       left != 0; left &= left - 1) {
    const int request = first_lane(left);
    const request_share share = requests[request];
    WARPWISE_NO_UNROLL
    for (int bundle = share.first_bundle; bundle * share.parts < share.end_unit; ++bundle) {
      const int first = max(share.first_unit - bundle * share.parts, 0),
                end = min(share.end_unit - bundle * share.parts, share.parts);
      visit(share, attention_stretch{request, bundle, first, first * share.part_tokens(),
                                     min(end * share.part_tokens(), share.length)});
    }
  }
}

}  // namespace warpwise::kernels::detail
