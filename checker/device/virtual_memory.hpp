// Address ranges and memory that a program makes apart, and maps together itself.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "machine/memory/memory.hpp"

namespace checker::device {

struct physical_memory;

/// The memory that each device has bound to a multicast object.
struct multicast_team {
  struct binding {
    machine::u64 offset;
    machine::u64 bytes;
    std::shared_ptr<physical_memory> memory;
    machine::u64 memory_offset;
  };

  std::size_t size;
  /// For each device that has been added.
  std::map<int, std::vector<binding>> bindings = {};
};

struct physical_memory {
  /// Holds the bytes while they are not mapped.
  std::unique_ptr<machine::allocation> store;
  /// 0 while it is not mapped.
  machine::u64 address = 0;
  /// Set for a multicast object, which is mapped as memory is, but has no bytes of its own.
  std::optional<multicast_team> team = {};
};

/// Members throw `failure` for a range that is not whole granules, or not in the state that they need.
class virtual_memory {
 public:
  using u64 = machine::u64;
  static constexpr u64 granularity = 2 << 20;

  explicit virtual_memory(machine::address_space& memory);
  virtual_memory(const virtual_memory&) = delete;
  virtual_memory& operator=(const virtual_memory&) = delete;

  u64 reserve(u64 size, u64 alignment);
  void unreserve(u64 address, u64 size);

  std::shared_ptr<physical_memory> create(u64 size, int device) const;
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
  std::vector<u64> copies_of(u64 address, int device, bool writes);

  machine::address_space& memory_;
  std::map<u64, reservation> reservations_;
};

}  // namespace checker::device
