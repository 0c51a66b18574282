// The memory through which the ranks of an all-reduce reach each other.
#pragma once

#include <warpwise/kernels/detail/all_reduce_layout.cuh>

namespace warpwise {

/// One rank's view of the workspaces of all ranks. Each workspace is device memory that every rank's device can write, and is aligned to
/// 16 bytes. Zero all the workspaces once, and wait for that on every rank before any rank's first call.
struct peer_workspaces {
  /// An all-reduce has at least 2 ranks, and at most this many.
  static constexpr int most_ranks = kernels::detail::all_reduce_layout::most_ranks;

  /// Each rank's workspace, by its address in the caller's process.
  void* of_rank[most_ranks] = {};
  /// The size of each workspace. All ranks give the same size, in every call.
  std::size_t bytes = 0;
  /// How many ranks take part.
  int ranks = 0;
  /// The caller's place among them.
  int rank = 0;
};

/// The first 8 bytes of a rank's workspace, which say why its calls have failed. While any bit is set, the rank's calls send nothing,
/// wait for nothing and give NaN. To go on, let all ranks finish their calls, and zero all the workspaces again.
struct all_reduce_faults {
  /// Bit r is set if rank r did not answer in time.
  unsigned missing;
  /// Bit r is set if rank r called with another shape, type of input, number of ranks or size of workspace.
  unsigned mismatched;
};

/// The size of a workspace through which `rows` rows of T pass at once, though never more than 128. It serves calls with any number
/// of rows, as long as one row fits. The result is 0 if no call can have that many ranks or columns.
template <class T>
constexpr std::size_t all_reduce_workspace_bytes(int ranks, std::int64_t rows, std::int64_t columns) {
  using layout = kernels::detail::all_reduce_layout;
  kernels::detail::require_float_elements<T>();
  if (ranks < 2 || ranks > layout::most_ranks || columns < 0 || columns > 1 << 30) return 0;
  return layout::bytes_for(
      ranks, std::clamp<std::int64_t>(rows, 1, layout::most_places) * layout::pieces_in<T>(columns));
}

}  // namespace warpwise
