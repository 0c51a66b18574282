// How a row is dealt out to threads.
//
// A block's x is the threads that it gives to one row, and its y the rows. The columns that one warp holds at a time are a tile. Its
// lanes hold the tile in pieces: the first piece of each lane, then the second of each, and so on.
//
// A row's length alone decides its tiles, whatever the number of rows and their alignment. That is why a reduction gives the same bits
// in any batch.
#pragma once

#include <cstdint>

#include <warpwise/math.cuh>
#include <warpwise/rowwise/shape.cuh>
#include <warpwise/warpwise.cuh>

namespace warpwise::detail {

/// The same bits, of which the compiler knows nothing. It costs no instruction.
template <class T>
WARPWISE_DEVICE T opaque(const T& value) {
  return choose(1, value, value);
}

enum class row_span {
  /// A power of two of lanes, up to a warp.
  lanes,
  /// Whole warps of a block. Without a reduction of the whole row, any number of blocks.
  warps,
  /// The same, or a cluster; and in several batches if those cannot hold it.
  batches
};

enum class row_cut {
  /// The rows that the launcher knows of are made of whole, aligned pieces. Any other is right, but moves an element at a time.
  whole,
  /// A piece is one element.
  elements,
  /// Likewise, but a thread's elements are adjacent. It suits short rows of odd lengths, but groups of columns would straddle threads.
  runs
};

/// ElementBytes is the size of the widest type that moves at full speed. IsComplete is the promise of `and_no_other`.
template <row_span Span, int Pieces, row_cut Cut, int ElementBytes, bool IsComplete>
struct row_layout {
  static constexpr row_span span = Span;
  static constexpr row_cut cut = Cut;
  static constexpr int element_bytes = ElementBytes;
  static constexpr bool is_complete = IsComplete;
  static constexpr int pieces = Pieces;
  static constexpr int whole_width = piece_width(ElementBytes);
  static constexpr int width = Cut == row_cut::whole ? whole_width : 1;
  static constexpr int capacity = Pieces * width;
  static constexpr int tile_columns = warp_size * capacity;
  /// A long row that is not in whole pieces needs more registers in each thread.
  static constexpr int most_threads = Span == row_span::lanes                              ? 256
                                      : Span == row_span::batches && Cut != row_cut::whole ? 384
                                                                                           : 512;
  /// One block of a long row loads while another waits, unless it has the SM to itself and takes the threads of both.
  static constexpr int most_threads_alone =
      Span == row_span::batches && Cut == row_cut::whole ? 2 * most_threads : most_threads;
  /// 0 leaves the registers to the compiler.
  static constexpr int least_blocks_per_sm = Span != row_span::batches ? 0 : Cut == row_cut::whole ? 1 : 2;

  /// Each warp's room in dynamic shared memory: for its short rows at any misalignment, and for a whole piece of floats in each lane.
  static constexpr int staging_bytes =
      max(Span == row_span::lanes && width == 1 ? tile_columns * ElementBytes + 16 : 0,
          Cut == row_cut::elements ? warp_size * whole_width * 4 : 0);
  /// What a tile of a long row takes while it waits in shared memory. Elements keep their misalignment there.
  static constexpr int kept_tile_bytes = tile_columns * ElementBytes + (width == 1 ? 16 : 0);

  WARPWISE_DEVICE static int lanes() {
    return Span == row_span::lanes ? static_cast<int>(blockDim.x) : warp_size;
  }

  /// The lanes that share the caller's row.
  WARPWISE_DEVICE static lane_mask row_lanes() {
    return ~0U >> (warp_size - lanes()) << (lane_id() & -lanes());
  }

  /// How many elements of the warp's other rows come before the caller's row, if each row has that many.
  WARPWISE_DEVICE static int above(int columns) {
    return Span == row_span::lanes ? (lane_id() >> last_lane(blockDim.x)) * columns : 0;
  }
};

/// In the place of the declared matrices after `and_no_other`, when the kernel takes the shapes on trust.
struct nothing_declared {};

template <class Layout>
using declared_for = conditional<Layout::is_complete, nothing_declared, declared_matrices>;

/// What the launcher has chosen beside the shape of the launch.
struct row_plan {
  std::int64_t rows = 0;
  int columns = 0;
  float inverse_columns = 0;
  divisor blocks_per_row;
  int columns_per_block = 0;
  int batches = 1;
  /// How many of them have room in shared memory.
  int held_batches = 0;
  /// A long row has so many tiles. Their summaries are at this offset in dynamic shared memory, with room for so many in each section.
  int tiles = 0;
  int entries_offset = 0;
  int section_entries = 0;
  /// In batches, a row has 2^cluster_shift blocks.
  int cluster_shift = 0;
  /// How many rows ahead a block prefetches, or 0.
  int prefetch_rows = 0;
  /// What a block prefetches its own part of while the previous kernel ends, if anything.
  untyped_matrix early_input;
};

}  // namespace warpwise::detail
