// See host/system_hooks.hpp.
#pragma once

#include "host/system_hooks.hpp"
#include "loader/c_library.hpp"

namespace checker::loader {

/// Sends the library's system calls through `make_system_call`. It must come before the program has threads, since one
/// could be inside such a call.
void watch_system_calls(const c_library& library);

/// Hands the call to the runtime, if that asks for it. No call can block the signals of a closed page.
long make_system_call(const host::system_call& call);

}  // namespace checker::loader
