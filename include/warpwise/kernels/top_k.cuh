// The k largest values of each row of a matrix, with their columns.
#pragma once

#include <warpwise/kernels/detail/estimate.cuh>
#include <warpwise/kernels/integers.cuh>

namespace warpwise {

/// For the `top_k` of a matrix.
struct top_k_options : kernel_options {
  /// Largest first. Otherwise the same values come in any order, which may differ from run to run.
  bool sorted = true;
  /// In device memory, for each row how many of its first columns count; null for all. One outside the row counts as the
  /// nearest end. A row shorter than k is followed by the index -1 and the value -inf.
  const_integers lengths{};
};

namespace kernels::detail {

template <class T>
struct top_k_job {
  matrix<T> values;
  index_matrix indices;
  matrix<const T> logits;
  const_integers lengths;
  bool sorted;
};

template <class T>
struct top_k_output {
  const T* logits;
  T* values;
  int* indices;
  int index_shift;

  WARPWISE_DEVICE void put(int place, float value, int column) const {
    index_matrix::put(indices, index_shift, place, column);
    if (values == nullptr) return;
    // These two may stand for -0 and NaN.
    const bool stands_in = column >= 0 && (value == 0 || !(value > minus_infinity()));
    store(values + place, load_or(stands_in, logits + column, convert<T>(value), space::global),
          space::global);
  }
};

template <int K, class T>
WARPWISE_DEVICE void write_sorted(const top_k_output<T>& out, int k, int count, selection_storage& storage) {
  const auto best = top_k<K>(selecting_block{}, candidate_items(storage, count), k, storage.sorting<K>());
  WARPWISE_UNROLL
  for (int i = 0; i < best.size(); ++i)
    if (const int place = selecting_block::rank() * best.size() + i; place < k)
      out.put(place, best[i].value, best[i].index);
}

template <class T>
WARPWISE_DEVICE void write_unsorted(const top_k_output<T>& out, int k, int count,
                                    selection_storage& storage) {
  const auto candidates = candidate_items(storage, count);
  const cutoff<float> found = top_cutoff(selecting_block{}, candidates, k, k, storage.choosing.scratch);
  candidates.each([&](float value, int column) {
    if (found.admits(value, column))
      out.put(fetch_add(&storage.lengths.written, 1, relaxed<scope::block>, space::shared), value, column);
  });
}

/// The estimate slows the rows that do not use it by a twentieth, so it has a kernel of its own.
template <class T, bool MayEstimate>
__global__ void __launch_bounds__(selecting_threads, selecting_blocks_per_sm)
    select_rows(const top_k_job<T> job) {
  auto& storage = shared_at<selection_storage>();
  storage.prepare();
  row_blocks::start<MayEstimate>(job.logits);
  const std::int64_t at = blockIdx.x;
  const int columns = static_cast<int>(job.logits.columns), width = job.indices.columns();
  const auto [lengths, is_wide] = job.lengths;
  const int length = max(
      0,
      min(load_integer_or(lengths != nullptr, lengths + (is_wide ? 2 * at : at), is_wide, columns), columns));
  const logit_row<T> row{job.logits.row(at), length, nullptr};
  const top_k_output<T> out{row.data, job.values.data == nullptr ? nullptr : job.values.row(at),
                            job.indices.words.row(at), job.indices.shift};
  const int k = min(width, length);
  if (row_blocks::is_leader()) for_own_share(width - k, [&](int i) { out.put(k + i, minus_infinity(), -1); });
  if (k == 0) return;

  const int estimated =
      MayEstimate && suits_estimate(length, k, row_blocks::count()) ? list_by_estimate(row, k, storage) : 0;
  int count = estimated;
  if (estimated == 0) {
    const auto parts =
        segments::of_row(length, max(balanced_shift(length, k), row.width_shift), segment_summaries::most);
    summarise(row, parts, 0, storage.summaries);
    count = list_candidates(row, parts, k, storage);
  }
  if (row_blocks::is_leader()) {
    if (!job.sorted) {
      write_unsorted(out, k, count, storage);
    } else if (k <= selecting_threads) {
      write_sorted<selecting_threads>(out, k, count, storage);
    } else {
      write_sorted<most_selected>(out, k, count, storage);
    }
  }
  if (estimated != 0) row_blocks::finish_leaving();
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
  const bool wants_values = values.data != nullptr || values.rows != 0 || values.columns != 0;
  const status checked = first_error(
      {validate(values), validate(indices), validate(matrix<const T>(logits)), check_row_length(logits),
       wants_values ? check_same_shape(values, indices) : status(), check_aligned(lengths),
       require_that(indices.rows == logits.rows, "the logits and the outputs have different row counts"),
       require_that(indices.columns >= 1 && indices.columns <= most_selected, "k is not from 1 to 2,048"),
       require_that(indices.columns <= logits.columns || lengths != nullptr,
                    "k is more than the number of columns"),
       require_that(!overlaps(values, indices), "the values overlap the indices"),
       require_that(!overlaps(logits, values, indices), "an output overlaps the logits"),
       require_that(!overlaps(matrix{lengths, logits.rows, is_wide ? 2 : 1}, values, indices),
                    "an output overlaps the lengths")});
  if (!checked.ok() || logits.rows == 0) return checked;
  const top_k_job<element> job{values, index_matrix::of(indices), logits, options.lengths, options.sorted};
  const auto longest = static_cast<int>(logits.columns);
  const bool may_estimate =
      suits_estimate(lengths == nullptr ? longest : min(longest, least_estimated_length),
                     static_cast<int>(indices.columns), max_cluster_blocks);
  return launch_on_rows(may_estimate ? select_rows<element, true> : select_rows<element, false>, job,
                        sizeof(selection_storage), false, stream, options);
}

}  // namespace warpwise
