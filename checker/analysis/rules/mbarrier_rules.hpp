// Mbarriers and the copies that complete on them: what they order, and how they may be used.
#pragma once

#include "analysis/access/access_path.hpp"

namespace checker::analysis {

class mbarrier_rules {
 public:
  mbarrier_rules(history& past, findings& out, access_path& accesses)
      : past_(past), out_(out), accesses_(accesses) {}

  void on_use(const machine::warp& w, lane_mask lanes, const machine::mbarrier_event& event);
  void on_phase(const machine::cluster& c, u64 address);

  /// Returns the actor and the time that the copy's accesses get.
  record on_copy(const machine::copy_event& copy);

  /// When the block ends, or is stuck: reports what never came.
  void on_last_look(block_state& b);

 private:
  /// One barrier, as some lanes use it.
  struct use {
    const machine::warp& w;
    record who;
    u64 address;
    block_state& owner;
    mbarrier_state& state;
  };

  use begin(const machine::warp& w, lane_mask lanes, u64 address, barrier_role role);
  void initialise(const use& u);
  void check_arrival(const use& u, const machine::mbarrier_event& event);
  static void commit_tensor_work(const use& u);
  void arrive(const use& u, const machine::mbarrier_event& event);
  void pass(const use& u, machine::ordering how);
  void expect_equal_bytes(const block_state& owner, u64 address, mbarrier_state& state);
  void misuse(const block_state& owner, u64 address, mbarrier_state& state, const record& first,
              const record& second, const wording& text);

  history& past_;
  findings& out_;
  access_path& accesses_;
};

}  // namespace checker::analysis
