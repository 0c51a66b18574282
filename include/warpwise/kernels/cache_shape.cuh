// The sizes of a paged cache, and the workspace that attention to it needs. Code with no CUDA in it may include this.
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

namespace kernels::detail {

inline constexpr int most_sections = 64;

/// How attention cuts requests into sections. Only the last two members depend on anything but the model.
struct section_rule {
  /// A section's tokens are a multiple of 2 to this power.
  int shift;
  /// The most sections of any request. One long request should have two blocks for every SM of a large GPU.
  int limit;
  /// The most tokens that a row of the page table can name, and the most sections that those make.
  int capacity;
  int sections;

  constexpr section_rule(const cache_shape& shape, std::int64_t table_columns)
      : shift(shape.head_size == 64 ? 7 : 6),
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

}  // namespace warpwise
