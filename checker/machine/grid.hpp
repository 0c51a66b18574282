// The state of running launches, clusters and blocks.
#pragma once

#include <deque>
#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "machine/async/copies.hpp"
#include "machine/device_model.hpp"
#include "machine/memory/device_heap.hpp"
#include "machine/memory/memory.hpp"
#include "machine/memory/pool_pieces.hpp"
#include "machine/scheduling/activity.hpp"
#include "machine/scheduling/spare_registers.hpp"
#include "machine/scheduling/worker_pool.hpp"
#include "machine/sync/register_pool.hpp"
#include "machine/warp.hpp"

namespace checker::machine {

class admission;
class loop_trace;
class store_buffer;
class tensor_memory;

/// What all devices share. A cluster that runs ahead only reads it.
struct world {
  device_model model;
  /// For each device that the process sees, its number among all of the run. Empty if those are the same.
  std::vector<int> device_numbers;
  /// "rank 1", or empty while a report need not tell processes apart.
  std::string process_name;
  address_space memory;
  pool_pieces pieces;
  /// By device.
  std::map<int, device_heap> heaps;
  /// Pairs of a device and a peer whose memory it may use.
  std::set<std::pair<int, int>> peers;
  observer* events = nullptr;
  /// Set while loops are examined, and then nothing runs ahead.
  loop_trace* trace = nullptr;
  worker_pool workers;

  /// Virtual time, in nanoseconds.
  u64 now = 0;

  /// The sum of `activity::changes`, and of the host's.
  u64 changes = 0;
  /// A `delay` has been served, or the observer has forced an access. It is never set during a batch.
  bool has_forced = false;

  int number_of(int device) const { return device_numbers.empty() ? device : device_numbers[device]; }
  /// Nothing if the process does not see it.
  std::optional<int> device_with(int number) const {
    for (int device = 0; device < model.devices; ++device) {
      if (number_of(device) == number) return device;
    }
    return std::nullopt;
  }
};

struct launch_shape {
  extent grid = unit_extent;
  extent block = unit_extent;
  extent cluster = unit_extent;
  bool explicit_cluster = false;
  u32 dynamic_shared_bytes = 0;

  /// ptxas's count, where it can change what the launch does, and otherwise 0.
  int registers_per_thread = 0;
  /// Whether setmaxnreg takes effect.
  bool trades_registers = false;
  /// The stack that a GPU would give each thread, and how much of it each of the program's routines takes. There
  /// are no frames for a kernel whose stack the driver can size by itself.
  u64 stack_limit = 0;
  std::vector<u32> frames = {};
  pool_view pieces = {};

  extent clusters_in_grid() const {
    return {{grid[0] / cluster[0], grid[1] / cluster[1], grid[2] / cluster[2]}};
  }
};

/// Lanes that stop before an instruction each time, until all other threads have done what they can without them.
struct delay {
  u32 pc;
  extent block;
  int warp;
  lane_mask lanes;
};

struct launch : launch_shape {
  launch(machine::world& where, const machine::program& code, const launch_shape& shape)
      : launch_shape(shape), world(where), program(code), untriggered_blocks(shape.grid.volume()) {}

  machine::world& world;
  const machine::program& program;
  std::vector<std::byte> parameters;
  int device = 0;
  /// Among all tasks.
  u64 id = 0;
  /// As a report counts them.
  u64 stream = 0;
  u64 number = 0;
  /// The address of the barrier that cooperative groups keeps for a cooperative launch, else 0.
  u64 grid_workspace = 0;

  /// It started before the launch that it depends on had finished.
  bool started_early = false;
  /// False while `griddepcontrol.wait` must wait.
  bool prerequisites_done = true;
  /// A dependent launch may start when this is 0.
  u64 untriggered_blocks;
  bool finished = false;
  /// Its clusters that have yet to start. Valid while the scheduler runs it.
  machine::admission* admission = nullptr;

  std::optional<machine::delay> delay;
  /// For `cluster::preemption`, outside a time slice.
  std::optional<random_stream> preemption;

  machine::spare_registers spare_registers;
  /// What its threads' stacks take, beyond what each may have freely.
  std::atomic<s64> deep_stack_bytes = 0;
  void* observer_data = nullptr;

  report::submission submission() const {
    return {world.number_of(device), stream, number, world.process_name};
  }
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

  struct barrier {
    /// One bit for each warp.
    u32 arrived = 0;
    u32 waiting = 0;
    /// A warp that arrives and then waits counts twice, as on a GPU.
    u32 arrivals = 0;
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
  /// Null unless the launch trades registers.
  std::unique_ptr<register_pool> pool_of_registers;
  /// Null until the block uses `tcgen05`.
  std::shared_ptr<machine::tensor_memory> tensor_memory;
  mutable void* observer_data = nullptr;

  u32 shared_base() const { return static_cast<u32>(rank) << shared_offset_bits; }
};

/// A launch without clusters has clusters of one block.
struct cluster {
  cluster(machine::launch& owner, const extent& cluster_index, std::vector<int> on_sms);

  /// It has blocks only while it is running.
  enum class stages { admitted, running, finished };

  machine::launch& launch;
  const extent index;
  /// For each block.
  const std::vector<int> sms;
  stages stage = stages::admitted;
  std::deque<block> blocks;
  int live_threads = 0;
  /// Live threads that have yet to arrive at the cluster's barrier.
  int unarrived_threads = 0;
  barrier_jobs jobs;
  /// One of its requests to cancel another cluster has failed.
  bool has_failed_to_cancel = false;
  /// What its copies use, which stays valid even if the program frees it.
  std::map<const allocation*, std::shared_ptr<allocation>> pinned;

  /// The pools' pieces that it has used last.
  std::vector<piece_ptr> recent_pieces;

  /// Since the scheduler last took it.
  machine::activity activity;
  /// Set if warps are to give way at each step of a protocol.
  random_stream* preemption;
  /// Set while it runs ahead.
  store_buffer* stores = nullptr;
  /// Any wait may land such a copy, which no buffer can hold.
  bool reduces_to_global = false;
  /// What it threw while it ran ahead.
  std::exception_ptr failure;
  mutable void* observer_data = nullptr;

  void start();
  /// Null, for memory that is not global, does nothing.
  void pin(allocation* used);
  void finish();
  extent block_index(u64 rank) const;
  bool may_run_ahead() const {
    return stage != stages::finished && !reduces_to_global && !failure &&
           (launch.world.events == nullptr || !launch.world.events->must_see_each_access_at_once(*this));
  }

  template <class Visit>
  void for_each_warp(Visit visit) {
    for (block& b : blocks) {
      for (warp& w : b.warps) visit(w);
    }
  }
};

/// Ends the lanes, and releases whoever was waiting only for them.
void exit_lanes(warp& w, lane_mask lanes);

/// A bit for each of the four warps of its warpgroup that is not waiting at a wgmma.
u32 absent_from_warpgroup(const warp& w);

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
  /// `assertion` is the text of the condition that failed, or empty for a trap.
  kernel_abort(const warp& w, int lane, const std::string& assertion);
  report::finding finding;
  int device;
  bool by_assertion;
};

}  // namespace checker::machine
