// Runs the launches in rounds, in an order that only the seed decides. A round admits clusters, lets those that keep
// to themselves run ahead on the workers, and then gives the others a turn, one after another.
#pragma once

#include <list>
#include <vector>

#include "machine/admission.hpp"
#include "machine/run_ahead.hpp"
#include "machine/stall_watch.hpp"
#include "machine/virtual_time.hpp"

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

  /// Gives each resident warp at least a turn. Throws `fault`, `kernel_abort` and `refusal`.
  progress run_round();

  /// After an idle round: moves virtual time on, faster the longer nothing has changed, by at most `limit`.
  void skip_time(u64 limit) { time_.skip(resident_clusters(), limit); }

  /// A warp has read a clock since the last change, so it may be waiting for a timeout.
  bool clock_is_watched() const { return time_.is_watched(); }

  /// After a stuck round: who waits where.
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
    u64 longest_stint = 0;
    u64 most_turns = 1;
  };

  void admit(round& current);
  void run_ahead(round& current);
  void take_turns(run& r, std::span<const stint>& stints, round& current);
  progress judge(const round& current);
  std::vector<cluster*> resident_clusters();

  context& context_;
  u64 seed_;
  /// For each device.
  std::vector<sm_table> sms_;
  std::list<run> runs_;
  ahead_runner ahead_;
  /// This round's, in the order of the runs and their clusters.
  std::vector<stint> stints_;
  pause pause_;
  virtual_time time_;
  stall_watch watch_;
};

}  // namespace checker::machine
