// Chooses how many threads and blocks share a row, and launches the formula.
#pragma once

#include <climits>

#include <warpwise/rowwise/detail/kernel.cuh>
#include <warpwise/rowwise/detail/tuning.cuh>

namespace warpwise::detail {

constexpr int64_t divide_up(int64_t n, int64_t by) { return (n + by - 1) / by; }

template <class Formula, int ElementBytes, int MostColumns, bool IsComplete>
class row_launcher {
 public:
  row_launcher(const Formula& formula, const shape_facts& shape, const launch_config& config)
      : formula_(formula),
        config_(config),
        input_(shape.input),
        input_count_(max(shape.input_count, 1)),
        declared_(shape.arguments.declared()) {
    plan_.rows = shape.rows;
    plan_.columns_per_block = plan_.columns = static_cast<int>(shape.columns);
    plan_.inverse_columns = 1.0F / static_cast<float>(shape.columns);
  }

  status run_aligned() {
    using in_lanes = whole<row_span::lanes, 2>;
    using one = whole<row_span::warps, 1>;
    using four = whole<row_span::warps, 4>;
    if constexpr (may_exceed<in_lanes>) {
      if (exceeds<in_lanes>()) {
        if (!has_shared_memory<one, Formula>()) return run_in_segments<one>();
        if (!has_tiles_of_four_pieces()) return run_in_block<whole<row_span::warps, 2>>();
        if constexpr (may_exceed<four>) {
          if (exceeds<four>()) return run_in_batches<whole<row_span::batches, 4>>();
        }
        return run_in_block<four>();
      }
    }
    return run_in_lanes<in_lanes>();
  }

  /// Rows that could be aligned get the tiles that they would have then.
  status run_unaligned() {
    using in_runs = layout<row_span::lanes, 2 * width + 1, row_cut::runs>;
    using in_lanes = layout<row_span::lanes, width, row_cut::elements>;
    using in_warps = layout<row_span::warps, 2 * width, row_cut::elements>;
    const bool is_odd = plan_.columns % width != 0;
    using in_least_runs = layout<row_span::lanes, width - 1, row_cut::runs>;
    if (is_odd && plan_.columns >= in_least_runs::capacity && !exceeds<in_runs>() &&
        !has_shared_memory<in_runs, Formula>()) {
      if (plan_.columns < in_runs::capacity) return run_in_lanes<in_least_runs>();
      using in_short_runs = layout<row_span::lanes, width + width / 2 + 1, row_cut::runs>;
      if (lanes_for<in_short_runs>() == lanes_for<in_runs>()) return run_in_lanes<in_short_runs>();
      return run_in_lanes<in_runs>();
    }
    if constexpr (may_exceed<in_lanes>) {
      if (exceeds<in_lanes>()) {
        if (!has_shared_memory<in_warps, Formula>()) return run_in_segments<in_warps>();
        if constexpr (MostColumns > in_warps::tile_columns) {
          if (is_odd ? exceeds<in_warps>() : has_tiles_of_four_pieces())
            return run_in_batches<layout<row_span::batches, 4 * width, row_cut::elements>>();
        }
        return run_in_block<in_warps>();
      }
    }
    return run_in_lanes<in_lanes>();
  }

 private:
  static constexpr int width = piece_width(ElementBytes);

  template <row_span Span, int Pieces, row_cut Cut>
  using layout = row_layout<Span, Pieces, Cut, ElementBytes, IsComplete>;
  template <row_span Span, int Pieces>
  using whole = layout<Span, Pieces, row_cut::whole>;

  template <class Layout>
  static constexpr int most_held =
      Layout::capacity * (Layout::span == row_span::lanes ? warp_size : Layout::most_threads);
  template <class Layout>
  static constexpr bool may_exceed = MostColumns > most_held<Layout>;

  template <class Layout>
  bool exceeds() const {
    return plan_.columns > most_held<Layout>;
  }

  template <class Layout>
  int tiles() const {
    return static_cast<int>(divide_up(plan_.columns, Layout::tile_columns));
  }

