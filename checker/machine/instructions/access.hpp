// What loads, stores and atomics share.
#pragma once

#include <vector>

#include "machine/instructions/families.hpp"

namespace checker::machine {

/// The registers that an access reads or writes, in address order.
struct value_rows {
  std::vector<reg> rows;
  /// Of each row. A 128-bit register has two rows.
  int bytes;
};

value_rows take_values(decoder& d, std::size_t operand, ptx::type type, int length, bool written);

/// Cache operators and eviction priorities, which change no result.
void skip_cache_hints(decoder& d);

/// Gives the order to host threads too, which may be polling the same memory.
void fence_host(ordering how);

}  // namespace checker::machine
