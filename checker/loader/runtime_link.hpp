// The loader runs apart from the program, with only the C library. This is its way to our runtime.
#pragma once

#include <atomic>
#include <cstdint>

#include "host/system_hooks.hpp"

namespace checker::loader {

/// It lies beside this library.
char* runtime_path();

/// A new file that only depends on the runtime. The dynamic linker will not give a loaded file a second name, and
/// it aborts if it finds no file under the name from which a library expects versioned symbols.
char* alias_named(const char* name);

/// Loads the runtime into the program if it is not there yet, so it must not be called from an audit hook.
/// Ends the process if that fails.
void* runtime_function(const char* name);

/// Null until the runtime is mapped.
inline constinit std::atomic<const host::system_hooks*> runtime_hooks = nullptr;
/// The runtime has just been mapped.
void find_runtime_hooks(std::uintptr_t load_address);

[[noreturn]] void refuse(const char* file, const char* problem);

}  // namespace checker::loader
