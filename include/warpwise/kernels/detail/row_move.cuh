// One launch of a gather or a scatter, as its kernel sees it.
#pragma once

#include <cstdint>

#include <warpwise/kernels/detail/launching.cuh>

namespace warpwise::kernels::detail {

enum class row_direction { gather, scatter };

inline constexpr int sector_bytes = 32;

struct row_position {
  std::uint32_t row;
  std::uint32_t column;
};

/// Finds a byte of a row that may be in two parts.
template <class Byte>
struct row_locator {
  Byte* first;
  Byte* second;
  std::uint64_t first_stride;
  std::uint64_t second_stride;
  std::uint32_t split;

  // Unsigned, because the address of a bad row is computed too, though never used.
  WARPWISE_DEVICE Byte* at(std::uint64_t row, std::uint32_t column) const {
    const bool in_first = column < split;
    return (in_first ? first : second) + (in_first ? column : column - split) +
           row * (in_first ? first_stride : second_stride);
  }
};

template <class Index>
struct row_move {
  row_locator<char> destination;
  row_locator<const char> source;
  const Index* indices;
  std::uint32_t dense_rows;
  divisor pieces_per_row;
  std::uint64_t pool_rows;
  std::int64_t padding_index;
  /// How many blocks prefetch their own rows while the previous kernel finishes.
  std::uint32_t early_blocks;
  std::uint32_t row_bytes;
  /// How many rows ahead a scatter of segments prefetches, or 0.
  std::uint32_t prefetch_rows;

  template <int Width>
  WARPWISE_DEVICE row_position position(std::uint32_t piece) const {
    const std::uint32_t row = pieces_per_row.divide(piece);
    return {row, (piece - row * pieces_per_row.value()) * Width};
  }

  WARPWISE_DEVICE bool is_padding(Index index) const {
    return static_cast<std::int64_t>(index) == padding_index;
  }
  WARPWISE_DEVICE bool is_moved(Index index) const {
    return !is_padding(index) && static_cast<std::uint64_t>(index) < pool_rows;
  }

  /// Before writing some bytes of a row. L2 fills the rest of a sector from DRAM, at half the cost if it is asked to beforehand.
  WARPWISE_DEVICE void fetch_shared_sectors(const char* to, std::uint32_t column, std::uint32_t bytes) const {
    const auto fetch_if_split = [&](std::uint32_t offset) {
      const std::uint32_t at = column + offset;
      const auto inside = static_cast<int>(reinterpret_cast<std::uintptr_t>(to + offset) % sector_bytes);
      if ((at == 0 || at == destination.split || at == row_bytes) && inside != 0)
        prefetch_bulk(to + offset - inside, sector_bytes);
    };
    fetch_if_split(0);
    fetch_if_split(bytes);
  }
};

}  // namespace warpwise::kernels::detail
