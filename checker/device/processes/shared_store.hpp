// Device memory whose bytes are in the common heap, so that it can be mapped any number of times, in any process.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "machine/memory/memory.hpp"

namespace checker::device {

struct shared_store;

/// The memory that each device has bound to a multicast object.
struct multicast_team {
  struct binding {
    machine::u64 offset;
    machine::u64 bytes;
    shared_store* memory;
    machine::u64 memory_offset;
  };

  std::size_t size;
  /// For each device that has been added, by its number in the run.
  std::map<int, std::vector<binding>> bindings = {};
};

struct shared_store {
  /// Moves the contents of a whole allocation, whose `physical` address has the bits of its process. The result has one user.
  static shared_store* take(machine::allocation& memory, machine::u64 physical, int device_number);
  /// The last user gives the bytes back.
  void release();

  std::byte* bytes;
  machine::u64 size;
  machine::u64 physical;
  int device_number;
  int users = 1;
  /// Its owner has freed it, which only CUDA IPC allows while others use it.
  bool has_ended = false;
  /// Set for a multicast object, which is mapped as memory is, but has no bytes of its own.
  std::optional<multicast_team> team = {};
};

}  // namespace checker::device
