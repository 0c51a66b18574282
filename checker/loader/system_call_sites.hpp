// Diverts the `syscall` instructions inside the C library. Replacing its exported functions would miss the calls that
// it makes for itself, such as those of its locks.
#pragma once

#include "host/system_hooks.hpp"
#include "loader/c_library.hpp"

namespace checker::loader {

/// From now on `handler` is called in place of each instruction, except for the calls that start or end a thread or a
/// signal's handler. It must come before the program has threads. An instruction stays as it is if the code around it
/// has neither of the two usual forms, or if the system forbids the change.
void divert_system_call_sites(const c_library& library, long (*handler)(const host::system_call&));

}  // namespace checker::loader
