// Starts the blocks of launches as the SMs have room, and runs their warps in a seeded order.
#pragma once

#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "machine/grid.hpp"
#include "machine/stall_watch.hpp"

namespace checker::machine {

class scheduler {
 public:
  scheduler(context& where, u64 seed);

  /// The launch must outlive its run, at whose end `finished` is set.
  void start(launch& l);
  bool empty() const { return runs_.empty(); }

  enum class progress {
    /// Something changed, or a warp computes.
    made,
    /// Every warp waits, polls or sleeps. Time may help.
    idle,
    /// Only the host can help.
    stuck,
  };

  /// Gives each resident warp a turn. Throws `fault`, `kernel_abort` and `refusal`.
  progress run_round();

  /// After an idle round: moves virtual time on, faster the longer nothing has changed, by at most `limit`.
  void skip_time(u64 limit);

  /// A warp has read a clock since the last change, so it may be waiting for a timeout.
  bool clock_is_watched() const { return clock_is_watched_; }

  /// After a stuck round: who waits where.
  report::finding describe_deadlock() const;

  /// Lets the threads that wait in `griddepcontrol.wait` go on.
  void release_dependents(launch& l);

  /// Drops the device's launches, and marks them finished.
  void abort(int device);

 private:
  struct sm_load {
    int blocks = 0;
    int warps = 0;
    u64 shared = 0;
  };

  enum class pause_style { none, warps, blocks };

  /// One warp or block that sits out for long.
  struct pause {
    const void* unit = nullptr;
    int rounds_left = 0;
    int patience = 0;
    int quiet_rounds = 0;
  };

  struct run {
    launch& l;
    random_stream random;
    device_model::footprint footprint;
    u64 cluster_count;
    u64 started = 0;
    /// The clusters of the current wave that have yet to start.
    std::vector<u64> wave = {};
    std::list<cluster> resident = {};
    int rounds_since_start = 0;
    int busy_warps = 0;
    pause_style pauses = pause_style::none;
    /// How many rounds without a change end a pause.
    int patience = 0;
  };

  void admit(run& r);
  bool start_cluster(run& r);
  std::optional<int> claim_sm(const run& r);
  void vacate(const run& r, int sm);
  bool is_paused(run& r, const warp& w);
  void count_down_pause(bool others_moved);
  bool run_cluster(run& r, cluster& c);
  void retire(const run& r, cluster& c);
  std::vector<cluster*> resident_clusters();

  context& context_;
  u64 seed_;
  std::list<run> runs_;
  std::vector<std::vector<sm_load>> loads_;
  stall_watch watch_;
  pause pause_;
  /// False from the end of a pause to the next change, so that pauses cannot hide a deadlock.
  bool may_pause_ = true;

  u64 round_instructions_ = 0;
  bool round_has_work_ = false;
  bool round_read_clock_ = false;
  bool clock_is_watched_ = false;
  u64 time_skipped_ = 0;
  std::vector<warp*> turn_order_;
};

}  // namespace checker::machine
