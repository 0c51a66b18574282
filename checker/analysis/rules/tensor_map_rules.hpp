// Tensor maps in global memory. A copy reads its map late, and through a cache that only a release and an acquire of its own refresh.
#pragma once

#include "analysis/access/access_path.hpp"

namespace checker::analysis {

class tensor_map_rules {
 public:
  tensor_map_rules(history& past, findings& out, access_path& accesses)
      : past_(past), out_(out), accesses_(accesses) {}

  static void on_release(const machine::warp& w, lane_mask lanes, memory_scope scope);
  void on_acquire(const machine::warp& w, lane_mask lanes, u64 address);
  void on_use(const machine::copy_event& copy, u64 address);

 private:
  history& past_;
  findings& out_;
  access_path& accesses_;
};

}  // namespace checker::analysis
