// A timeline is a chain of tasks of which each has finished before the next starts, so that one entry of a clock can
// stand for any number of whole tasks.
#pragma once

#include <map>
#include <vector>

#include "analysis/order/history.hpp"

namespace checker::analysis {

/// Each call takes constant time on average, however many timelines there are.
class timelines {
 public:
  /// Puts a stream's task on a timeline. Returns whether the task starts after all tasks so far.
  bool add(task& fresh);
  /// Puts a load or a store of the host's on a timeline that holds nothing else. Host functions have one of their own.
  void add_host_access(task& fresh, bool is_in_host_function);

  /// `host` must know all that it knew at the last call.
  bool are_all_known_to(const clock& host);

  /// Everything to come starts after all tasks so far.
  void forget();

  /// From now on its timelines have numbers that no other process's have.
  void move_to_process(u32 process);
  /// What a clock from before that says of whole tasks, in the new numbers.
  clock renumbered(const clock& earlier) const;
  u32 renumbered(u32 timeline) const { return first_ + timeline; }

 private:
  struct place {
    u32 timeline;
    u32 sequence;

    bool is_known_to(const clock& known) const {
      return known.time_of(key::of_timeline(timeline)) >= sequence;
    }
  };

  static constexpr u32 timelines_of_host = 2;

  u32 choose(const task& fresh);
  void append(task& fresh, u32 timeline);

  /// The number of its first timeline. A `place` and a `task` include it, and the other members do not.
  u32 first_ = 0;
  /// The last sequence number on each timeline. It outlasts `forget`, so that an old clock knows of no new task.
  std::vector<u32> lengths_ = std::vector<u32>(timelines_of_host);
  u32 in_use_ = timelines_of_host;
  /// By device and stream, where its last task went.
  std::map<std::pair<int, u64>, u32> last_of_stream_;
  /// Whoever knows of these tasks knows of all.
  std::vector<place> frontier_;
  /// The host knows of all tasks but these.
  std::vector<place> unknown_to_host_;
};

}  // namespace checker::analysis
