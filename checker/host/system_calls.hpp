// Makes the program's system calls work on closed pages, by holding those pages open while a call lasts.
#pragma once

#include "host/span_set.hpp"

namespace checker::host {

/// These are called only for watched memory, which is never malloc's, so they may use the heap.
struct transfer_listener {
  /// A call that may block is about to hold such memory open.
  void (*before_hold)();
  /// A call has moved data to or from such memory.
  void (*after_transfer)(byte_span bytes, bool writes);
};

/// The listener must last for good.
void intercept_system_calls(const transfer_listener& listener);

/// Whether a system call holds watched memory open, so that another thread may poll it unseen.
bool is_held_by_system_call();

/// Whether the process has set up an io_uring through the C library.
bool has_set_up_io_ring();

}  // namespace checker::host
