// Brings a later block's inputs into L2, which keeps DRAM busy while blocks wait for their reductions.
#pragma once

#include <warpwise/host/matrix.cuh>
#include <warpwise/rowwise/detail/layout.cuh>

namespace warpwise::detail {

/// Loads only leave a note, so that no branch comes between them. The compiler resolves the notes, and they take no registers.
class row_prefetcher {
 public:
  template <class T>
  WARPWISE_DEVICE void note(const matrix<T>& values) {
    notes_ = {input{reinterpret_cast<const char*>(values.data), values.rows, values.stride,
                    static_cast<int>(values.columns), sizeof(T)},
              notes_[0], notes_[1]};
  }

  /// The block's own elements start at that row and column.
  WARPWISE_DEVICE void flush(bool is_wanted, const row_plan& plan, int64_t row, int column) {
    if constexpr (target::has_bulk_copy) {
      if (is_wanted && plan.prefetch_rows != 0 && (threadIdx.x | threadIdx.y) == 0) {
        // Otherwise every thread works the addresses out, ahead of this branch.
        const int64_t later = opaque(row) + plan.prefetch_rows;
        WARPWISE_UNROLL
        for (const input& each : notes_)
          if (each.element_bytes != 0) start(each, plan, later, column);
      }
    }
    notes_ = {};
  }

 private:
  struct input {
    const char* data;
    int64_t rows;
    int64_t stride;
    int columns;
    int element_bytes;
  };

  WARPWISE_DEVICE static void start(const input& from, const row_plan& plan, int64_t row, int column) {
    const int rows = static_cast<int>(blockDim.y);
    if (row + rows > from.rows || (rows > 1 && from.stride != from.columns)) return;
    const char* first = from.data + (row * from.stride + column) * from.element_bytes;
    const int skipped = static_cast<int>((0 - reinterpret_cast<size_t>(first)) % 16);
    const int bytes =
        (rows * min(plan.columns_per_block, from.columns - column) * from.element_bytes - skipped) & -16;
    if (bytes > 0) prefetch_bulk(first + skipped, bytes);
  }

  vec<input, 3> notes_{};
};

}  // namespace warpwise::detail
