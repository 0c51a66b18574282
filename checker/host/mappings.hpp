// What the system says of this process's memory.
#pragma once

#include <string>
#include <vector>

#include "host/span_set.hpp"
#include "host/system_hooks.hpp"

namespace checker::host {

struct mapping {
  byte_span pages;
  bool is_writable = false;
  bool is_executable = false;
  bool is_stack = false;
  /// Names the object behind a shared mapping. Empty for a private one.
  std::string shared_object;
};

/// Those that hold any of the bytes, in rising order.
std::vector<mapping> mappings_of(byte_span bytes);

/// After each system call of the program's. It lets `mappings_of` answer at once for ordinary memory.
void follow_mappings(const system_call& call, long result);

bool is_mapped_by_other_process(const std::string& shared_object);

/// The kernel reads and writes the buffers of an io_uring at any time, outside any system call.
bool has_mapped_io_ring();

}  // namespace checker::host
