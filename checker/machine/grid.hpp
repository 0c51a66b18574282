// The state of running launches, clusters and blocks.
#pragma once

#include <deque>
#include <exception>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "machine/copies.hpp"
#include "machine/device_model.hpp"
#include "machine/memory.hpp"
#include "machine/warp.hpp"

namespace checker::machine {

/// What all devices share.
struct context {
  device_model model;
  address_space memory;
  /// Pairs of a device and a peer whose memory it may use.
  std::set<std::pair<int, int>> peers;
  observer* events = nullptr;

  /// Virtual time, in nanoseconds.
  u64 now = 0;

  /// Counts whatever could end another thread's wait: a new value in memory, an exit, a block that starts.
  u64 changes = 0;
  u64 polls = 0;
  u64 clock_reads = 0;
  u64 blocks_finished = 0;
};

struct launch_shape {
  extent grid = unit_extent;
  extent block = unit_extent;
  extent cluster = unit_extent;
  bool explicit_cluster = false;
  u32 dynamic_shared_bytes = 0;

  extent clusters_in_grid() const {
    return {{grid[0] / cluster[0], grid[1] / cluster[1], grid[2] / cluster[2]}};
  }
};

struct launch : launch_shape {
  launch(machine::context& where, const machine::program& code, const launch_shape& shape)
      : launch_shape(shape), context(where), program(code), untriggered_blocks(shape.grid.volume()) {}

  machine::context& context;
  const machine::program& program;
  std::vector<std::byte> parameters;
  int device = 0;
  u64 id = 0;
  /// The address of the barrier that cooperative groups keeps for a cooperative launch, else 0.
  u64 grid_workspace = 0;

  /// False while `griddepcontrol.wait` must wait.
  bool prerequisites_done = true;
  /// A dependent launch may start when this is 0.
  u64 untriggered_blocks;
  bool finished = false;

  /// Set if warps are to give way at each step of a protocol.
  std::optional<random_stream> preemption;

  std::vector<std::vector<u64>> spare_registers;
  void* observer_data = nullptr;
};

struct cluster;

/// A shared address holds the rank of its block above these bits.
inline constexpr int shared_offset_bits = 24;

constexpr u32 rank_of(u64 shared_address) { return static_cast<u32>(shared_address) >> shared_offset_bits; }
constexpr u32 shared_offset_of(u64 shared_address) {
  return static_cast<u32>(shared_address & low_bits(shared_offset_bits));
}

struct block {
  block(machine::launch& owner, machine::cluster& group, const extent& index, int rank, int sm);
  block(const block&) = delete;
  block& operator=(const block&) = delete;
  ~block();

  struct barrier {
    /// One bit for each warp.
    u32 arrived = 0;
    u32 waiting = 0;
    /// 0 for all warps.
    u32 expected_warps = 0;
  };

  machine::launch& launch;
  machine::cluster& cluster;
  const extent index;
  const int rank;
  const int sm;

  std::vector<std::byte> shared;
  std::deque<warp> warps;
  int live_warps = 0;
  bool triggered = false;
  std::array<barrier, 16> barriers{};
  mutable void* observer_data = nullptr;

  u32 shared_base() const { return static_cast<u32>(rank) << shared_offset_bits; }
};

/// A launch without clusters has clusters of one block.
struct cluster {
  extent index;
  std::deque<block> blocks;
  int live_threads = 0;
  /// Live threads that have yet to arrive at the cluster's barrier.
  int unarrived_threads = 0;
  barrier_jobs jobs;
};

/// Ends the lanes, and releases whoever was waiting only for them.
void exit_lanes(warp& w, lane_mask lanes);

/// Counts the lanes towards letting a dependent launch start.
void trigger_dependents(warp& w, lane_mask lanes);

/// The program did something that has no defined result. The run cannot go on.
struct fault : std::exception {
  explicit fault(report::finding what) : finding(std::move(what)) {}
  report::finding finding;
};

[[noreturn]] void raise_fault(const warp& w, int lane, std::string kind, std::string action,
                              std::string summary, std::string remedy);

/// The kernel stopped itself, which the host learns from an error code as it would on a GPU.
struct kernel_abort : std::exception {
  kernel_abort(int where, bool by_assertion) : device(where), assertion(by_assertion) {}
  int device;
  bool assertion;
};

}  // namespace checker::machine
