// The kernel behind rms_norm and softmax: it reads a row, sums it up, and writes a function of each element and that summary.
//
// A thread goes through its part of the row in batches. The last stays in registers, and earlier ones in shared memory; only
// what fits in neither is read twice. A Job says what is computed:
//   element, in, out, nothing   the type, the matrices, and the summary of no values
//   read, read_again            a share's values, in the first pass and in the second
//   add, merge                  a share's values into a summary, and the summaries of several lanes into one
//   read_weights, write         what the second pass needs beside the values, and its result
#pragma once

#include <warpwise/kernels/matrix.cuh>
#include <warpwise/kernels/row_share.cuh>
#include <warpwise/kernels/row_team.cuh>

namespace warpwise::detail {

/// What the launcher has chosen beside the shape of the launch.
struct row_plan {
  int batches;
  /// How many of them have room in shared memory.
  int held_batches;
  /// How many rows ahead to prefetch, or 0; and how much of that row each of its blocks asks for.
  int prefetch_rows;
  int prefetch_bytes;
};

/// Starts bringing a later row into L2, which keeps DRAM busy while blocks wait for their summaries.
template <class T>
WARPWISE_DEVICE void prefetch_row(const matrix<const T>& in, int64_t row, const row_plan& plan) {
  if (plan.prefetch_rows == 0 || threadIdx.x != 0 || row + plan.prefetch_rows >= in.rows) return;
  const char* start = reinterpret_cast<const char*>(in.row(row + plan.prefetch_rows));
  const int skipped = bytes_to_alignment(start) + static_cast<int>(blockIdx.y) * plan.prefetch_bytes;
  const int bytes =
      min(plan.prefetch_bytes, static_cast<int>(in.columns * sizeof(T)) - skipped) & -piece_bytes;
  if (bytes > 0) prefetch_bulk(start + skipped, bytes);
}

template <class Share>
WARPWISE_DEVICE typename Share::piece& held_piece(int batch, int i) {
  using piece = typename Share::piece;
  return shared_at<piece>(((batch * Share::count + i) * blockDim.x + threadIdx.x) * sizeof(piece));
}

/// A batch is Pieces of Bytes for each thread. Aligned promises that all rows are made of whole, aligned pieces. Unless Long, a row is
/// one batch of one block, which takes far fewer instructions.
template <class Job, int Pieces, bool Aligned, bool Long, int Bytes = piece_bytes>
__global__ void __launch_bounds__(max_block_size) map_rows(const Job job, const row_plan plan) {
  using element = typename Job::element;
  constexpr int width = Bytes / sizeof(element);
  using share = row_share<element, width, Pieces, Aligned>;

  const row_team<Long> team;
  const int last = Long ? plan.batches - 1 : 0;
  const int64_t row = team.row();
  const int columns = row < job.out.rows ? static_cast<int>(job.out.columns) : 0;

  // Pieces start where the output's are aligned. The elements before and after them go one to a thread.
  const int head = Aligned ? 0 : min<int>(bytes_to_alignment(job.out.row(row)) / sizeof(element), columns);
  const int body = Aligned ? columns : (columns - head) / width * width;
  const row_share<element, 1, 1, true> edge{team.rank() < head ? team.rank() : team.rank() + body, 0,
                                            columns};
  const auto share_of = [&](int batch) {
    return share{head + (batch * Pieces * team.size() + team.rank()) * width, team.size() * width,
                 head + body};
  };

  // The previous kernel may have written any input while this one was starting, so no load is read_only.
  dependency_wait();
  dependency_trigger();

  if constexpr (target::has_bulk_copy) prefetch_row(job.in, row, plan);

  auto summary = Job::nothing();
  typename decltype(edge)::values edge_values;
  if constexpr (!Aligned) edge_values = job.read(edge, row);
  int batch = 0;
  auto weights = job.read_weights(share_of(last));
  typename share::values values;
  WARPWISE_NO_UNROLL
  for (;; ++batch) {
    values = job.read(share_of(batch), row);
    job.add(summary, share_of(batch), values);
    if (batch == last) break;
    if (batch >= plan.held_batches) continue;
    WARPWISE_UNROLL
    for (int i = 0; i < Pieces; ++i) held_piece<share>(batch, i) = values[i];
  }
  if constexpr (!Aligned) job.add(summary, edge, edge_values);

  summary = team.combine(summary, Job::nothing(),
                         [&](adjacent_lanes lanes, auto own) { return job.merge(lanes, own); });

  // Backwards, since what was read last is likeliest to be in L2.
  WARPWISE_NO_UNROLL
  for (;;) {
    job.write(share_of(batch), row, values, weights, summary);
    if (!Long || --batch < 0) break;
    weights = job.read_weights(share_of(batch));
    if (batch < plan.held_batches) {
      WARPWISE_UNROLL
      for (int i = 0; i < Pieces; ++i) values[i] = held_piece<share>(batch, i);
    } else {
      values = job.read_again(share_of(batch), row);
    }
  }
  if constexpr (!Aligned) job.write(edge, row, edge_values, job.read_weights(edge), summary);
}

}  // namespace warpwise::detail
