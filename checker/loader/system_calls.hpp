// See host/system_hooks.hpp.
#pragma once

#include "loader/c_library.hpp"

namespace checker::loader {

/// Replaces the calls that move data and that sleep, and keeps threads from blocking the signals of a closed page.
/// It must come before the program has threads, since one could be inside such a call.
void watch_system_calls(const c_library& library);

/// The runtime has just been mapped.
void find_system_hooks(const char* runtime, std::uintptr_t load_address);

}  // namespace checker::loader
