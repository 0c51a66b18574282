// Cluster launch control: when a request may be made, and that no cancelled cluster is forgotten. The write of an answer is checked as a copy.
#pragma once

#include "analysis/block_state.hpp"
#include "analysis/findings.hpp"

namespace checker::analysis {

class launch_control_rules {
 public:
  launch_control_rules(history& past, findings& out) : past_(past), out_(out) {}

  void on_use(const machine::warp& w, lane_mask lanes, const machine::cancel_event& event);

  /// Until then, a thread may hold an answer in a register and read it later.
  void on_cluster_end(const machine::cluster& c);

 private:
  void on_request(const machine::warp& w, const record& request, const machine::cancel_event& event);

  history& past_;
  findings& out_;
};

}  // namespace checker::analysis
