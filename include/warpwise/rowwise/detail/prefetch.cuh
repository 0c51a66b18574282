// Brings inputs into L2, which keeps DRAM busy while blocks wait for their reductions or for the previous kernel.
#pragma once

#include <warpwise/host/matrix.cuh>
#include <warpwise/rowwise/detail/layout.cuh>

namespace warpwise::detail {

/// For one thread: a block's columns of some rows, from that row and column on.
WARPWISE_DEVICE void prefetch_part(const untyped_matrix& from, const row_plan& plan, int64_t row, int column,
                                   int rows) {
  if (from.element_bytes == 0 || from.stride == 0) return;
  if (row + rows > from.rows || (rows > 1 && from.stride != from.columns)) return;
  const char* first = from.data + (row * from.stride + column) * from.element_bytes;
  const int skipped = static_cast<int>((0 - reinterpret_cast<size_t>(first)) % 16);
  const int bytes =
      (rows * min(plan.columns_per_block, from.columns - column) * from.element_bytes - skipped) & -16;
  if (bytes > 0) prefetch_bulk(first + skipped, bytes);
}

/// Loads only leave a note, so that no branch comes between them. The compiler resolves the notes, and they take no registers.
class row_prefetcher {
 public:
  template <class Matrix>
  WARPWISE_DEVICE void note(const Matrix& values) {
    notes_ = {untyped_matrix::of(values), notes_[0], notes_[1], notes_[2], notes_[3]};
  }

  /// The block's own elements start at that row and column.
  WARPWISE_DEVICE void flush(bool is_wanted, const row_plan& plan, int64_t row, int column) {
    if constexpr (target::has_bulk_copy) {
      if (is_wanted && plan.prefetch_rows != 0 && (threadIdx.x | threadIdx.y) == 0) {
        // Otherwise every thread works the addresses out, ahead of this branch.
        const int64_t later = opaque(row) + plan.prefetch_rows;
        WARPWISE_UNROLL
        for (const untyped_matrix& each : notes_)
          prefetch_part(each, plan, later, column, static_cast<int>(blockDim.y));
      }
    }
    notes_ = {};
  }

 private:
  vec<untyped_matrix, 5> notes_{};
};

}  // namespace warpwise::detail
