// Decides which pages of a program's own memory can be watched once it registers them, and what goes unseen.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "host/lifetime.hpp"
#include "machine/memory/memory.hpp"

namespace checker::device {

class registered_memory {
 public:
  void add(machine::allocation& memory);
  void remove(const machine::allocation& memory);

  /// Whether someone may poll such memory unseen.
  bool has_blind_spots() const { return !blind_spots_.empty(); }

  /// For a time in which the host ran beside work that it had not waited for: what that work's use of such memory has
  /// left unchecked.
  std::vector<std::string> take_gaps();
  /// The host has waited for all work.
  void forget_uses();

 private:
  struct blind_spot {
    machine::allocation* memory = nullptr;
    /// Null if the host's own accesses are all seen.
    const char* gap = nullptr;
    std::vector<std::string> shared_objects;
    machine::u64 uses = 0;
  };

  /// Both by address.
  std::map<machine::u64, host::heap_lifetime> lifetimes_;
  std::map<machine::u64, blind_spot> blind_spots_;
};

}  // namespace checker::device
