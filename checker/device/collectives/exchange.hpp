// NCCL's collectives, sends and receives, as work in a stream.
//
// Each rank reads its input, tells the others, waits for all of them, and writes its output. It learns only what the ranks knew whose data it gets. So a
// broadcast orders nothing for its root, although here it holds the root until the others have come, as NCCL may.
#pragma once

#include "device/collectives/communicator.hpp"

namespace checker::device {

struct exchange {
  std::shared_ptr<communicator> among;
  stream_ptr on;
  exchange_terms terms;
  machine::u64 input;
  machine::u64 output;
  host::call_stack called_from;
};

/// NCCL's name for it.
std::string name_of(exchange_kind kind);

/// The bytes that the call's own rank reads and writes.
struct exchange_sizes {
  machine::u64 input;
  machine::u64 output;
};

exchange_sizes sizes_of(const exchange& call);

/// Throws `failure` for arguments that cannot be right.
void expect_valid(platform& p, const exchange& call);

/// The calls of one ncclGroupEnd. All of them start before any waits.
void submit_group(platform& p, const std::vector<exchange>& calls);

}  // namespace checker::device
