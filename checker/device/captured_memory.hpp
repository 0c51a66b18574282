// A graph keeps only the addresses of what it copies, so that memory must still be there at each launch.
#pragma once

#include <memory>
#include <optional>

#include "device/submitted_work.hpp"
#include "host/lifetime.hpp"
#include "machine/memory/memory.hpp"

namespace checker::device {

class engine;

/// One end of a copy or a memset that is being captured.
class captured_memory {
 public:
  /// `sent` is the task that it belongs to, and `name` that task's name.
  captured_memory(engine& owner, machine::u64 address, bool is_written, std::string name,
                  submitted_work sent);

  /// If it is not, that is reported.
  bool is_still_there() const;

 private:
  /// How the memory has gone, such as "has been freed"; or null.
  const char* fate() const;

  engine& engine_;
  machine::u64 address_;
  bool is_written_;
  std::string name_;
  submitted_work sent_;
  host::call_stack captured_at_ = host::capture_stack();
  /// Null for pageable memory.
  std::shared_ptr<machine::allocation> allocation_;
  /// For pageable and registered memory.
  std::optional<host::heap_lifetime> on_heap_;
  std::optional<host::stack_lifetime> on_stack_;
};

}  // namespace checker::device
