#include "machine/instructions/whole_warp.hpp"

#include <fmt/core.h>

#include "machine/sync/meeting.hpp"

namespace checker::machine {

action in_whole_warp(decoder& d, std::function<void(warp&)> run) {
  d.require(d.take("sync"));
  d.take("aligned");
  const auto what = std::make_shared<meeting>();
  // Lanes meet only at the very same instruction.
  what->kind = std::bit_cast<u64>(&d.source);
  what->hold = [run = std::move(run), name = d.source.opcode](warp& w, lane_mask lanes) {
    if (lanes != all_lanes) {
      raise_fault(
          w, first_lane(lanes), "warp-misuse", "runs it",
          fmt::format("{} needs all 32 lanes, but lanes {:#010x} have exited or do not exist", name, ~lanes),
          "let whole warps reach it, and mask what the spare lanes store instead");
    }
    run(w);
    w.resume(w.waiting(wait_reason::meeting));
  };
  return [what](warp& w, lane_mask lanes) {
    per_lane<u64> terms;
    terms.fill(all_lanes);
    attend(w, lanes, *what, terms);
  };
}

}  // namespace checker::machine
