// Chooses how many threads and blocks share a row, and launches `map_rows`.
#pragma once

#include <warpwise/kernels/matrix_checks.cuh>
#include <warpwise/kernels/row_kernel.cuh>

namespace warpwise::detail {

/// Up to this many pieces, a row takes two for each thread, which keeps its latency low. Longer rows take four.
inline constexpr int small_row_pieces = 768;
inline constexpr int short_row_pieces = 2048;
inline constexpr int long_batch = 4;

/// A long row's block has at most this many threads, and two batches if a cluster allows, so that several share an SM and one
/// loads while another waits.
inline constexpr int long_row_threads = 640;
inline constexpr int pieces_per_block = 2 * long_batch * long_row_threads;

/// Spreading a row thinner than this costs more in the cluster's barrier than it saves.
inline constexpr int least_pieces_per_block = 384;
inline constexpr int portable_blocks_per_row = 8;

/// Rows of this many pieces go to one warp. As blocks of two warps, they would end faster than the GPU can start them.
inline constexpr int crowded_warp_pieces = 112;

/// A short row that is not aligned is mostly edge. If a warp can hold it in narrow pieces, this many to a lane, it does.
inline constexpr int narrow_batch = 8;

template <class Job>
class row_launcher {
 public:
  row_launcher(const Job& job, int alignment, const launch_config& config)
      : job_(job),
        alignment_(alignment),
        config_(config),
        row_bytes_(job.out.columns * sizeof(typename Job::element)),
        // Of a row that is not aligned, at most this many are whole.
        pieces_(max<int64_t>(row_bytes_ / piece_bytes, 1)) {}

  status run() {
    if (alignment_ < piece_bytes)
      return alignment_ >= 4 ? run_unaligned<4>() : run_unaligned<sizeof(typename Job::element)>();
    if (pieces_ > 2 * warp_size && pieces_ <= crowded_warp_pieces) return run_short<4>();
    if (pieces_ <= small_row_pieces) return run_short<2>();
    return pieces_ <= short_row_pieces ? run_short<4>() : run_long<long_batch, true>();
  }

 private:
  using kernel = void (*)(Job, row_plan);

  /// The rows are made of whole, aligned pieces of only Bytes.
  template <int Bytes>
  status run_unaligned() {
    const int64_t narrow_pieces = row_bytes_ / Bytes;
    if (narrow_pieces > narrow_batch * warp_size) {
      // Unaligned loads take more registers, and two sets of them would spill.
      return run_long<long_batch / Job::matrices_read, false>();
    }
    pieces_ = narrow_pieces;
    // With few lanes to a row, a smaller batch keeps a warp's accesses closer together.
    return pieces_ > 2 * warp_size ? run_short<narrow_batch, Bytes>() : run_short<narrow_batch / 2, Bytes>();
  }

  template <int Pieces, bool Aligned>
  status run_long() {
    const kernel chosen = map_rows<Job, Pieces, Aligned, true>;
    has_edges_ = !Aligned;
    // A shorter row needs no questions to the device, and at most one batch in shared memory.
    arrange(Pieces, 1, long_row_threads * Pieces * piece_bytes);
    const status arranged = pieces_ > short_row_pieces ? arrange_long(Pieces, chosen) : status();
    return arranged.ok() ? start(chosen) : arranged;
  }

  template <int Pieces, int Bytes = piece_bytes>
  status run_short() {
    arrange(Pieces, 1, 0);
    return start(map_rows<Job, Pieces, true, false, Bytes>);
  }

  /// Shares a row among that many blocks, each of which has `room` in shared memory.
  void arrange(int batch, int blocks, int room) {
    const int64_t slots = divide_up(pieces_, int64_t{blocks} * batch);
    plan_.batches = static_cast<int>(divide_up(slots, long_row_threads));
    const auto wanted = static_cast<int>(divide_up(slots, plan_.batches));
    // The elements round the whole pieces need a lane each.
    const int least = has_edges_ ? 2 * piece_width<typename Job::element> : 1;
    const int threads = wanted > warp_size ? static_cast<int>(divide_up(wanted, warp_size)) * warp_size
                                           : next_power_of_two(max(wanted, least));
    constexpr int threads_for_narrow_rows = 256;
    config_.block = dim3(threads, threads > warp_size ? 1 : threads_for_narrow_rows / threads);
    config_.grid.y = config_.cluster.y = blocks;
    const int batch_bytes = threads * batch * piece_bytes;
    plan_.held_batches = min(plan_.batches - 1, room / batch_bytes);
    config_.shared_bytes = plan_.held_batches * batch_bytes;
  }

  status arrange_long(int batch, kernel chosen) {
    cudaFuncAttributes compiled{};
    int device = 0, sms = 0, room = 0;
    const status found =
        first_error({cudaFuncGetAttributes(&compiled, chosen), cudaGetDevice(&device),
                     cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, device),
                     cudaDeviceGetAttribute(&room, cudaDevAttrMaxSharedMemoryPerBlockOptin, device)});
    if (!found.ok()) return found;

    int blocks = 1;
    while (compiled.ptxVersion >= 90 && blocks < max_blocks_per_row && wants_more_than(blocks, sms))
      blocks *= 2;
    // Not every device, or part of one, has room for a large cluster.
    for (;; blocks /= 2) {
      arrange(batch, blocks, room - static_cast<int>(compiled.sharedSizeBytes));
      if (blocks == 1) return {};
      int resident = 0;
      if (!resident_blocks(resident, config_, chosen).ok()) static_cast<void>(cudaGetLastError());
      if (resident > 0) return {};
    }
  }

  bool wants_more_than(int blocks, int sms) const {
    // The largest clusters fit in only some parts of the chip.
    const int usable = blocks < portable_blocks_per_row ? sms : sms / 2;
    const bool leaves_sms_idle =
        job_.out.rows * 2 * blocks <= usable && pieces_ >= 2 * blocks * least_pieces_per_block;
    return leaves_sms_idle || pieces_ > blocks * pieces_per_block;
  }

  status start(kernel chosen) {
    // It pays in a launch of many waves, unless rows are so long that L2 would lose them before their turn.
    constexpr int64_t distance = 1 << 20, large_launch = 32 << 20, least_row = 1024;
    if (plan_.batches <= 2 && row_bytes_ >= least_row && job_.out.rows >= large_launch / row_bytes_) {
      plan_.prefetch_rows = static_cast<int>(divide_up(distance, row_bytes_));
      plan_.prefetch_bytes =
          static_cast<int>(divide_up(row_bytes_ / piece_bytes, config_.grid.y)) * piece_bytes;
    }
    return launch_blocks(divide_up(job_.out.rows, config_.block.y), config_, chosen, job_, plan_);
  }

  const Job& job_;
  int alignment_;
  bool has_edges_ = false;
  launch_config config_;
  int64_t row_bytes_;
  int64_t pieces_;
  row_plan plan_{};
};

/// The widest pieces, up to `piece_bytes`, of which all rows of all the matrices are made.
template <class... Matrices>
int common_alignment(const Matrices&... each) {
  int bytes = piece_bytes;
  while (!(is_in_pieces(each, bytes) && ...)) bytes /= 2;
  return bytes;
}

/// `others` are what the job reads or writes beside `in` and `out`.
template <class Job, class... Matrices>
status launch_row_job(const Job& job, cudaStream_t stream, const kernel_options& options,
                      const Matrices&... others) {
  return row_launcher<Job>(job, common_alignment(job.out, job.in, others...), config_for(1, stream, options))
      .run();
}

}  // namespace warpwise::detail
