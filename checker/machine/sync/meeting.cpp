#include "machine/sync/meeting.hpp"

namespace checker::machine {

void attend(warp& w, lane_mask lanes, const meeting& what, const per_lane<u64>& terms) {
  for_lanes_in_parallel(lanes, [&](int lane) {
    w.meetings[lane] = &what;
    w.meeting_terms[lane] = terms[lane];
  });
  w.suspend(lanes, wait_reason::meeting);
  u64 differing_bits = 0;
  for_lanes_in_parallel(
      lanes, [&, first = terms[first_lane(lanes)]](int lane) { differing_bits |= terms[lane] ^ first; });
  // Usually the whole warp comes at once.
  lanes == w.live() && differing_bits == 0 ? what.hold(w, lanes) : settle_meetings(w);
}

void settle_meetings(warp& w) {
  for (lane_mask unsettled = w.waiting(wait_reason::meeting); unsettled != 0;) {
    const meeting& what = *w.meetings[first_lane(unsettled)];
    const u64 terms = w.meeting_terms[first_lane(unsettled)];
    lane_mask present = 0;
    for_each_lane(unsettled, [&](int lane) {
      if (w.meeting_terms[lane] == terms && w.meetings[lane]->kind == what.kind) present |= lane_bit(lane);
    });
    unsettled &= ~present;
    if ((static_cast<lane_mask>(terms) & w.live() & ~present) == 0) what.hold(w, present);
  }
}

lane_mask meeting_votes(const warp& w, lane_mask lanes) {
  lane_mask votes = 0;
  for_each_lane(lanes,
                [&](int lane) { votes |= w.test(w.meetings[lane]->input_predicate) & lane_bit(lane); });
  return votes;
}

void set_meeting_result(warp& w, int lane, u64 value, bool flag) {
  w.values(w.meetings[lane]->result)[lane] = value;
  w.set(w.meetings[lane]->result_predicate, lane_bit(lane), flag ? all_lanes : 0);
}

}  // namespace checker::machine
