// What launch_control_rules keeps for a cluster.
#pragma once

#include "analysis/order/history.hpp"

namespace checker::analysis {

/// The answer to a request that has succeeded, until a thread asks what it says.
struct unread_answer {
  record request;
  /// In the block that made the request.
  u64 address = 0;
  /// The first later request whose answer goes to the same place, if any.
  record next_request = {};
};

struct launch_control_state {
  /// By the index of the first block that was cancelled.
  std::map<std::array<u32, 3>, unread_answer> unread;
  /// By the rank of a block, where one of its threads first saw that a request had failed.
  std::map<int, record> failures_seen;
};

}  // namespace checker::analysis
