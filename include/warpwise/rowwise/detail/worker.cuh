// One thread's work on its row: all the state behind a formula's `row`.
#pragma once

#include <warpwise/rowwise/block_scales.cuh>
#include <warpwise/rowwise/detail/kept_tiles.cuh>
#include <warpwise/rowwise/detail/passes.cuh>
#include <warpwise/rowwise/detail/prefetch.cuh>
#include <warpwise/rowwise/detail/rules.cuh>
#include <warpwise/rowwise/detail/share.cuh>

namespace warpwise::detail {

template <class Layout>
class row_worker {
 public:
  template <class T>
  using held = typename row_share<Layout>::template held<T>;

  WARPWISE_DEVICE row_worker(const row_plan& plan, const declared_for<Layout>& declared)
      : plan_(plan), declared_(declared), team_(plan), passes_(plan) {
    if constexpr (Layout::span == row_span::lanes) {
      index_ = std::uint64_t{blockIdx.x} * blockDim.y + threadIdx.y;
    } else {
      const unsigned rows_before = plan.blocks_per_row.divide(blockIdx.x);
      block_column_ =
          static_cast<int>(blockIdx.x - rows_before * plan.blocks_per_row.value()) * plan.columns_per_block;
      index_ = rows_before * blockDim.y + threadIdx.y;
    }
  }

  WARPWISE_DEVICE const row_plan& plan() const { return plan_; }
  WARPWISE_DEVICE std::int64_t index() const { return static_cast<std::int64_t>(index_); }
  WARPWISE_DEVICE bool stores() const { return passes_.stores(); }
  WARPWISE_DEVICE row_share<Layout> share() const { return {tile_start(), plan_.columns}; }

  WARPWISE_DEVICE void prefetch_own_input() const {
    if constexpr (Layout::span == row_span::batches && target::has_bulk_copy) {
      if (threadIdx.x == 0) prefetch_part(plan_.early_input, plan_, index(), block_column_, 1);
    }
  }

  /// How many of the first `columns` elements this row of the matrix has. A transposed matrix has a column for each row.
  template <class Matrix>
  WARPWISE_DEVICE int length_of(const Matrix& values, int columns, bool is_transposed = false) {
    const std::int64_t height = is_transposed ? values.columns : values.rows,
                       breadth = is_transposed ? values.rows : values.columns;
    if constexpr (Layout::is_complete) {
      WARPWISE_DETAIL_ASSERT(height >= plan_.rows && breadth >= columns,
                             "after and_no_other, a matrix has only %lld rows and %lld columns",
                             int64_t{values.rows}, int64_t{values.columns});
    } else if (height != plan_.rows || breadth != columns) {
      require_declared(values);
      return index() < height ? static_cast<int>(min<std::int64_t>(breadth, columns)) : 0;
    }
    return columns;
  }

  template <class Matrix>
  WARPWISE_DEVICE int length_of(const Matrix& values) {
    return length_of(values, plan_.columns);
  }

  /// The same for the row that an index names, in a matrix of any height.
  template <class Matrix>
  WARPWISE_DEVICE int length_at(const Matrix& values, std::int64_t row) {
    if (values.columns != plan_.columns) require_declared(values);
    const bool exists = static_cast<uint64_t>(row) < static_cast<uint64_t>(values.rows);
    return exists ? static_cast<int>(min<std::int64_t>(values.columns, plan_.columns)) : 0;
  }

  /// Stops the kernel unless the shape was given this matrix, whose rows or columns differ from the shape's.
  template <class Matrix>
  WARPWISE_DEVICE void require_declared([[maybe_unused]] const Matrix& values) const {
    if constexpr (!Layout::is_complete) {
      if (follows_real_branches() && !is_declared(values, declared_))
        WARPWISE_DETAIL_STOP(
            "a formula accesses a matrix whose rows or columns do not match its shape; if that is meant, "
            "declare the matrix with shape.with(matrix)");
    }
  }

  /// Stops the kernel unless the scales suit the shape.
  template <class Scales>
  WARPWISE_DEVICE void require_suitable([[maybe_unused]] const Scales& scales) const {
    if constexpr (!Layout::is_complete || has_assertions) {
      if (follows_real_branches() &&
          !(has_whole_blocks(scales, plan_.columns) && has_shape_for(scales, plan_.rows, plan_.columns)))
        WARPWISE_DETAIL_STOP(
            "a formula stores scales that do not suit its shape; validate(scales, values) says why");
    }
  }

