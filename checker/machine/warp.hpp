// A warp's registers and control flow. Each lane has its own program counter. The lanes at the lowest one run
// together, which joins them again after a branch.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "machine/code/program.hpp"
#include "machine/events.hpp"
#include "machine/scheduling/activity.hpp"
#include "report/finding.hpp"

namespace checker::machine {

struct world;
struct meeting;
struct thread_copies;
struct warpgroup_product;

enum class wait_reason { meeting, barrier, cluster, dependency, warpgroup, registers, tensor_memory };
inline constexpr int wait_reason_count = 7;
inline constexpr int warps_in_warpgroup = 4;

/// One thread's local memory and calls.
struct thread_stack {
  struct frame {
    u32 routine;
    u32 return_pc;
    u32 caller_stack_bytes;
    u64 caller_gpu_bytes;
    /// The callee's registers, if an earlier call of it is still under way.
    std::vector<u64> saved;
    /// Where the callee's results go, in the caller's frame.
    std::vector<placement> results;
  };

  std::vector<std::byte> memory;
  std::vector<frame> frames;
  /// What the frames take here, beside `memory`.
  s64 frame_bytes = 0;
  /// Its share of `launch::deep_stack_bytes`.
  s64 deep_bytes = 0;
  /// What a GPU's stack would hold beyond the kernel's own frame.
  u64 gpu_bytes = 0;
  /// The thread has recursed or called alloca, which the driver has made no room for.
  bool is_unforeseen = false;
};

/// The outermost line first.
std::vector<report::source_line> lines_of(const call_path& path);

class warp {
 public:
  /// `registers` may come from an earlier warp of the launch.
  warp(machine::block& owner, int index, lane_mask lanes, std::vector<u64> registers);
  warp(const warp&) = delete;
  warp& operator=(const warp&) = delete;
  ~warp();

  machine::block& block;
  machine::launch& launch;
  machine::world& world;
  /// Its cluster's.
  machine::activity& activity;
  const int index;

  u64* values(reg which) { return &registers_[std::size_t{which.index} * warp_size]; }
  u64 value_of(reg which, int lane) const { return registers_[std::size_t{which.index} * warp_size + lane]; }
  lane_mask test(predicate which) const { return predicates_[which.index] ^ which.flip; }
  void set(predicate which, lane_mask lanes, lane_mask value) {
    predicates_[which.index] = (predicates_[which.index] & ~lanes) | (value & lanes);
  }
  std::vector<u64> release_registers() { return std::move(registers_); }

  thread_stack& stack(int lane);
  thread_copies& copies(int lane);
  bool has_copies() const { return !copies_.empty(); }

  lane_mask live() const { return live_; }
  lane_mask runnable() const { return runnable_; }
  lane_mask waiting(wait_reason reason) const { return waiting_[static_cast<int>(reason)]; }

  /// Runs until every lane waits, a loop polls in vain, or about `quantum` instructions have run. Returns how many.
  u32 run(u32 quantum);
  /// It ran ahead as far as an instruction that communicates, which it has yet to run.
  bool is_held() const { return is_held_; }

  /// Some lanes have stopped for the launch's `delay`.
  bool is_delayed() const { return delayed_ != 0; }
  void end_delay();

  /// For instructions, whose `lanes` are among those running.
  lane_mask running() const { return active_; }
  u32 next_pc() const { return pc_; }
  void jump(lane_mask lanes, u32 target);
  void suspend(lane_mask lanes, wait_reason reason);
  void exit(lane_mask lanes);
  void sleep(u64 nanoseconds);

  /// For lanes that wait.
  void resume(lane_mask lanes);
  void keep_waiting(lane_mask lanes, wait_reason reason);

  /// The instruction looked at something that another thread, or time, may change.
  void note_poll(u64 mbarrier = 0);
  /// The instruction was a step in a protocol, after which another warp may come first.
  void offer_turn();
  /// It holds what it had better give back before others take the same.
  void extend_turn();
  u64 polled_mbarrier() const { return polled_mbarrier_; }
  /// It has polled lately, and has changed nothing since.
  bool is_polling() const;
  u64 wakes_at() const { return wakes_at_; }

  void announce(lane_mask lanes, const sync_event& event) const;

  /// Equal for equal registers, program counters and local memory.
  u64 state_digest() const;

  /// Where a lane is, for a report: the instruction that it runs, waits at, or last polled with.
  report::site site(int lane, std::string action) const;
  const instruction& instruction_of(int lane) const;
  call_path path_of(int lane) const;
  bool is_in_call(int lane) const { return !stacks_.empty() && !stacks_[lane].frames.empty(); }

  /// What each lane that waits in a collective or a barrier asked for; see meeting.hpp.
  per_lane<const meeting*> meetings{};
  per_lane<u64> meeting_terms{};
  /// The wgmma at which it waits for the other warps of its warpgroup.
  const warpgroup_product* awaited_product = nullptr;
  /// Lanes that have arrived in the current phase of the cluster's barrier.
  lane_mask cluster_arrived = 0;
  lane_mask triggered = 0;
  /// The observer wants to see each instruction.
  bool is_watched = false;

 private:
  bool select_lanes();
  void show_instruction();
  bool holds_before(const instruction& next);
  bool lets_other_lanes_go_first();
  bool stops_for_delay();
  void leave(lane_mask lanes, u32 pc);
  void end_iteration();
  void yield(u32 impatience);

  std::vector<u64> registers_;
  std::vector<lane_mask> predicates_;
  std::vector<thread_stack> stacks_;
  std::vector<thread_copies> copies_;

  per_lane<u32> pcs_{};
  lane_mask live_;
  lane_mask runnable_;
  std::array<lane_mask, wait_reason_count> waiting_{};
  /// Lanes that let the others go first, because they have looped for long, or the seed says so.
  lane_mask deferred_ = 0;
  u32 impatience_ = 0;
  lane_mask delayed_ = 0;
  /// Their delay is over, and they have yet to run its instruction.
  lane_mask past_delay_ = 0;

  /// The lanes that are running. Their `pcs_` are stale.
  lane_mask active_ = 0;
  u32 pc_ = 0;
  /// Other lanes wait to join here; 0 asks for a new selection.
  u32 stop_at_ = 0;
  bool yielding_ = false;
  bool is_held_ = false;
  const instruction* current_ = nullptr;

  u64 executed_ = 0;
  u64 turn_start_ = 0;
  u64 quantum_end_ = 0;
  u64 wakes_at_ = 0;

  bool polled_in_iteration_ = false;
  /// Moved on by what other warps change between turns.
  u64 changes_at_iteration_start_ = 0;
  u64 changes_at_turn_end_ = 0;
  const instruction* last_poll_ = nullptr;
  lane_mask last_pollers_ = 0;
  u64 polled_mbarrier_ = 0;
  u64 executed_at_last_poll_ = 0;
};

}  // namespace checker::machine
