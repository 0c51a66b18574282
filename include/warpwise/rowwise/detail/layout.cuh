// How a row is dealt out to threads.
//
// A block's x is the threads that it gives to one row, and its y the rows. The lanes of a warp that share a row hold a run of its
// columns, in pieces: the first piece of each lane, then the second of each, and so on.
#pragma once

#include <cstdint>

#include <warpwise/arithmetic.cuh>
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
  /// Likewise, but the pieces start where one matrix's are aligned, and the elements before and after them are the edge.
  /// Groups of columns would straddle threads.
  peeled,
  /// A piece is one element.
  elements
};

/// ElementBytes is the size of the widest type that moves at full speed. IsComplete is the promise of `and_no_other`.
template <row_span Span, int Pieces, row_cut Cut, int ElementBytes, bool IsComplete>
struct row_layout {
  static constexpr row_span span = Span;
  static constexpr row_cut cut = Cut;
  static constexpr int element_bytes = ElementBytes;
  static constexpr bool is_complete = IsComplete;
  static constexpr int pieces = Pieces;
  static constexpr int width = Cut == row_cut::elements ? 1 : piece_width(ElementBytes);
  static constexpr int capacity = Pieces * width;
  /// Two blocks of a long row that is not in whole pieces need 80 registers a thread.
  static constexpr int most_threads = Span == row_span::lanes                              ? 256
                                      : Span == row_span::batches && Cut != row_cut::whole ? 384
                                                                                           : 512;
  /// One block of a long row loads while another waits, unless it has the SM to itself and takes the threads of both.
  static constexpr int most_threads_alone =
      Span == row_span::batches && Cut == row_cut::whole ? 2 * most_threads : most_threads;
  /// 0 leaves the registers to the compiler.
  static constexpr int least_blocks_per_sm =
      Span == row_span::batches ? 2 * most_threads / most_threads_alone : 0;

  /// A thread's elements of the edge are the first of one more piece. The compiler drops whatever is computed on its others.
  static constexpr int edges = Cut != row_cut::peeled ? 0 : Span == row_span::lanes ? 2 : 1;
  static constexpr int least_lanes = edges == 0 ? 1 : 2 * width / max(edges, 1);
  static constexpr int slots = Pieces + (edges != 0 ? 1 : 0);

  /// The elements of short rows are stored by way of shared memory, where each warp has room for them at any misalignment.
  static constexpr bool stages = Span == row_span::lanes && Cut == row_cut::elements;
  static constexpr int staging_bytes = stages ? warp_size * Pieces * ElementBytes + 16 : 0;

  WARPWISE_DEVICE static int lanes() {
    return Span == row_span::lanes ? static_cast<int>(blockDim.x) : warp_size;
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
  row_phase phase;
  int batches = 1;
  /// How many of them have room in shared memory.
  int held_batches = 0;
  bool is_cluster = false;
  /// How many rows ahead a block prefetches, or 0.
  int prefetch_rows = 0;
  /// What a block prefetches its own part of while the previous kernel ends, if anything.
  untyped_matrix early_input;
};

}  // namespace warpwise::detail
