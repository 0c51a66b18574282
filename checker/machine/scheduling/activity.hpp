#pragma once

#include "machine/basics.hpp"

namespace checker::machine {

/// What warps have done. Each cluster counts its own, so that workers share no counter.
struct activity {
  u64 instructions = 0;
  /// Whatever could end another thread's wait: a new value in memory, an exit, a block that starts.
  u64 changes = 0;
  u64 polls = 0;
  u64 clock_reads = 0;
  /// Instructions that reached beyond their cluster; see `instruction::communicates`.
  u64 communications = 0;
  /// Turns that a warp used up without polling.
  u64 full_turns = 0;
  /// Stints that ended before each warp had its turn.
  u64 turns_cut_short = 0;
  u64 triggered_blocks = 0;

  bool made_progress() const { return changes != 0 || full_turns != 0; }

  activity& operator+=(const activity& more) {
    instructions += more.instructions;
    changes += more.changes;
    polls += more.polls;
    clock_reads += more.clock_reads;
    communications += more.communications;
    full_turns += more.full_turns;
    turns_cut_short += more.turns_cut_short;
    triggered_blocks += more.triggered_blocks;
    return *this;
  }
};

}  // namespace checker::machine
