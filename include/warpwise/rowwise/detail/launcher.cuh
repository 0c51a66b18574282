// Chooses how many threads and blocks share a row, and launches the formula.
//
// The host cannot look into a formula, but it can into its kernels: a reduction of the whole row takes static shared memory where
// warps share the row, and so does a group of columns in a peeled layout. A formula's own only makes the answers cautious.
#pragma once

#include <climits>

#include <warpwise/rowwise/row.cuh>

namespace warpwise::detail {

template <class Layout, class Formula>
__global__ void __launch_bounds__(Layout::most_threads_alone, Layout::least_blocks_per_sm)
    run_formula(const Formula formula, const row_plan plan, const declared_for<Layout> declared) {
  row_worker<Layout> worker(plan, declared);
  if (worker.index() >= plan.rows) return;
  isa::compute_now(static_cast<uint32_t>(worker.share().column(0)));
  worker.prefetch_own_input();
  // The previous kernel may have written any input while this one was starting, so no load is read_only.
  dependency_wait();
  dependency_trigger();
  do {
    formula(formula_row<Layout>(worker));
  } while (worker.advance());
}

constexpr int64_t divide_up(int64_t n, int64_t by) { return (n + by - 1) / by; }

template <class Formula, int ElementBytes, int MostColumns, bool IsComplete>
class row_launcher {
 public:
  row_launcher(const Formula& formula, const shape_facts& shape, const launch_config& config)
      : formula_(formula), config_(config), input_(shape.input), declared_(shape.arguments.declared()) {
    plan_.rows = shape.rows;
    plan_.columns_per_block = plan_.columns = static_cast<int>(shape.columns);
    plan_.inverse_columns = 1.0F / static_cast<float>(shape.columns);
    plan_.phase = shape.phase;
  }

  status run_aligned() {
    using in_lanes = whole<row_span::lanes, 2>;
    using one = whole<row_span::warps, 1>;
    using two = whole<row_span::warps, 2>;
    using four = whole<row_span::warps, 4>;
    if constexpr (may_exceed<in_lanes>) {
      if (exceeds<in_lanes>()) {
        if (!has_shared_memory<one>()) return run_in_segments<one>();
        if (prefers_two_pieces() && !exceeds<two>()) return run_in_block<two>();
        if constexpr (may_exceed<four>) {
          if (exceeds<four>()) return run_in_batches<whole<row_span::batches, 4>>();
        }
        return run_in_block<four>();
      }
    }
    return run_in_lanes<in_lanes>();
  }

  status run_unaligned() {
    using one = layout<row_span::lanes, 1, row_cut::peeled>;
    using two = layout<row_span::lanes, 2, row_cut::peeled>;
    // A shorter row would be mostly edge.
    if (plan_.columns <= 4 * width || has_shared_memory<two>()) return run_in_elements();
    if (plan_.columns / width <= one::least_lanes) return run_in_lanes<one>();
    if constexpr (may_exceed<two>) {
      if (exceeds<two>()) return run_peeled_in_warps();
    }
    return run_in_lanes<two>();
  }

 private:
  static constexpr int width = piece_width(ElementBytes);
  static constexpr int usual_threads = 256;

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
    return in_pieces<Layout>() > most_held<Layout>;
  }

  /// At most so many columns are not edge.
  template <class Layout>
  int in_pieces() const {
    return plan_.columns / Layout::width * Layout::width;
  }

  template <class Layout>
  int warps_needed() const {
    return static_cast<int>(divide_up(in_pieces<Layout>(), warp_size * Layout::capacity));
  }

  /// A kernel that cannot be asked cannot be launched either, which then says why.
  template <class Layout>
  bool has_shared_memory() const {
    cudaFuncAttributes compiled{};
    return cudaFuncGetAttributes(&compiled, run_formula<Layout, Formula>) != cudaSuccess ||
           compiled.sharedSizeBytes != 0;
  }

  /// They keep the latency low. But as blocks of two warps, rows would end faster than the GPU can start them, and many large blocks
  /// would leave the next kernel no room to start.
  bool prefers_two_pieces() const {
    constexpr int crowded_warp_pieces = 112, small_row_pieces = 768, few_rows = 128;
    const int pieces = plan_.columns / width;
    return pieces > crowded_warp_pieces && (pieces <= small_row_pieces || plan_.rows <= few_rows);
  }

  status run_peeled_in_warps() {
    using in_warps = layout<row_span::warps, 2, row_cut::peeled>;
    if (!has_shared_memory<in_warps>()) return run_in_segments<in_warps>();
    if constexpr (may_exceed<in_warps>) {
      if (exceeds<in_warps>()) return run_in_batches<layout<row_span::batches, 4, row_cut::peeled>>();
    }
    return run_in_block<in_warps>();
  }

  status run_in_elements() {
    using in_lanes = layout<row_span::lanes, 8, row_cut::elements>;
    using in_warps = layout<row_span::warps, 8, row_cut::elements>;
    if constexpr (may_exceed<in_lanes>) {
      if (exceeds<in_lanes>())
        return has_shared_memory<in_warps>()
                   ? run_in_batches<layout<row_span::batches, 16, row_cut::elements>>()
                   : run_in_segments<in_warps>();
    }
    return run_in_lanes<in_lanes>();
  }

