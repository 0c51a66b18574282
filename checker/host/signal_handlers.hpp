// The handlers of SIGSEGV, SIGTRAP and SIGABRT. Ours stay in place for good. What the program sets for these signals is
// only noted, and gets each signal that no closed page has caused.
#pragma once

#include <optional>

#include "host/system_hooks.hpp"
#include "host/trap.hpp"

namespace checker::host {

struct trap_listener {
  /// These two may touch neither the heap nor thread-local storage.
  bool (*is_in_checker)();
  bool (*are_workers_busy)();
  /// For an access to watched memory. It must open the page, or let the access through.
  void (*on_access)(trap&);
  /// Before a crash, an abort or a breakpoint goes on to the program's own handler.
  void (*before_crash)();
};

/// Only the first call does anything. The listener must last for good.
void install_signal_handlers(const trap_listener& listener);
/// In the child of a fork: puts the program's own handlers in place.
void remove_signal_handlers();

/// The result of an rt_sigaction call, or nothing if the kernel is to handle that call.
std::optional<long> change_programs_action(const system_call& call);

}  // namespace checker::host
