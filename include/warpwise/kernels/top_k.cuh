// The k largest values of each row of a matrix, with their columns.
#pragma once

#include <warpwise/kernels/detail/candidates.cuh>
#include <warpwise/kernels/detail/shortlist.cuh>
#include <warpwise/kernels/detail/unsorted_best.cuh>
#include <warpwise/kernels/integers.cuh>

namespace warpwise {

/// For the `top_k` of a matrix.
struct top_k_options : kernel_options {
  /// Largest first. Otherwise the same values come in any order, which may differ from run to run.
  bool sorted = true;
  /// In device memory, for each row how many of its first columns count; null for all. One outside the row counts as the
  /// nearest end. A row shorter than k is followed by the index -1 and the value -inf.
  const_integers lengths{};
  /// Unless it is empty, it has a row of pages for each row of logits, and the index of column c is its slot in a paged cache:
  /// `page_table(row, c / page_size) * page_size + c % page_size`. The index is -1 if the table has no such column, if the page is negative, or if the slot is 2^31 or more.
  const_integer_matrix page_table = matrix<const int>{};
  /// The columns in a page.
  int page_size = 1;
};

namespace kernels::detail {

template <class T>
struct top_k_job {
  matrix<T> values;
  index_matrix indices;
  matrix<const T> logits;
  const_integers lengths;
  const_integer_matrix page_table;
  divisor page_size;
  bool sorted;

  WARPWISE_DEVICE int slot_of(int column) const {
    const std::int64_t number = page_size.divide(max(column, 0)), size = page_size.value();
    const int page = page_table.first.load_or(column >= 0 && number < page_table.columns,
                                              blockIdx.x * page_table.stride + number, -1);
    const std::int64_t slot = (page - number) * size + column;
    // A page of int64 that no int holds has become the largest int.
    return page >= 0 && page < INT_MAX && slot <= INT_MAX ? static_cast<int>(slot) : -1;
  }

  WARPWISE_DEVICE void put_value(int place, const candidate& each) const {
    // These two may stand for -0 and NaN.
    const bool stands_in = each.column >= 0 && (each.value == 0 || !(each.value > minus_infinity()));
    store(values.row(blockIdx.x) + place,
          load_or(stands_in, logits.row(blockIdx.x) + each.column, convert<T>(each.value), space::global),
          space::global);
  }

  /// A function that writes one place of the block's row.
  WARPWISE_DEVICE auto writer() const {
    return [this, own = indices.words.row(blockIdx.x)](int place, const candidate& each) {
      index_matrix::put(own, indices.shift, place,
                        page_table.columns != 0 ? slot_of(each.column) : each.column);
      if (values.data != nullptr) put_value(place, each);
    };
  }
};

template <class T, class Chooser = unsorted_chooser<>>
__global__ void __launch_bounds__(selecting_threads, selecting_blocks_per_sm)
    select_rows(const __grid_constant__ top_k_job<T> job) {
  auto& storage = shared_at<selection_storage>();
  const int columns = static_cast<int>(job.logits.columns), width = job.indices.columns();
  logit_row<T> row{job.logits.row(blockIdx.x), columns};
  storage.prepare();
  row_blocks::start(row.data, columns);
  if (job.lengths.words != nullptr) {
    dependency_wait();
    row.length = max(0, min(job.lengths.load_or(true, blockIdx.x, 0), columns));
  }
  const int k = min(width, row.length);
  const floor_plan plan = floor_plan::of_row<logit_row<T>>(row.length, k);
  dependency_wait(row.data, plan.sample_size, plan.samples_above, plan.is_promising ? 1 : 0);
  dependency_trigger();

  candidate_lists lists;
  bool is_listed = false;
  if (plan.is_promising) {
    const bool stays_apart = !job.sorted && Chooser::suits(k);
    const row_floor floor = list_own_part(row, plan, storage, [&]([[maybe_unused]] const row_floor& own) {
      if constexpr (target::has_cluster) {
        if (stays_apart) Chooser(storage).share_floor(own);
      }
    });
    if constexpr (target::has_cluster) {
      if (stays_apart && Chooser(storage).visit_best(k, job.writer())) return;
    }
    is_listed = gather_lists(floor, k, job.sorted, lists, storage);
  }
  if (!is_listed) {
    if (row_blocks::is_leader())
      for_own_share(width - k, [&](int i) { job.writer()(k + i, {minus_infinity(), -1}); });
    if (k == 0) return;
    plan.is_promising ? row_blocks::sync() : selecting_block::sync();
    const auto parts = segments::of_row(row.length, max(balanced_shift(row.length, k), row.width_shift),
                                        segment_summaries::most);
    summarise(row, parts, 0, storage.summaries, [](const auto&...) {});
    lists = {0, list_candidates(row, parts, k, storage)};
  }
  if (row_blocks::is_leader()) visit_best(lists, k, job.sorted, storage, job.writer());
}

}  // namespace kernels::detail

/// For each row of `logits`, its k largest values and their columns, where k is the width of `indices`, at most 2,048. Of
/// equal values the lowest column comes first, and NaN ranks as -inf. Pass `{}` for `values` to get the columns alone. The indices
/// are int32 or int64.
template <class T, class Index = int>
status top_k(const matrix<std::remove_cv_t<T>>& values, const matrix<Index>& indices, const matrix<T>& logits,
             cudaStream_t stream, const top_k_options& options = {}) {
  using namespace kernels::detail;
  using element = std::remove_cv_t<T>;
  require_float_elements<T>();
  const auto [lengths, is_wide] = options.lengths;
  const const_integer_matrix& table = options.page_table;
  const bool has_table = table.first.words != nullptr || table.rows != 0 || table.columns != 0;
  const bool wants_values = values.data != nullptr || values.rows != 0 || values.columns != 0;
  const status checked = first_error(
      {validate(values), validate(indices), validate(matrix<const T>(logits)), check_row_length(logits),
       wants_values ? check_same_shape(values, indices) : status(), check_aligned(lengths),
       require_that(indices.rows == logits.rows, "the logits and the outputs have different row counts"),
       require_that(indices.columns >= 1 && indices.columns <= most_selected, "k is not from 1 to 2,048"),
       require_that(indices.columns <= logits.columns || lengths != nullptr || logits.rows == 0,
                    "k is more than the number of columns"),
       check_integers(table.first, table.rows, table.columns, table.stride, values, indices),
       require_that(!has_table || (table.rows == logits.rows && table.columns >= 1),
                    "the page table does not have a row of pages for each row of logits"),
       require_that(options.page_size >= 1, "the page size is less than 1"),
       require_that(has_table || options.page_size == 1, "there is a page size, but no page table"),
       require_that(!overlaps(values, indices), "the values overlap the indices"),
       require_that(!overlaps(logits, values, indices), "an output overlaps the logits"),
       require_that(!overlaps(matrix{lengths, logits.rows, is_wide ? 2 : 1}, values, indices),
                    "an output overlaps the lengths")});
  if (!checked.ok() || logits.rows == 0) return checked;
  // So few are sorted in less time than it takes to leave them unsorted.
  constexpr int few = 128;
  const top_k_job<element> job{values,
                               index_matrix::of(indices),
                               logits,
                               options.lengths,
                               table,
                               divisor(static_cast<std::uint32_t>(options.page_size)),
                               options.sorted || indices.columns <= few};
  return launch_on_rows<selection_storage>(select_rows<element>, job, {logits.rows}, crowding::even, stream,
                                           options);
}

}  // namespace warpwise
