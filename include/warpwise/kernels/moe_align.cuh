// Sorts the assignments of a mixture of experts, so that a grouped product finds each expert's rows together.
#pragma once

#include <warpwise/kernels/detail/moe_align_kernels.cuh>
#include <warpwise/kernels/workspace.cuh>

namespace warpwise {

/// What `moe_align` writes, all in device memory. Each expert gets a run of rows, which is padded to whole blocks.
struct expert_order {
  /// For each token's each choice, its row, or -1 if the choice is none of the experts.
  matrix<int> places;
  /// For each of `rows`, the number of its assignment. A row of padding has the number of all assignments.
  int* assignments = nullptr;
  /// For each block of `rows`, its expert, or -1 if no expert needs the block.
  int* block_experts = nullptr;
  /// For each expert, its first row. One more follows, which is the end of the last expert's blocks.
  int* starts = nullptr;
  /// A multiple of the block size, and at least what `moe_rows` gives.
  std::int64_t rows = 0;
};

/// For `moe_align`.
struct moe_align_options : kernel_options {
  /// The choice that stands for expert 0, where a GPU holds only some of a model's experts.
  int first_expert = 0;
};

namespace kernels::detail {

/// Leaves the kernels' 32-bit positions room for a last round.
inline constexpr int most_aligned_rows = 1 << 30;

inline status check_alignment(const expert_order& order, const const_integer_matrix& experts,
                              int expert_count, int block_size, const workspace& room, int first_expert) {
  const status sizes =
      first_error({validate(order.places),
                   require_that(order.places.rows == experts.rows && order.places.columns == experts.columns,
                                "the places and the experts differ in shape"),
                   require_that(expert_count >= 1 && expert_count <= max_experts,
                                "the number of experts is not from 1 to 1,024"),
                   require_that(first_expert >= 0 && first_expert <= most_aligned_rows,
                                "first_expert is not from 0 to 2^30"),
                   require_that(block_size >= 1 && block_size <= most_aligned_rows,
                                "the block size is not from 1 to 2^30"),
                   require_that(order.rows <= most_aligned_rows, "there are more than 2^30 rows")});
  if (!sizes.ok()) return sizes;
  const std::int64_t count = experts.rows * experts.columns;
  const std::size_t needed_bytes = moe_align_workspace_bytes(count, expert_count);
  const matrix assignments{order.assignments, 1, order.rows},
      blocks{order.block_experts, 1, order.rows / block_size}, starts{order.starts, 1, expert_count + 1},
      counts{static_cast<int*>(room.data), 1, static_cast<std::int64_t>(needed_bytes / sizeof(int))};
  return first_error(
      {require_that(order.rows >= moe_rows(count, expert_count, block_size) && order.rows % block_size == 0,
                    "the rows are fewer than moe_rows says, or no multiple of the block size"),
       require_that(room.bytes >= needed_bytes && (room.data != nullptr || needed_bytes == 0),
                    "the workspace is smaller than moe_align_workspace_bytes says"),
       validate(assignments), validate(blocks), validate(starts), validate(counts),
       check_integers(experts.first, experts.rows, experts.columns, experts.stride, order.places, assignments,
                      blocks, starts, counts),
       require_that(!overlaps(order.places, assignments, blocks, starts, counts) &&
                        !overlaps(assignments, blocks, starts, counts) && !overlaps(blocks, starts, counts) &&
                        !overlaps(starts, counts),
                    "an output or the workspace overlaps another")});
}

/// Most rows may be padding, and further blocks share the writing of it.
inline int padding_blocks(const align_plan& plan, int rows_for_block) {
  return static_cast<int>(
      std::clamp<std::int64_t>(divide_up(plan.rows, rows_for_block), 1, most_align_blocks));
}

inline status launch_for_few(void (*kernel)(align_plan), int threads, align_plan plan, cudaStream_t stream,
                             const kernel_options& options) {
  const int blocks = padding_blocks(plan, 2 * threads);
  plan.run_length = static_cast<int>(divide_up(plan.rows, std::int64_t{blocks} * warp_size) * warp_size);
  return launch_blocks(blocks, config_for(threads, stream, options), kernel, plan);
}

/// It is a template so that only a program that calls it compiles the kernels.
template <int Threads>
status launch_alignment(const expert_order& order, const const_integer_matrix& experts, int expert_count,
                        int block_size, const workspace& room, cudaStream_t stream,
                        const moe_align_options& options) {
  const auto count = static_cast<int>(experts.rows * experts.columns);
  const auto run_length = static_cast<int>(divide_up(max(count, 1), most_align_blocks * Threads) * Threads);
  const auto runs = static_cast<int>(divide_up(count, run_length));
  const align_plan plan{experts,
                        order.places,
                        order.assignments,
                        order.block_experts,
                        order.starts,
                        count > most_recounted_assignments ? static_cast<int*>(room.data) : nullptr,
                        count,
                        static_cast<int>(order.rows),
                        expert_count,
                        options.first_expert,
                        divisor(count > 0 ? static_cast<std::uint32_t>(experts.columns) : 1),
                        divisor(block_size),
                        run_length,
                        runs};
  if (count <= warp_size) return launch_for_few(sort_fewest<Threads / 2>, Threads / 2, plan, stream, options);
  if (max(count, expert_count) <= Threads / 2)
    return launch_for_few(sort_few<Threads / 2>, Threads / 2, plan, stream, options);
  if (count <= Threads) return launch_for_few(sort_few<Threads>, Threads, plan, stream, options);
  const launch_config config = config_for(Threads, stream, options);
  if (plan.run_counts != nullptr) {
    if (const status counted = launch_blocks(runs, config, count_runs<Threads>, plan); !counted.ok())
      return counted;
  }
  return launch_blocks(max(runs, padding_blocks(plan, 4 * Threads)), config, sort_runs<Threads>, plan);
}

}  // namespace kernels::detail

/// Gives each assignment a row, so that the rows are in the order of their experts, and within an expert in the order of the assignments. `experts`
/// has a row of k choices for each token. A choice that is none of the `expert_count` experts, such as -1, gets no row. Every element of
/// `order` is written.
template <class Index>
status moe_align(const expert_order& order, const matrix<Index>& experts, int expert_count, int block_size,
                 const workspace& room, cudaStream_t stream, const moe_align_options& options = {}) {
  using namespace kernels::detail;
  const const_integer_matrix choices = experts;
  const status checked =
      check_alignment(order, choices, expert_count, block_size, room, options.first_expert);
  return checked.ok() ? launch_alignment<most_align_threads>(order, choices, expert_count, block_size, room,
                                                             stream, options)
                      : checked;
}

}  // namespace warpwise
