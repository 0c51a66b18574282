// The kernel behind gather_rows and scatter_rows for rows that share too little alignment for wide pieces.
//
// A warp takes a segment of a row. It loads aligned vectors of the source, shifts their bytes in registers, and stores
// aligned vectors of the destination. Both ends go byte by byte, so nothing outside the row is read or written.
#pragma once

#include <cstdint>

#include <warpwise/kernels/row_move.cuh>

namespace warpwise::detail {

/// With smaller blocks, the GPU cannot start them as fast as memory serves them.
inline constexpr int shifted_row_block = 256;
inline constexpr int segment_vectors_per_lane = 2;
inline constexpr int segment_bytes = segment_vectors_per_lane * warp_size * 16;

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

using vector_words = vec<unsigned, 4>;

/// The 16 bytes that start `shift` bytes into `low`, and go on in `high`.
WARPWISE_DEVICE vector_words shifted(const vector_words& low, const vector_words& high, int shift) {
  unsigned words[] = {low[0], low[1], low[2], low[3], high[0], high[1], high[2], high[3]};
  // By selects, since a run-time index would move the words to local memory.
  WARPWISE_UNROLL
  for (int i = 0; i < 6; ++i) words[i] = (shift & 8) != 0 ? words[i + 2] : words[i];
  WARPWISE_UNROLL
  for (int i = 0; i < 5; ++i) words[i] = (shift & 4) != 0 ? words[i + 1] : words[i];
  vector_words result;
  WARPWISE_UNROLL
  for (int i = 0; i < 4; ++i) result[i] = __funnelshift_r(words[i], words[i + 1], 8 * shift);
  return result;
}

/// Every load is in flight before the first store. Each end is under 32 bytes, so a lane has at most one byte of it.
WARPWISE_DEVICE void copy_segment(char* to, const char* from, int bytes) {
  const auto to_alignment = static_cast<int>((0 - reinterpret_cast<std::uintptr_t>(to)) % 16);
  const auto shift = static_cast<int>((reinterpret_cast<std::uintptr_t>(from) + to_alignment) % 16);
  const int head = min(shift > to_alignment ? to_alignment + 16 : to_alignment, bytes);
  const int vectors = max((bytes - head + shift) / 16 - 1, 0);
  const int lane = lane_id();
  const int in_tail = head + 16 * vectors + lane;
  const auto* source = reinterpret_cast<const unsigned*>(from + head - shift) + 4 * lane;
  auto* destination = reinterpret_cast<unsigned*>(to + head) + 4 * lane;

  vector_words low[segment_vectors_per_lane], high[segment_vectors_per_lane];
  WARPWISE_UNROLL
  for (int i = 0; i < segment_vectors_per_lane; ++i) {
    const bool moves = i * warp_size + lane < vectors;
    low[i] = load_vec_or<4>(moves, source + 4 * i * warp_size, 0, space::global);
    high[i] = load_vec_or<4>(moves, source + 4 * i * warp_size + 4, 0, space::global);
  }
  const char head_byte = load_or(lane < head, from + lane, 0, space::global);
  const char tail_byte = load_or(in_tail < bytes, from + in_tail, 0, space::global);

  WARPWISE_UNROLL
  for (int i = 0; i < segment_vectors_per_lane; ++i) {
    store_if(i * warp_size + lane < vectors, destination + 4 * i * warp_size, shifted(low[i], high[i], shift),
             space::global);
  }
  store_if(lane < head, to + lane, head_byte, space::global);
  store_if(in_tail < bytes, to + in_tail, tail_byte, space::global);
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
  char* to = move.destination.at(gather ? row : static_cast<std::uint64_t>(index), column);
  if (move.is_moved(index)) {
    copy_segment(to, move.source.at(gather ? static_cast<std::uint64_t>(index) : row, column), bytes);
  } else if (gather && !move.is_padding(index)) {
    fill(warp{}, to, 0, bytes);
  }
}

}  // namespace warpwise::detail
