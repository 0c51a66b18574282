// Tells the runtime when a process may be signalling to another, or may have been signalled: through a pipe or a socket, a semaphore or a futex that
// processes share, a lock on a file, or the end of a child.
#pragma once

#include "host/system_hooks.hpp"
#include "loader/c_library.hpp"

namespace checker::loader {

void before_system_call(const host::system_call& call);
void after_system_call(const host::system_call& call, long result);

/// A semaphore makes no system call unless a thread has to sleep.
void follow_semaphores(const c_library& library);

}  // namespace checker::loader
