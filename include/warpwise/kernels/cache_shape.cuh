// The sizes of a paged cache, and the workspaces of the kernels that attend to it. Code with no CUDA in it may include this.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace warpwise {

/// The sizes of a cache's keys, which its values have too.
struct cache_shape {
  std::int64_t pages = 0;      ///< How many pages.
  std::int64_t page_size = 1;  ///< Tokens in a page.
  std::int64_t heads = 0;      ///< Heads in a token.
  std::int64_t head_size = 0;  ///< Elements in a head. They are adjacent.
};

/// The sizes of a model's layers that its cache does not show.
struct layer_sizes {
  std::int64_t hidden = 0;       ///< Elements in the hidden state.
  std::int64_t inner = 0;        ///< Elements in the gated activations.
  std::int64_t query_heads = 0;  ///< Query heads in a token.
};

namespace kernels::detail {

inline constexpr int most_sections = 64;

/// How attention cuts requests into sections. Only the last two members depend on anything but the model.
struct section_rule {
  /// A section's tokens are a multiple of 2 to this power.
  int shift;
  /// The most sections of any request. One long request should have two teams for every SM of a large GPU.
  int limit;
  /// The most tokens that a row of the page table can name, and the most sections that those make.
  int capacity;
  int sections;

  constexpr section_rule(const cache_shape& shape, std::int64_t table_columns)
      : shift(shape.head_size <= 128 ? 7 : 6),
        limit(static_cast<int>(
            std::clamp<std::int64_t>(256 / std::max<std::int64_t>(shape.heads, 1), 16, most_sections))),
        capacity(static_cast<int>(bounded(bounded(table_columns) * bounded(shape.page_size)))),
        sections(std::clamp((capacity + (1 << shift) - 1) >> shift, 1, limit)) {}

 private:
  /// It leaves the kernels' 32-bit tokens room for a last section.
  static constexpr std::int64_t bounded(std::int64_t count) {
    return std::clamp<std::int64_t>(count, 0, 1 << 30);
  }
};

/// `decode_layers` attends to so many tokens at a time, a tile.
inline constexpr int tile_tokens = 32;
/// It joins so many adjacent sections into a run.
inline constexpr int joined_shift = 2, joined_sections = 1 << joined_shift;

/// Its layers take turns in so many sets of results.
inline constexpr int result_sets = 3;
/// A request's parts are single sections only if a run would be more than one in so many of all the batch's tiles.
inline constexpr int fair_runs = 100;

/// The maximum and the total that follow a head's sums in a part have a whole sector of 32 bytes.
inline constexpr int total_floats = 8;

/// Where `decode_layers` keeps what in its workspace, in bytes. A counter and a row of NaN come first, and then the sets.
struct layers_room {
  static constexpr std::int64_t missing_row = 256, first_set = missing_row + 1024;
  /// The results in the first set, which starts with the hidden state.
  std::int64_t new_heads = 0, attended = 0, middle_state = 0, activations = 0, parts = 0;
  std::int64_t part_floats = 0, set_bytes = 0;

  constexpr layers_room(std::int64_t requests, const layer_sizes& sizes, const cache_shape& shape,
                        std::int64_t table_columns)
      : part_floats(sizes.query_heads * (shape.head_size + total_floats)) {
    const auto after = [&](std::int64_t start, std::int64_t columns) {
      return start + requests * columns * 2;
    };
    new_heads = after(first_set, sizes.hidden);
    attended = after(new_heads, (sizes.query_heads + 2 * shape.heads) * shape.head_size);
    middle_state = after(attended, sizes.query_heads * shape.head_size);
    activations = after(middle_state, sizes.hidden);
    parts = after(activations, sizes.inner);
    // If a request takes sections, each has more than one in joined_sections * fair_runs of the batch's tiles, but for its last.
    const std::int64_t tiles = (section_rule(shape, table_columns).capacity + tile_tokens - 1) / tile_tokens,
                       most_parts =
                           std::min(requests * std::min<std::int64_t>(tiles, most_sections),
                                    requests * most_sections / joined_sections + joined_sections * fair_runs);
    set_bytes = parts + most_parts * part_floats * 4 - first_set;
  }
};

}  // namespace kernels::detail

/// The workspace that `paged_attention` needs for so many requests and query heads, with a page table of that many columns.
constexpr std::size_t attention_workspace_bytes(std::int64_t requests, std::int64_t query_heads,
                                                const cache_shape& shape, std::int64_t table_columns) {
  const auto sections =
      static_cast<std::size_t>(kernels::detail::section_rule(shape, table_columns).sections);
  const std::size_t floats = static_cast<std::size_t>(requests) * static_cast<std::size_t>(query_heads) *
                             sections * (static_cast<std::size_t>(shape.head_size) + 1);
  return sections == 1 ? 0 : (floats + 3) / 4 * 16;
}

/// The workspace that `decode_layers` needs for so many requests, with a page table of that many columns.
constexpr std::size_t layers_workspace_bytes(std::int64_t requests, const layer_sizes& sizes,
                                             const cache_shape& shape, std::int64_t table_columns) {
  using kernels::detail::layers_room;
  const layers_room room(requests, sizes, shape, table_columns);
  return static_cast<std::size_t>(layers_room::first_set + kernels::detail::result_sets * room.set_bytes);
}

}  // namespace warpwise
