// wgmma as the asynchronous operation that it is: from its start to its wait it reads shared memory, and owns its registers.
#pragma once

#include "analysis/access/access_path.hpp"

namespace checker::analysis {

class warpgroup_rules {
 public:
  warpgroup_rules(history& past, findings& out, access_path& accesses)
      : past_(past), out_(out), accesses_(accesses) {}

  /// For each of the four warps in turn, and then `on_started` for each.
  void on_product(const machine::warp& w, const machine::product_event& product);
  static void on_started(const machine::warp& w);

  static void on_fence(const machine::warp& w);
  static void on_commit(const machine::warp& w);
  static void on_wait(const machine::warp& w, u64 kept);

  /// A GPU does what each warp asks, so the run goes on where the warps of a warpgroup differ.
  void on_register_request(const machine::warp& w, lane_mask lanes, u32 place, u64 count);

  void on_instruction(const machine::warp& w, const machine::instruction& next);

 private:
  void claim(const machine::warp& w, const record& product, const machine::fragment& registers,
             bool accumulates);
  void report_early_use(const record& product, const record& use, bool accumulates, bool writes);

  history& past_;
  findings& out_;
  access_path& accesses_;
};

}  // namespace checker::analysis
