// The kernel behind gather_rows and scatter_rows for rows that share too little alignment for wide pieces.
//
// A warp takes a segment of a row, which is one batch of `copy`.
#pragma once

#include <cstdint>

#include <warpwise/kernels/detail/row_move.cuh>

namespace warpwise::kernels::detail {

/// With smaller blocks, the GPU cannot start them as fast as memory serves them.
inline constexpr int shifted_row_block = 256;
inline constexpr int segment_bytes = 1024;
inline constexpr int segment_prefetch_bytes = 1 << 20;

/// How a row is cut into segments. None spans the place where either side goes on in its second part.
struct row_segments {
  std::uint32_t split;
  std::uint32_t row_bytes;

  WARPWISE_HOST_DEVICE static std::uint32_t count_for(std::uint32_t bytes) {
    return (bytes + segment_bytes - 1) / segment_bytes;
  }
  WARPWISE_HOST_DEVICE std::uint32_t count() const { return count_for(split) + count_for(row_bytes - split); }

  WARPWISE_DEVICE std::uint32_t start(std::uint32_t segment) const {
    return segment < count_for(split) ? segment * segment_bytes
                                      : split + (segment - count_for(split)) * segment_bytes;
  }
  WARPWISE_DEVICE int bytes_from(std::uint32_t column) const {
    return min(static_cast<int>((column < split ? split : row_bytes) - column), segment_bytes);
  }
};

/// A scatter's source is read in order, so a warp asks for its segment of a later row.
template <class Index>
WARPWISE_DEVICE void prefetch_segment(const row_move<Index>& move, std::uint32_t row, std::uint32_t column,
                                      int bytes) {
  if (move.prefetch_rows == 0 || row + move.prefetch_rows >= move.dense_rows) return;
  const char* first = move.source.at(row + move.prefetch_rows, column);
  const auto skipped = static_cast<int>((0 - reinterpret_cast<std::uintptr_t>(first)) % 16);
  if (bytes - skipped >= 16) prefetch_bulk(first + skipped, (bytes - skipped) & -16);
}

/// The pieces of `move` are segments.
template <row_direction Direction, class Index>
__global__ void __launch_bounds__(shifted_row_block)
    move_shifted_rows(const row_move<Index> move, const row_segments segments) {
  constexpr bool gather = Direction == row_direction::gather;
  dependency_wait();
  dependency_trigger();

  const auto [row, segment] =
      move.template position<1>(blockIdx.x * (shifted_row_block / warp_size) + warp_id());
  if (row >= move.dense_rows) return;
  const Index index = load(move.indices + row, space::global);
  const std::uint32_t column = segments.start(segment);
  const int bytes = segments.bytes_from(column);
  if constexpr (!gather && target::has_bulk_copy) {
    if (lane_id() == 0) prefetch_segment(move, row, column, bytes);
  }
  char* to = move.destination.at(gather ? row : static_cast<std::uint64_t>(index), column);
  if (move.is_moved(index)) {
    if (!gather && lane_id() == 0) move.fetch_shared_sectors(to, column, bytes);
    copy(warp{}, to, move.source.at(gather ? static_cast<std::uint64_t>(index) : row, column), bytes,
         from(space::global), warpwise::to(space::global));
  } else if (gather && !move.is_padding(index)) {
    fill(warp{}, to, 0, bytes);
  }
}

}  // namespace warpwise::kernels::detail
