// One turn of a cluster: each of its warps that can run does so for a while, in a seeded order.
#pragma once

#include "machine/scheduling/pause.hpp"
#include "machine/scheduling/stall_watch.hpp"

namespace checker::machine {

struct turn {
  random_stream& random;
  const pause_policy& policy;
  /// A pause may start here.
  machine::pause& pause;
  /// One that was on before the cluster ran ahead.
  const machine::pause* outer_pause = nullptr;
  stall_watch* watch = nullptr;
  /// Only the warps that are held run, and briefly.
  bool only_held = false;

  /// Makes the cluster's blocks before its first turn, and ends them after its last. Returns whether it had work,
  /// and did not merely wait or poll.
  bool give_to(cluster& c) const;
};

}  // namespace checker::machine
