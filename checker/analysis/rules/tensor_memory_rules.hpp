// `tcgen05`: the order of accesses to tensor memory, the reads of shared memory that go with them, and the rules of allocation.
//
// An operation lasts until it is known to be over: a load or a store from its warp's wait, and work from the mbarrier of a later commit. That
// knowledge travels in the ordinary clocks. The manual also wants a `tcgen05.fence` on each side of a sync of threads.
#pragma once

#include "analysis/access/access_path.hpp"

namespace checker::analysis {

class tensor_memory_rules {
 public:
  tensor_memory_rules(history& past, findings& out, access_path& accesses)
      : past_(past), out_(out), accesses_(accesses) {}

  void on_allocation(const machine::warp& w, const machine::tensor_allocation_event& event);
  void on_move(const machine::warp& w, const machine::tensor_move_event& move);
  void on_work(const machine::warp& w, int lane, const machine::tensor_work_event& work);
  void on_sync(const machine::warp& w, lane_mask lanes, machine::tensor_sync which);

  /// Follows the values of loads that have had no wait.
  static void on_instruction(const machine::warp& w, const machine::instruction& next);

 private:
  record here(const machine::warp& w, lane_mask lanes) {
    return threads_of(w).now(past_.site_of(w, machine::first_lane(lanes)), lanes);
  }
  /// Compares an access with those that a block remembers, and then adds it to them.
  void check(const machine::warp& w, block_state& owner, const tensor_access& now);

  history& past_;
  findings& out_;
  access_path& accesses_;
};

}  // namespace checker::analysis
