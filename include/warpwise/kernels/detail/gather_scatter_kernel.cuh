// The kernel behind gather_rows and scatter_rows for rows that are aligned to 16 bytes, or short.
//
// It treats the dense rows as one flat array of pieces, so that every lane has work and a warp's accesses
// are contiguous, whatever the row size. A thread lives for only two memory latencies, so even its address
// arithmetic shows in the bandwidth: positions are 32 bits wide, and the launcher splits what they cannot count.
#pragma once

#include <cstdint>

#include <warpwise/kernels/detail/row_move.cuh>

namespace warpwise::kernels::detail {

/// DRAM is fastest with just enough requests in flight, in address order. For 16-byte pieces that is one per
/// thread and a prefetch this far ahead; narrower ones, which cannot be prefetched, go several to a thread.
inline constexpr int row_prefetch_bytes = 3 << 20;
template <int Width>
inline constexpr int row_move_pieces = Width == 16 ? 1 : (Width == 8 ? 2 : 4);

/// Large blocks keep a long stream of 16-byte pieces in order, and small ones spread a short launch over more SMs.
inline constexpr int small_row_block = 256;
template <int Width>
inline constexpr int large_row_block = Width == 16 ? 1024 : small_row_block;

/// About what DRAM could move in the gap between two kernels.
inline constexpr int early_prefetch_bytes = 6 << 20;

/// Prefetches a block's pieces. Whoever holds the start of a contiguous run asks for all of it.
template <row_direction Direction, bool BeforeWait, class Index>
WARPWISE_DEVICE void prefetch_rows(const row_move<Index>& move, std::uint32_t piece) {
  const auto [row, column] = move.template position<16>(piece);
  const std::uint32_t split = move.source.split;
  if (row >= move.dense_rows || (threadIdx.x != 0 && column != 0 && column != split)) return;

  std::uint64_t source_row = row;
  if constexpr (Direction == row_direction::gather && BeforeWait) {
    // The previous kernel may still be writing this index. That is harmless, and warpwise-check allows it, so long as the
    // value reaches only the prefetch: no branch, no assertion, and no stack of an unoptimised build.
    if (has_assertions || !target::is_optimised) return;
    const Index guess = load(move.indices + row, relaxed<scope::device>, space::global);
    source_row = min(static_cast<std::uint64_t>(guess), move.pool_rows - 1);
  } else if constexpr (Direction == row_direction::gather) {
    if (!move.is_moved(move.indices[row])) return;
    source_row = move.indices[row];
  }
  const std::uint32_t in_part = (column < split ? split : move.pieces_per_row.value() * 16) - column;
  const std::uint32_t in_block = (blockDim.x - threadIdx.x) * 16;
  warpwise::prefetch_bulk(move.source.at(source_row, column), min(in_part, in_block));
}

/// SplitsSectors says that the rows written may share sectors of memory. Even a test for that would slow the others.
template <row_direction Direction, int Width, class Index, bool SplitsSectors>
__global__ void __launch_bounds__(large_row_block<Width>) move_rows(const row_move<Index> move) {
  constexpr bool gather = Direction == row_direction::gather;
  constexpr int pieces = row_move_pieces<Width>;
  constexpr bool prefetches = Width == 16 && target::has_bulk_copy;
  const std::uint32_t threads = Width == 16 ? blockDim.x : small_row_block;
  const std::uint32_t first_piece = blockIdx.x * pieces * threads + threadIdx.x;

  if constexpr (prefetches) {
    if (blockIdx.x < move.early_blocks) prefetch_rows<Direction, true>(move, first_piece);
  }

  // Waiting first keeps the next kernel from overlapping the previous one. That one may have written any of
  // our input while this one was starting, so no load here is read_only.
  dependency_wait();
  dependency_trigger();

  row_position place[pieces];
  Index index[pieces];
  WARPWISE_UNROLL
  for (int i = 0; i < pieces; ++i) {
    place[i] = move.template position<Width>(first_piece + i * threads);
    // Threads past the end read the last index and write nothing: cheaper than a predicate.
    index[i] = load(move.indices + min(place[i].row, move.dense_rows - 1), space::global);
  }

  if constexpr (prefetches) prefetch_rows<Direction, false>(move, first_piece + row_prefetch_bytes / Width);

  vec<char, Width> data[pieces];
  WARPWISE_UNROLL
  for (int i = 0; i < pieces; ++i) {
    // A scatter's load does not depend on its index, so both are in flight at once.
    const bool reads = gather ? move.is_moved(index[i]) : place[i].row < move.dense_rows;
    const char* from =
        move.source.at(gather ? static_cast<std::uint64_t>(index[i]) : place[i].row, place[i].column);
    data[i] = load_vec_or<Width>(reads, from, 0, space::global);
  }

  if constexpr (SplitsSectors && target::has_bulk_copy) {
    WARPWISE_UNROLL
    for (int i = 0; i < pieces; ++i) {
      if (place[i].row < move.dense_rows && move.is_moved(index[i]))
        move.fetch_shared_sectors(move.destination.at(static_cast<std::uint64_t>(index[i]), place[i].column),
                                  place[i].column, Width);
    }
  }

  WARPWISE_UNROLL
  for (int i = 0; i < pieces; ++i) {
    const bool writes =
        place[i].row < move.dense_rows && (gather ? !move.is_padding(index[i]) : move.is_moved(index[i]));
    char* to =
        move.destination.at(gather ? place[i].row : static_cast<std::uint64_t>(index[i]), place[i].column);
    store_if(writes, to, data[i], space::global);
  }
}

}  // namespace warpwise::kernels::detail