  template <class Layout>
  status run_in_lanes() {
    const int threads =
        max(next_power_of_two(static_cast<int>(divide_up(in_pieces<Layout>(), Layout::capacity))),
            Layout::least_lanes);

    config_.block = dim3(threads, usual_threads / threads);
    config_.shared_bytes = usual_threads / warp_size * Layout::staging_bytes;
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
    // Smaller blocks spread a short launch over more SMs.
    constexpr int few_warps = 256;
    const int threads = plan_.rows <= few_warps / warps_needed<Layout>() ? usual_threads / 2 : usual_threads;
    const int warps = warps_needed<Layout>();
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
    constexpr auto kernel = run_formula<Layout, Formula>;
    cudaFuncAttributes compiled{};
    int device = 0, sms = 0, room = 0;
    const status found =
        first_error({cudaFuncGetAttributes(&compiled, kernel), cudaGetDevice(&device),
                     cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, device),
                     cudaDeviceGetAttribute(&room, cudaDevAttrMaxSharedMemoryPerBlockOptin, device)});
    if (!found.ok()) return found;
    int blocks = 1;
    while (compiled.ptxVersion >= 90 && blocks < max_cluster_blocks && wants_more_than(blocks, sms))
      blocks *= 2;

    // Not every device, or part of one, has room for a large cluster.
    for (;; blocks /= 2) {
      share_among<Layout>(blocks, most_threads_in_batches<Layout>(blocks, sms));
      if (plan_.batches > 1 && Layout::width > 1) {
        const int batch_bytes = static_cast<int>(config_.block.x) * Layout::capacity * ElementBytes;
        plan_.held_batches =
            min(plan_.batches, (room - static_cast<int>(compiled.sharedSizeBytes)) / batch_bytes);
        config_.shared_bytes = plan_.held_batches * batch_bytes;
      }
      config_.cluster.x = blocks;
      plan_.is_cluster = blocks > 1;
      if (blocks == 1) break;
      int resident = 0;
      if (!resident_blocks(resident, config_, kernel).ok()) static_cast<void>(cudaGetLastError());
      if (resident > 0) break;
    }
    if (config_.dependent && is_short_launch()) plan_.early_input = input_;
    return start<Layout>();
  }

  /// Few rows are best held in registers all at once. Many are best in few blocks each, of which an SM holds several, so that one
  /// loads while another waits.
  bool is_short_launch() const { return plan_.rows <= (32 << 20) / row_bytes(); }

  bool wants_more_than(int blocks, int sms) const {
    // Spreading a row thinner costs more in the exchange than it saves.
    constexpr int least_bytes_per_block = 6 << 10, portable_blocks = 8;
    const int most_bytes_per_block = is_short_launch() ? 14 << 10 : 80 << 10;
    // The largest clusters fit in only some parts of the chip.
    const int usable = blocks < portable_blocks ? sms : sms / 2;
    const bool leaves_sms_idle =
        plan_.rows <= usable / (2 * blocks) && row_bytes() >= 2 * blocks * least_bytes_per_block;
    return leaves_sms_idle || row_bytes() > blocks * most_bytes_per_block;
  }

  /// A cluster's blocks wait longer, so where shared memory has room for a third on the SM, they leave it the registers.
  template <class Layout>
  int most_threads_in_batches(int blocks, int sms) const {
    if (plan_.rows <= sms / 4 / blocks) return Layout::most_threads_alone;
    constexpr int third_of_sm_bytes = 72 << 10;
    const bool leaves_room = Layout::cut == row_cut::whole && blocks > 1 && !is_short_launch() &&
                             row_bytes() <= blocks * third_of_sm_bytes;
    return leaves_room ? usual_threads : Layout::most_threads;
  }

  int64_t row_bytes() const { return int64_t{plan_.columns} * ElementBytes; }

  template <class Layout>
  void share_among(int blocks, int most_threads) {
    const int64_t warps = divide_up(warps_needed<Layout>(), blocks);
    plan_.batches = static_cast<int>(divide_up(warps, most_threads / warp_size));
    const int threads = static_cast<int>(divide_up(warps, plan_.batches)) * warp_size;
    plan_.blocks_per_row = divisor(blocks);
    plan_.columns_per_block = plan_.batches * threads * Layout::capacity;
    config_.block = dim3(threads, threads == warp_size && blocks == 1 ? usual_threads / warp_size : 1);
  }

  template <class Layout>
  status start() {
    // It pays in a launch of many waves, unless rows are so long that L2 would lose them before their turn.
    constexpr int64_t distance = 4 << 20, large_launch = 24 << 20;
    if (plan_.batches <= 4 && plan_.rows >= large_launch / row_bytes())
      plan_.prefetch_rows = static_cast<int>(divide_up(distance, row_bytes()));
    const int64_t row_blocks = (plan_.rows - 1) / config_.block.y + 1;
    if (row_blocks > INT_MAX / plan_.blocks_per_row.value() ||
        (Layout::span != row_span::lanes && plan_.rows > INT_MAX))
      return invalid_argument("the matrix is too large for one launch");
    config_.grid = static_cast<unsigned>(row_blocks) * plan_.blocks_per_row.value();
    declared_for<Layout> declared{};
    if constexpr (!IsComplete) declared = declared_;
    return launch(config_, run_formula<Layout, Formula>, formula_, plan_, declared);
  }

  const Formula& formula_;
  launch_config config_;
  untyped_matrix input_;
  const declared_matrices& declared_;
  row_plan plan_;
};

}  // namespace warpwise::detail