  template <class T>
  WARPWISE_DEVICE void note_store(const T* row, int length) {
    stored_.note(byte_range::of(row, min(length, plan_.columns)));
  }

  /// How many elements may be loaded: none if the formula has stored any of them.
  template <class T>
  WARPWISE_DEVICE int unstored_length(const T* row, int length) {
    has_reloaded_ |= stored_.meets(byte_range::of(row, min(length, plan_.columns)));
    return has_reloaded_ ? 0 : length;
  }

  template <class Matrix>
  WARPWISE_DEVICE void note_for_prefetch(const Matrix& values) {
    prefetcher_.note(values);
  }

  template <class Matrix, class T>
  WARPWISE_DEVICE held<remove_cv<T>> load_matrix(const Matrix& values, T* row) {
    note_for_prefetch(values);
    // Whatever the reductions give, this is the same load in every pass.
    const bool is_first = is_first_step_;
    is_first_step_ = false;
    return load<alignof(T)>(row, unstored_length(row, length_of(values)), is_first);
  }

  template <int Alignment, class T>
  WARPWISE_DEVICE held<T> load(const T* row, int length, bool may_keep = false) {
    const int count = passes_.loads() ? min(length, plan_.columns) : 0;
    if constexpr (Layout::span == row_span::batches && kept_tiles<Layout, T>::suit) {
      const bool is_kept = may_keep && passes_.batch() < plan_.held_batches;
      return share().template load<Alignment>(row, count, is_kept, [&] {
        const kept_tiles<Layout, T> tiles(row, count, team_);
        if (passes_.is_first_run()) tiles.fetch(plan_.held_batches);
        return tiles.wait_for(passes_.batch(), passes_.is_first_run());
      });
    } else {
      return share().template load<Alignment>(row, count, false,
                                              [] { return static_cast<const T*>(nullptr); });
    }
  }

  template <int Alignment, class T>
  WARPWISE_DEVICE void store(T* row, int length, const held<T>& values) const {
    share().template store<Alignment>(row, min(length, plan_.columns), values);
  }

  template <class Reduction, class Values>
  WARPWISE_DEVICE auto reduce(const Reduction& reduction, const Values& values) {
    // Only a formula that waits for reductions gains by it.
    prefetcher_.flush(passes_.is_first_run(), plan_, index(), block_column_);
    is_first_step_ = false;
    return passes_.reduce(team_, reduction, share(), values);
  }

  /// After each run of the formula. False once the row is done.
  WARPWISE_DEVICE bool advance() {
    // Here and not at the load, where a way out would cost registers.
    if (has_reloaded_ && follows_real_branches())
      WARPWISE_DETAIL_STOP("a formula loads what it has stored; use the values that store returns");
    has_reloaded_ = false;
    // Otherwise every address of the row is worked out before the first run, and holds registers to the last.
    if constexpr (Layout::span == row_span::batches) index_ = opaque(index_);
    is_first_step_ = true;
    stored_ = {};
    prefetcher_ = {};
    return passes_.advance();
  }

 private:
  /// Before the last pass some reductions give 0, so the formula may take a branch that it never should, and break a rule there.
  WARPWISE_DEVICE bool follows_real_branches() const { return passes_.stores(); }

  WARPWISE_DEVICE int tile_start() const {
    if constexpr (Layout::span == row_span::lanes) {
      return 0;
    } else if constexpr (Layout::span == row_span::warps) {
      return block_column_ + static_cast<int>((threadIdx.x - threadIdx.x % warp_size) * Layout::capacity);
    } else {
      return team_.tile_start(passes_.batch());
    }
  }

  const row_plan& plan_;
  const declared_for<Layout>& declared_;
  conditional<Layout::span == row_span::batches, long_team<Layout>, block_team<Layout>> team_;
  conditional<Layout::span == row_span::batches, repeated_passes, single_pass> passes_;
  row_prefetcher prefetcher_;
  /// Only short rows can be too many for 32 bits.
  conditional<Layout::span == row_span::lanes, std::uint64_t, unsigned> index_;
  /// The tiles of a long row take turns among its blocks, so there this only says what the block prefetches.
  int block_column_ = 0;
  bool is_first_step_ = true;
  stored_ranges<> stored_;
  bool has_reloaded_ = false;
};

}  // namespace warpwise::detail
