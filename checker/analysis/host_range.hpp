#pragma once

#include <cstdint>

namespace checker::analysis {

/// Bytes that a copy or a memset of the host's touches.
struct host_range {
  std::uint64_t address;
  std::uint64_t bytes;
  bool writes;
};

}  // namespace checker::analysis
