#pragma once

#include <cstdint>

namespace checker::analysis {

enum class lifetime_event : std::uint8_t { none, allocation, free };

/// Bytes that a task of the host's touches. An allocation or a free writes them.
struct host_range {
  std::uint64_t address;
  std::uint64_t bytes;
  bool writes;
  lifetime_event lifetime = lifetime_event::none;
};

}  // namespace checker::analysis
