// Address ranges and memory that a program makes apart, and maps together itself.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "machine/memory.hpp"

namespace checker::device {

struct physical_memory {
  /// Holds the bytes while they are not mapped.
  std::unique_ptr<machine::allocation> store;
  bool is_mapped = false;
};

/// Members throw `failure` for a range that is not whole granules, or not in the state that they need.
class virtual_memory {
 public:
  using u64 = machine::u64;
  static constexpr u64 granularity = 2 << 20;

  explicit virtual_memory(machine::address_space& memory) : memory_(memory) {}

  u64 reserve(u64 size, u64 alignment);
  void unreserve(u64 address, u64 size);

  static std::shared_ptr<physical_memory> create(u64 size, int device);
  void map(u64 address, u64 size, std::shared_ptr<physical_memory> what);
  void unmap(u64 address, u64 size);
  const std::shared_ptr<physical_memory>& mapped_at(u64 address);

  void set_access(u64 address, u64 size, int device, bool reads, bool writes);
  machine::access_rights access_at(u64 address);

 private:
  struct mapping {
    std::shared_ptr<physical_memory> memory;
    machine::access_rights rights = {};
    u64 size() const { return memory->store->size(); }
  };

  struct reservation {
    std::shared_ptr<machine::allocation> range;
    std::map<u64, mapping> mappings = {};
    /// Where the allocations that kernels see begin.
    std::vector<u64> views = {};
  };

  reservation& holder_of(u64 address, u64 size);
  mapping& mapping_at(u64 address);
  /// The addresses of the mappings that make up exactly this range.
  static std::vector<u64> covering(const reservation& r, u64 address, u64 size);
  void rebuild_views(reservation& r);

  machine::address_space& memory_;
  std::map<u64, reservation> reservations_;
};

}  // namespace checker::device
