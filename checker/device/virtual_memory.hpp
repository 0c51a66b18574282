// Address ranges and memory that a program makes apart, and maps together itself.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "device/processes/shared_store.hpp"

namespace checker::device {

class engine;

struct physical_memory {
  physical_memory(std::unique_ptr<machine::allocation> its_store, machine::u64 its_physical)
      : store(std::move(its_store)), physical(its_physical) {}
  physical_memory(const physical_memory&) = delete;
  physical_memory& operator=(const physical_memory&) = delete;
  ~physical_memory() {
    if (shared != nullptr) shared->release();
  }

  /// Unless they are shared, it holds the bytes only while they are not mapped.
  std::unique_ptr<machine::allocation> store;
  machine::u64 physical;
  /// Where memory that is not shared is mapped, or 0.
  machine::u64 address = 0;
  /// Null until it is exported, mapped twice or used for multicast.
  shared_store* shared = nullptr;
  /// The kinds of shareable handle that the program has asked for.
  unsigned handle_types = 0;

  bool is_multicast() const { return shared != nullptr && shared->team; }
};

/// Members throw `failure` for a range that is not whole granules, or not in the state that they need.
class virtual_memory {
 public:
  using u64 = machine::u64;
  static constexpr u64 granularity = 2 << 20;

  explicit virtual_memory(engine& owner);
  virtual_memory(const virtual_memory&) = delete;
  virtual_memory& operator=(const virtual_memory&) = delete;

  u64 reserve(u64 size, u64 alignment);
  void unreserve(u64 address, u64 size);

  std::shared_ptr<physical_memory> create(u64 size, int device);
  /// The process joins the others for it.
  shared_store& share(physical_memory& what);
  /// `device` stands in for the memory's own, if the process does not see that.
  std::shared_ptr<physical_memory> import(shared_store& what, int device) const;

  void map(u64 address, u64 size, std::shared_ptr<physical_memory> what);
  void unmap(u64 address, u64 size);
  const std::shared_ptr<physical_memory>& mapped_at(u64 address) { return mapping_at(address).memory; }
  u64 offset_in_mapping(u64 address) { return address - mapping_at(address).address; }

  void set_access(u64 address, u64 size, int device, bool reads, bool writes);
  machine::access_rights access_at(u64 address);

 private:
  struct mapping {
    u64 address;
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
  u64 address_of_copy(shared_store& bound);

  engine& engine_;
  machine::address_space& memory_;
  /// Where multicast instructions reach each copy, which the program need not have mapped.
  std::map<const shared_store*, u64> copies_;
  std::map<u64, reservation> reservations_;
};

}  // namespace checker::device
