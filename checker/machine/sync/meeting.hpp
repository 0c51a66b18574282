// Instructions for which lanes of a warp wait for each other. They may come from different instructions of
// the same kind, so each lane keeps its own operands.
#pragma once

#include "machine/warp.hpp"

namespace checker::machine {

struct meeting {
  /// Lanes meet only if this and their terms are equal.
  u64 kind = 0;
  /// Called with all of them there. It writes their results, and resumes them or has them wait on.
  std::function<void(warp&, lane_mask)> hold;

  std::array<reg, 3> inputs{};
  predicate input_predicate = true_predicate;
  reg result = sink_register;
  predicate result_predicate = sink_predicate;
};

/// The low half of a lane's terms is the lanes that it waits for. `terms` has a value for each lane.
void attend(warp& w, lane_mask lanes, const meeting& what, const per_lane<u64>& terms);

/// Holds each meeting that lacks nobody who is still alive.
void settle_meetings(warp& w);

inline u64 meeting_input(warp& w, int lane, int which) {
  return w.values(w.meetings[lane]->inputs[which])[lane];
}

/// The lanes whose input predicate is true.
lane_mask meeting_votes(const warp& w, lane_mask lanes);

void set_meeting_result(warp& w, int lane, u64 value, bool flag);

}  // namespace checker::machine
