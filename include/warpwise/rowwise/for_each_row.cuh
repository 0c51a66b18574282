#pragma once

#include <warpwise/rowwise/detail/launcher.cuh>

namespace warpwise {

/// Launches a kernel that calls `formula(row)` for each row: a generic `__device__` lambda, or a functor with a templated, const
/// call operator. <warpwise/rowwise/row.cuh> has what `row` can do. It allocates nothing, never synchronises, and works in graph
/// capture. A bad shape launches nothing.
///
/// Many threads make each call, and on a long row they make it several times, so write only through `row` or under `row.elect()`.
/// A row may return early, but those that go on make the same reductions.
///
/// If a functor's kernels for long rows spill, give it `static constexpr bool needs_more_registers = true`. Those rows then get smaller
/// blocks, whose threads have more registers. The results stay the same.
template <class T, int MostColumns, bool IsComplete, class Formula>
status for_each_row(const row_shape<T, MostColumns, IsComplete>& shape, cudaStream_t stream,
                    const Formula& formula, const kernel_options& options = {}) {
  const detail::shape_facts& facts = shape.facts_;
  const status checked = first_error(
      {require_that(facts.columns <= max_row_length, "a row has more than 2^30 elements"), facts.checked,
       require_that(facts.rows >= 0 && facts.columns >= 0, "a row count or size is negative"),
       require_that(facts.columns <= MostColumns, "a row is longer than its row_shape's MostColumns")});
  if (!checked.ok() || facts.rows == 0 || facts.columns == 0) return checked;
  detail::row_launcher<Formula, sizeof(T), MostColumns, IsComplete> launcher(
      formula, facts, {1, 1, 0, stream, options.dependent_launch});
  return facts.is_in_pieces ? launcher.run_aligned() : launcher.run_unaligned();
}

/// With the shape of one matrix.
template <class Matrix, class Formula, detail::if_matrix<Matrix> = 0>
status for_each_row(const Matrix& shape, cudaStream_t stream, const Formula& formula,
                    const kernel_options& options = {}) {
  return for_each_row(shape_of(shape), stream, formula, options);
}

}  // namespace warpwise