  bool has_tiles_of_four_pieces() const {
    const int pieces = plan_.columns / width;
    return (pieces > 2 * warp_size && pieces <= tuning::crowded_warp_pieces) ||
           pieces > tuning::small_row_pieces;
  }

  template <class Layout>
  int lanes_for() const {
    return next_power_of_two(static_cast<int>(divide_up(plan_.columns, Layout::capacity)));
  }

  template <class Layout>
  status run_in_lanes() {
    config_.block = dim3(lanes_for<Layout>(), tuning::usual_threads / lanes_for<Layout>());
    return start<Layout>();
  }

  template <class Layout>
  status run_in_block() {
    share_among<Layout>(1, Layout::most_threads);
    return start<Layout>();
  }

  /// No block needs another's values.
  template <class Layout>
  status run_in_segments() {
    const int warps = tiles<Layout>();
    const int threads = tuning::usual_threads / (plan_.rows <= tuning::few_warps / warps ? 2 : 1);
    auto blocks = static_cast<int>(divide_up(warps, threads / warp_size));
    // Elements cost so many instructions that a warp past the row's end matters more than the number of blocks.
    const auto idle_warps = [&](int among) { return divide_up(warps, among) * among - warps; };
    if (Layout::cut == row_cut::elements && blocks > 1 && idle_warps(blocks + 1) < idle_warps(blocks))
      ++blocks;
    share_among<Layout>(blocks, threads);
    return start<Layout>();
  }

  template <class Layout>
  status run_in_batches() {
    compiled_kernel compiled{};
    int device = 0, sms = 0, room = 0;
    const status found =
        first_error({find_compiled<Layout, Formula>(compiled), cudaGetDevice(&device),
                     cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, device),
                     cudaDeviceGetAttribute(&room, cudaDevAttrMaxSharedMemoryPerBlockOptin, device)});
    if (!found.ok()) return found;
    int& shift = plan_.cluster_shift;
    while (compiled.ptx_version >= 90 && 1 << shift < max_cluster_blocks && wants_more_than(1 << shift, sms))
      ++shift;

    // Not every device, or part of one, has room for a large cluster.
    for (;; --shift) {
      share_in_batches<Layout>(sms, room - compiled.static_shared_bytes);
      if (shift == 0) break;
      int resident = 0;
      if (!resident_blocks(resident, config_, run_formula<Layout, Formula>).ok())
        static_cast<void>(cudaGetLastError());
      if (resident > 0) break;
    }
    if (config_.dependent && is_short_launch()) plan_.early_input = input_;
    return start<Layout>();
  }

  template <class Layout>
  void share_in_batches(int sms, int free_bytes) {
    const int blocks = 1 << plan_.cluster_shift,
              most_threads =
                  min(most_threads_in_batches<Layout>(blocks, sms), bound_on_threads<Layout, Formula>);
    plan_.tiles = tiles<Layout>();
    const bool has_entry_for_each = plan_.tiles <= row_sections * most_section_entries(blocks);
    if (has_entry_for_each) {
      share_among<Layout>(blocks, most_threads);
    } else {
      // With a power of two of warps, the tiles that share an entry go to the same warp.
      const int threads = next_power_of_two(most_threads + 1) / 2;
      set_threads<Layout>(blocks, threads, divide_up(tiles<Layout>(), blocks * threads / warp_size));
    }
    config_.cluster.x = blocks;
    const int warps = static_cast<int>(config_.block.x) / warp_size,
              staging_bytes = warps * Layout::staging_bytes;
    const int sections = row_sections / blocks;
    plan_.section_entries = has_entry_for_each ? static_cast<int>(divide_up(plan_.batches * warps, sections))
                                               : most_section_entries(blocks);
    const int entries_bytes = sections * plan_.section_entries * entry_bytes;
    const int batch_bytes = warps * Layout::kept_tile_bytes;
    plan_.held_batches = plan_.batches > 1
                             ? min(plan_.batches, (free_bytes - staging_bytes - entries_bytes) / batch_bytes)
                             : 0;
    plan_.entries_offset = staging_bytes + plan_.held_batches * batch_bytes;
    config_.shared_bytes = plan_.entries_offset + entries_bytes;
  }

