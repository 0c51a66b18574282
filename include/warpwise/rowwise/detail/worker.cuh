// One thread's work on its row: all the state behind a formula's `row`.
#pragma once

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
  WARPWISE_DEVICE row_share<Layout> share() const { return share_of(passes_.batch()); }

  WARPWISE_DEVICE void prefetch_own_input() const {
    if constexpr (Layout::span == row_span::batches && target::has_bulk_copy) {
      if (threadIdx.x == 0) prefetch_part(plan_.early_input, plan_, index(), block_column_, 1);
    }
  }

  /// How many of the first `columns` elements this row of the matrix has. A transposed matrix has a column for each row.
  template <class T>
  WARPWISE_DEVICE int length_of(const matrix<T>& values, int columns, bool is_transposed = false) {
    const std::int64_t height = is_transposed ? values.columns : values.rows,
                       breadth = is_transposed ? values.rows : values.columns;
    if constexpr (Layout::is_complete) {
      WARPWISE_DETAIL_ASSERT(height >= plan_.rows && breadth >= columns,
                             "after and_no_other, a matrix has only %lld rows and %lld columns",
                             int64_t{values.rows}, int64_t{values.columns});
    } else if (height != plan_.rows || breadth != columns) {
      if (follows_real_branches() && !is_declared(values, declared_))
        WARPWISE_DETAIL_STOP(
            "a formula accesses a matrix whose rows or columns do not match its shape; if that is meant, "
            "declare the matrix with shape.with(matrix)");
      return index() < height ? static_cast<int>(min<std::int64_t>(breadth, columns)) : 0;
    }
    return columns;
  }

  template <class T>
  WARPWISE_DEVICE int length_of(const matrix<T>& values) {
    return length_of(values, plan_.columns);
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

  template <class T>
  WARPWISE_DEVICE held<remove_cv<T>> load_matrix(const matrix<T>& values, T* row) {
    prefetcher_.note(values);
    // Whatever the reductions give, this is the same load in every pass.
    const bool is_first = is_first_step_;
    is_first_step_ = false;
    return load<alignof(T)>(row, unstored_length(row, length_of(values)), is_first);
  }

  template <int Alignment, class T>
  WARPWISE_DEVICE held<T> load(const T* row, int length, bool may_keep = false) {
    const int count = passes_.loads() ? min(length, plan_.columns) : 0;
    constexpr bool can_keep = Layout::span == row_span::batches && sizeof(vec<T, Layout::width>) == 16;
    const bool is_kept = can_keep && may_keep && passes_.batch() < plan_.held_batches;
    return share().template load<Alignment>(row, count, is_kept, [&] {
      if constexpr (can_keep) {
        if (passes_.is_first_run()) {
          fetch_batches(row, count);
          wait_async<1>(thread{});
        } else {
          wait_async<0>(thread{});
        }
      }
      return [&](int i) {
        return load_vec<Layout::width>(kept<T>(passes_.batch(), i), space::shared, aligned<16>);
      };
    });
  }

  template <int Alignment, class T>
  WARPWISE_DEVICE void store(T* row, int length, const held<T>& values) {
    note_store(row, length);
    if (stores()) share().template store<Alignment>(row, min(length, plan_.columns), values);
  }

  template <class Reduction, class Values>
  WARPWISE_DEVICE auto reduce(const Reduction& reduction, const Values& values) {
    // Only a formula that waits for reductions gains by it.
    prefetcher_.flush(passes_.is_first_run(), plan_, index(), block_column_);
    is_first_step_ = false;
    return passes_.reduce(team_, reduction, [&] { return reduction.of(share(), values); });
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

  WARPWISE_DEVICE row_share<Layout> share_of(int batch) const {
    const int head = Layout::edges != 0 ? plan_.phase.template head_of<Layout::width>(index()) : 0;
    if constexpr (Layout::span == row_span::lanes) {
      return {head, static_cast<int>(threadIdx.x) * Layout::width, plan_.columns};
    } else {
      const unsigned lane = threadIdx.x % warp_size, before = batch * blockDim.x + threadIdx.x - lane;
      return {head, block_column_ + static_cast<int>(before * Layout::capacity + lane * Layout::width),
              plan_.columns};
    }
  }

  /// Each thread has places of its own in shared memory, so none waits for another.
  template <class T>
  WARPWISE_DEVICE static T* kept(int batch, int piece) {
    const unsigned lane = threadIdx.x % warp_size, before = batch * blockDim.x + threadIdx.x - lane;
    return &shared_at<T>((before * Layout::pieces + piece * warp_size + lane) * 16);
  }

  /// All at once, so that the row waits for memory only once. The first can be waited for alone.
  template <class T>
  WARPWISE_DEVICE void fetch_batches(const T* row, int count) const {
    WARPWISE_NO_UNROLL
    for (int batch = 0; batch < plan_.held_batches; ++batch) {
      const row_share<Layout> own = share_of(batch);
      WARPWISE_UNROLL
      for (int i = 0; i < Layout::pieces; ++i)
        copy_async_or_zero(own.column(i) < own.end_within(count), thread{}, kept<T>(batch, i),
                           row + own.column(0) + i * own.step(), bytes<16>, aligned<16>);
      if (batch == 0) commit_async();
    }
    commit_async();
  }

  const row_plan& plan_;
  const declared_for<Layout>& declared_;
  row_team<Layout> team_;
  conditional<Layout::span == row_span::batches, repeated_passes, single_pass> passes_;
  row_prefetcher prefetcher_;
  /// Only short rows can be too many for 32 bits.
  conditional<Layout::span == row_span::lanes, std::uint64_t, unsigned> index_;
  int block_column_ = 0;
  bool is_first_step_ = true;
  stored_ranges<> stored_;
  bool has_reloaded_ = false;
};

}  // namespace warpwise::detail
