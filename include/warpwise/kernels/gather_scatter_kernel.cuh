// The kernel behind gather_rows and scatter_rows.
//
// It treats the dense rows as one flat array of pieces, so that every lane has work and a warp's accesses
// are contiguous, whatever the row size.
#pragma once

#include <cstdint>

#include <warpwise/warpwise.cuh>

namespace warpwise::detail {

enum class row_direction { gather, scatter };

/// A place in the flat array, or a distance in it.
struct row_position {
  std::int64_t row;
  std::int64_t column;

  WARPWISE_HOST_DEVICE static row_position at(std::uint64_t byte, std::uint64_t row_bytes) {
    return {static_cast<std::int64_t>(byte / row_bytes), static_cast<std::int64_t>(byte % row_bytes)};
  }

  [[nodiscard]] WARPWISE_DEVICE row_position plus(row_position distance, std::int64_t row_bytes) const {
    const bool wraps = column + distance.column >= row_bytes;
    return {row + distance.row + (wraps ? 1 : 0), column + distance.column - (wraps ? row_bytes : 0)};
  }
};

/// Finds a byte of a row that may be in two parts.
template <class Byte>
struct row_locator {
  Byte* first;
  Byte* second;
  std::uint64_t first_stride;
  std::uint64_t second_stride;
  std::int64_t split;

  [[nodiscard]] WARPWISE_DEVICE Byte* at(std::int64_t row, std::int64_t column) const {
    const bool in_first = column < split;
    // Unsigned, because the address of a bad row is computed too, though never used.
    const std::uint64_t offset = static_cast<std::uint64_t>(row) * (in_first ? first_stride : second_stride) +
                                 (in_first ? column : column - split);
    return (in_first ? first : second) + offset;
  }
};

template <class Index>
struct row_move {
  row_locator<char> destination;
  row_locator<const char> source;
  const Index* indices;
  std::int64_t index_count;
  std::int64_t padding_index;
  std::uint64_t pool_rows;
  std::int64_t row_bytes;
  row_position piece_step;
  row_position prefetch_distance;

  /// The pool row for a dense row. Rows past the last count as padding.
  [[nodiscard]] WARPWISE_DEVICE std::int64_t slot(std::int64_t row) const {
    const Index index = load_or(row < index_count, indices + row, 0, space::global);
    return row < index_count ? static_cast<std::int64_t>(index) : padding_index;
  }

  [[nodiscard]] WARPWISE_DEVICE bool is_moved(std::int64_t slot) const {
    return slot != padding_index && static_cast<std::uint64_t>(slot) < pool_rows;
  }
};

inline constexpr int row_move_threads = 256;

/// DRAM is fastest with just enough requests in flight, in address order. For 16-byte pieces that is one per
/// thread and a prefetch this far ahead; narrower ones, which cannot be prefetched, go several to a thread.
inline constexpr int row_prefetch_bytes = 768 * 1024;
template <int Width>
inline constexpr int row_move_pieces = Width == 16 ? 1 : (Width == 8 ? 4 : 8);

/// Prefetches what a later block will load. Whoever holds the start of a contiguous run asks for all of it.
template <row_direction Direction, class Index>
WARPWISE_DEVICE void prefetch_rows(const row_move<Index>& move, row_position mine) {
  const auto [row, column] = mine.plus(move.prefetch_distance, move.row_bytes);
  if (row >= move.index_count || !(threadIdx.x == 0 || column == 0 || column == move.source.split)) return;

  const std::int64_t in_part = (column < move.source.split ? move.source.split : move.row_bytes) - column;
  const std::int64_t in_block = std::int64_t{row_move_threads - threadIdx.x} * 16;
  const std::int64_t from = Direction == row_direction::gather ? move.slot(row) : row;
  if (Direction == row_direction::scatter || move.is_moved(from)) {
    warpwise::prefetch_bulk(move.source.at(from, column), static_cast<unsigned>(min(in_part, in_block)));
  }
}

template <row_direction Direction, int Width, class Index>
__global__ void __launch_bounds__(row_move_threads) move_rows(const row_move<Index> move) {
  constexpr bool gather = Direction == row_direction::gather;
  constexpr int pieces = row_move_pieces<Width>;

  const std::uint64_t first_piece = std::uint64_t{blockIdx.x} * pieces * row_move_threads + threadIdx.x;
  row_position place[pieces] = {row_position::at(first_piece * Width, move.row_bytes)};
  WARPWISE_UNROLL
  for (int i = 1; i < pieces; ++i) place[i] = place[i - 1].plus(move.piece_step, move.row_bytes);

  // Waiting first keeps the next kernel from overlapping the previous one. That one may have written any of
  // our input while this one was starting, so no load here is read_only.
  dependency_wait();
  dependency_trigger();

  std::int64_t slot[pieces];
  WARPWISE_UNROLL
  for (int i = 0; i < pieces; ++i) slot[i] = move.slot(place[i].row);

  if constexpr (Width == 16 && target::has_bulk_copy) prefetch_rows<Direction>(move, place[0]);

  vec<char, Width> data[pieces];
  WARPWISE_UNROLL
  for (int i = 0; i < pieces; ++i) {
    // A scatter's load does not depend on its index, so both are in flight at once.
    const bool reads = gather ? move.is_moved(slot[i]) : place[i].row < move.index_count;
    const char* from = move.source.at(gather ? slot[i] : place[i].row, place[i].column);
    data[i] = load_vec_or<Width>(reads, from, 0, space::global);
  }

  WARPWISE_UNROLL
  for (int i = 0; i < pieces; ++i) {
    const bool writes = gather ? slot[i] != move.padding_index : move.is_moved(slot[i]);
    char* to = move.destination.at(gather ? place[i].row : slot[i], place[i].column);
    store_if(writes, to, data[i], space::global);
  }
}

}  // namespace warpwise::detail