  bool is_short_launch() const { return plan_.rows <= tuning::short_launch_bytes / row_bytes(); }

  bool wants_more_than(int blocks, int sms) const {
    const int most_bytes =
        is_short_launch() ? tuning::most_block_bytes_in_short_launch : tuning::most_block_bytes;
    const int usable = blocks < tuning::portable_blocks ? sms : sms / 2;
    const bool leaves_sms_idle =
        plan_.rows <= usable / (2 * blocks) && row_bytes() >= 2 * blocks * tuning::least_block_bytes;
    return leaves_sms_idle || row_bytes() > blocks * most_bytes;
  }

  /// A cluster's blocks wait longer, so where shared memory has room for a third on the SM, they leave it the registers.
  template <class Layout>
  int most_threads_in_batches(int blocks, int sms) const {
    if (plan_.rows <= sms / 4 / blocks) return Layout::most_threads_alone;
    const bool leaves_room = Layout::cut == row_cut::whole && blocks > 1 && !is_short_launch() &&
                             row_bytes() <= blocks * tuning::third_of_sm_bytes;
    if (leaves_room) return tuning::usual_threads;
    // Two blocks must fit on an SM. For whole pieces, the bound is that of a block which has the SM to itself.
    return Layout::cut == row_cut::whole ? bound_on_threads<Layout, Formula> / 2 : Layout::most_threads;
  }

  int64_t row_bytes() const { return int64_t{plan_.columns} * ElementBytes; }

  template <class Layout>
  void share_among(int blocks, int most_threads) {
    const int64_t warps = divide_up(tiles<Layout>(), blocks),
                  batches = divide_up(warps, most_threads / warp_size);
    set_threads<Layout>(blocks, static_cast<int>(divide_up(warps, batches)) * warp_size, batches);
  }

  template <class Layout>
  void set_threads(int blocks, int threads, int64_t batches) {
    plan_.batches = static_cast<int>(batches);
    plan_.blocks_per_row = divisor(blocks);
    plan_.columns_per_block = plan_.batches * threads * Layout::capacity;
    const bool has_several_rows = Layout::span == row_span::warps && threads == warp_size && blocks == 1;
    config_.block = dim3(threads, has_several_rows ? tuning::usual_threads / warp_size : 1);
  }

  template <class Layout>
  status start() {
    if (plan_.batches <= tuning::most_prefetched_batches &&
        plan_.rows >= tuning::least_prefetched_bytes / row_bytes())
      plan_.prefetch_rows =
          static_cast<int>(divide_up(tuning::prefetch_distance_bytes / input_count_, row_bytes()));
    const int64_t row_blocks = (plan_.rows - 1) / config_.block.y + 1;
    if (row_blocks > INT_MAX / plan_.blocks_per_row.value() ||
        (Layout::span != row_span::lanes && plan_.rows > INT_MAX))
      return invalid_argument("the matrix is too large for one launch");
    config_.grid = static_cast<unsigned>(row_blocks) * plan_.blocks_per_row.value();
    if constexpr (Layout::span != row_span::batches)
      config_.shared_bytes = volume(config_.block) / warp_size * Layout::staging_bytes;
    declared_for<Layout> declared{};
    if constexpr (!IsComplete) declared = declared_;
    compiled_kernel compiled{};
    if (const status found = find_compiled<Layout, Formula>(compiled); !found.ok()) return found;
    return launch_compiled(config_, compiled, run_formula<Layout, Formula>, formula_, plan_, declared);
  }

  const Formula& formula_;
  launch_config config_;
  untyped_matrix input_;
  int input_count_;
  const declared_matrices& declared_;
  row_plan plan_;
};

}  // namespace warpwise::detail
