// Runs the launches in rounds, in an order that only the seed decides. A round admits clusters, lets those that keep
// to themselves run ahead on the workers, and then gives the others a turn, one after another.
#pragma once

#include <chrono>
#include <list>
#include <vector>

#include "machine/scheduling/admission.hpp"
#include "machine/scheduling/delay_watch.hpp"
#include "machine/scheduling/loop_watch.hpp"
#include "machine/scheduling/run_ahead.hpp"
#include "machine/scheduling/stall_watch.hpp"
#include "machine/scheduling/virtual_time.hpp"

namespace checker::machine {

class scheduler {
 public:
  scheduler(world& where, u64 seed);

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
    /// The same, though warps run and change memory.
    endless,
  };

  /// Gives each resident warp at least a turn. Throws `fault`, `kernel_abort` and `refusal`.
  progress run_round();

  /// After an idle round: moves virtual time on, faster the longer nothing has changed.
  void skip_time() { time_.skip(resident_clusters()); }

  /// Another process may have written what the warps poll.
  void note_change_from_outside() {
    ++world_.changes;
    time_.start_afresh();
  }

  /// How long warps have waited, if it may be for a timeout.
  std::chrono::nanoseconds time_waited_on_clock() const {
    return std::chrono::nanoseconds(time_.waited_on_clock());
  }

  /// In the last round.
  bool has_polled() const { return has_polled_; }
  /// No round has shown otherwise since the last endless one.
  bool seems_endless() const { return loops_.seems_endless(); }

  /// After a stuck or an endless round: who waits where.
  report::finding describe_deadlock() const;

  /// A line for each launch, on how far it has come.
  std::vector<std::string> describe_progress();

  /// Lets the threads that wait in `griddepcontrol.wait` go on.
  void release_dependents(launch& l);

  /// Drops the device's launches, and marks them finished.
  void abort(int device);

 private:
  struct run {
    launch& l;
    random_stream random;
    pause_policy pauses;
    ahead_gauge gauge;
    admission clusters;
  };

  struct round {
    activity all;
    /// Of the clusters that ran ahead.
    u64 instructions_ahead = 0;
    u64 longest_slice = 0;
    u64 most_turns = 1;
  };

  void admit(round& current);
  void run_ahead(round& current);
  void take_turns(run& r, std::span<const slice>& slices, round& current);
  /// Returns whether the launch had no preemption before.
  static bool start_preempting(run& r);
  progress judge(const round& current);
  std::vector<cluster*> resident_clusters();

  world& world_;
  u64 seed_;
  /// For each device.
  std::vector<sm_table> sms_;
  std::list<run> runs_;
  ahead_runner ahead_;
  /// This round's, in the order of the runs and their clusters.
  std::vector<slice> slices_;
  pause pause_;
  delay_watch delays_;
  virtual_time time_;
  stall_watch watch_;
  loop_watch loops_;
  bool has_polled_ = false;
  bool is_endless_ = false;
};

}  // namespace checker::machine
