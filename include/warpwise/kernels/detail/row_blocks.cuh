// The blocks that share a row of logits. All of them stream it; one, the leader, does what remains.
#pragma once

#include <warpwise/kernels/detail/launching.cuh>
#include <warpwise/warpwise.cuh>

namespace warpwise::kernels::detail {

inline constexpr int selecting_threads = 512;
/// While one block selects, the other keeps the memory busy.
inline constexpr int selecting_blocks_per_sm = 2;
using selecting_block = block<selecting_threads>;

WARPWISE_DEVICE int own_warp() { return static_cast<int>(threadIdx.x / warp_size); }

/// Calls `visit(i)` for the caller's share of the numbers below `count`.
template <class Visit>
WARPWISE_DEVICE void for_own_share(int count, Visit visit) {
  WARPWISE_NO_UNROLL
  for (int i = selecting_block::rank(); i < count; i += selecting_threads) visit(i);
}

/// The row is `blockIdx.x`, and its blocks are a cluster along y.
struct row_blocks {
  WARPWISE_DEVICE static int count() { return target::has_cluster ? static_cast<int>(gridDim.y) : 1; }
  /// The count is 2 to this power.
  WARPWISE_DEVICE static int count_shift() { return target::has_cluster ? last_lane(count()) : 0; }
  WARPWISE_DEVICE static int rank() { return target::has_cluster ? static_cast<int>(blockIdx.y) : 0; }
  /// Clusters that share SMs share them rank by rank, so the rows take turns, lest two leaders slow each other.
  WARPWISE_DEVICE static int leader() { return static_cast<int>(blockIdx.x) & (count() - 1); }
  WARPWISE_DEVICE static bool is_leader() { return rank() == leader(); }

  /// Waits until the others have started, so that their shared memory and its barriers exist. It prefetches the first row that the blocks
  /// will read. The dependency wait comes later.
  template <class T, class Cluster = cluster>
  WARPWISE_DEVICE static void start(const T* row, std::int64_t length) {
    // Ranks are worked out again and again, and this makes each a single instruction.
    const unsigned x = threadIdx.x, y = threadIdx.y, z = threadIdx.z;
    __builtin_assume(x < selecting_threads);
    __builtin_assume(y == 0);
    __builtin_assume(z == 0);
    if constexpr (target::has_cluster) {
      prefetch_share(row, length);
      if (count() > 1) {
        Cluster::template arrive<Cluster>(relaxed<scope::cluster>);
        Cluster::template wait<Cluster>();
      }
    }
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

  /// L2 is coherent, so this may come before the previous kernel has finished. Beyond a few megabytes it helps only blocks with little each to read.
  template <class T>
  WARPWISE_DEVICE static void prefetch_share(const T* logits, std::int64_t length) {
    constexpr unsigned warps = selecting_threads / warp_size, unit = 16, most_units = (6 << 20) / unit,
                       little = 512;
    const auto* row = reinterpret_cast<const char*>(logits);
    const char* first = row + -reinterpret_cast<std::uintptr_t>(row) % unit;
    const std::int64_t of_row = length * static_cast<std::int64_t>(sizeof(T)) / unit - 1;
    const unsigned units = static_cast<unsigned>(of_row) / warps >> count_shift();
    const bool helps = of_row * gridDim.x <= most_units || (count() > 2 && units <= little);
    if (lane_id() == 0 && helps && of_row > 0 && units != 0)
      prefetch_bulk(first + (rank() * warps + own_warp()) * units * unit, units * unit);
  }
};

/// How many rows a launch has along x, and how many for each of those along z.
struct row_grid {
  std::int64_t along_x;
  unsigned along_z = 1;
};

/// How many blocks a launch may have.
enum class crowding {
  /// All are resident at once, and no SM has more than its share.
  even,
  /// All are resident at once, up to one for each SM. It suits a kernel of which an SM holds only one block.
  one_for_each_sm,
  /// Some wait for others to end. It suits rows that may take several passes, where the slowest decides.
  queued
};

/// Gives each row as many blocks as `crowd` allows, and as have enough to read. The kernel's shared memory is a Storage, of which code for sm_75 leaves `spare_bytes` unused.
template <class Storage, class Job>
status launch_on_rows(void (*kernel)(Job), const Job& job, row_grid grid, crowding crowd, cudaStream_t stream,
                      const kernel_options& options) {
  static_assert(sizeof(Storage) - Storage::spare_bytes <= 64 << 10,
                "that is all that a block of an sm_75 can have");
  constexpr std::int64_t least_columns_per_block = 4096;
  const std::int64_t rows = grid.along_x * grid.along_z;
  launch_config config = config_for(selecting_threads, stream, options);
  cudaFuncAttributes compiled{};
  int device = 0, sms = 0;
  const status found = first_error({cudaFuncGetAttributes(&compiled, kernel), cudaGetDevice(&device),
                                    cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, device)});
  if (!found.ok()) return found;

  config.shared_bytes = sizeof(Storage) - (compiled.ptxVersion < 80 ? Storage::spare_bytes : 0);
  int blocks = compiled.ptxVersion >= 90 ? max_cluster_blocks : 1;
  for (; blocks > 1; blocks /= 2) {
    // Larger clusters would put several blocks on some SMs and none on others.
    const int usable = (blocks > 2 && crowd != crowding::one_for_each_sm ? sms / 2 : sms) *
                       (crowd == crowding::queued ? 4 : 1);
    if (rows > usable / blocks || job.logits.columns < blocks * least_columns_per_block) continue;
    // Clusters fit only where enough neighbouring SMs have room, and the largest not on every device.
    config.cluster.y = blocks;
    int resident = 0;
    if (!resident_blocks(resident, config, kernel).ok()) static_cast<void>(cudaGetLastError());
    if (resident >= (crowd == crowding::queued ? blocks : rows * blocks)) break;
  }
  config.grid.y = config.cluster.y = blocks;
  config.grid.z = grid.along_z;
  return launch_blocks(grid.along_x, config, kernel, job);
}

}  // namespace warpwise::kernels::detail
