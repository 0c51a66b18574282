// Moves the devices' clock: by the instructions that run, and in jumps while every warp waits.
#pragma once

#include <vector>

#include "machine/grid.hpp"

namespace checker::machine {

class virtual_time {
 public:
  explicit virtual_time(u64& now) : now_(now) {}

  /// `instructions_in_sequence` counts those that ran side by side only once.
  void after_round(const activity& round, u64 instructions_in_sequence);

  void start_afresh() { skipped_ = 0; }
  /// Moves on, faster the longer nothing has changed.
  void skip(const std::vector<cluster*>& resident);

  /// The time skipped since the last change, if a warp has read a clock since, and so may be waiting for a timeout.
  u64 waited_on_clock() const { return is_watched_ ? skipped_ : 0; }
  /// The last round read a clock, and has not waited for so long that its timeout counts as endless.
  bool may_end_a_wait() const;

 private:
  u64& now_;
  activity last_round_;
  bool is_watched_ = false;
  u64 skipped_ = 0;
};

}  // namespace checker::machine
