// What tensor_map_rules keeps for a block.
#pragma once

#include "analysis/order/history.hpp"

namespace checker::analysis {

struct map_acquire {
  record who;
  /// The writes that it took in.
  clock released;
};

struct tensor_map_state {
  /// By the map's address.
  std::map<u64, std::vector<map_acquire>> acquires;
  /// At a scope that reaches no further than the cluster.
  clock released;
};

}  // namespace checker::analysis
