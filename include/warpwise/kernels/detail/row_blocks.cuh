// The blocks that share a row of logits. All of them stream it; the first, the leader, does what remains.
#pragma once

#include <warpwise/kernels/matrix_checks.cuh>
#include <warpwise/warpwise.cuh>

namespace warpwise::detail {

inline constexpr int selecting_threads = 512;
/// While one block selects, the other keeps the memory busy.
inline constexpr int selecting_blocks_per_sm = 2;
using selecting_block = block<selecting_threads>;

/// The row is `blockIdx.x`, and its blocks are a cluster along y.
struct row_blocks {
  WARPWISE_DEVICE static int count() { return target::has_cluster ? static_cast<int>(gridDim.y) : 1; }
  WARPWISE_DEVICE static int rank() { return target::has_cluster ? static_cast<int>(blockIdx.y) : 0; }
  WARPWISE_DEVICE static bool is_leader() { return rank() == 0; }

  /// Waits until the others have started, so that their shared memory exists, and for the previous kernel.
  template <class Cluster = cluster>
  WARPWISE_DEVICE static void start() {
    if constexpr (target::has_cluster) {
      if (count() > 1) {
        Cluster::template arrive<Cluster>(relaxed<scope::cluster>);
        Cluster::template wait<Cluster>();
      }
    }
    dependency_wait();
    dependency_trigger();
  }

  template <class Cluster = cluster>
  WARPWISE_DEVICE static void sync() {
    if constexpr (target::has_cluster) {
      if (count() > 1) return Cluster::template sync<Cluster>();
    }
    selecting_block::sync();
  }

  template <class T>
  WARPWISE_DEVICE static T* in_block(T* shared, [[maybe_unused]] int block_rank) {
    if constexpr (target::has_cluster) {
      return cluster::in_block(shared, block_rank);
    } else {
      return shared;
    }
  }
};

/// Gives each row as many blocks as keep all rows resident at once, and as have enough to read.
template <class Job>
status launch_on_rows(void (*kernel)(Job), const Job& job, std::size_t shared_bytes, cudaStream_t stream,
                      const kernel_options& options) {
  constexpr std::int64_t least_bytes_per_block = 16 << 10;
  const std::int64_t rows = job.logits.rows, row_bytes = job.logits.columns * sizeof(*job.logits.data);
  launch_config config = config_for(selecting_threads, stream, options);
  config.shared_bytes = shared_bytes;
  cudaFuncAttributes compiled{};
  int device = 0, sms = 0;
  const status found = first_error({cudaFuncGetAttributes(&compiled, kernel), cudaGetDevice(&device),
                                    cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, device)});
  if (!found.ok()) return found;

  int blocks = compiled.ptxVersion >= 90 ? max_cluster_blocks : 1;
  for (; blocks > 1; blocks /= 2) {
    if (rows > selecting_blocks_per_sm * sms / blocks || row_bytes < blocks * least_bytes_per_block) continue;
    // Clusters fit only where enough neighbouring SMs have room, and the largest not on every device.
    config.cluster.y = blocks;
    int resident = 0;
    if (!resident_blocks(resident, config, kernel).ok()) static_cast<void>(cudaGetLastError());
    if (resident >= rows * blocks) break;
  }
  config.grid.y = config.cluster.y = blocks;
  return launch_blocks(rows, config, kernel, job);
}

}  // namespace warpwise::detail
