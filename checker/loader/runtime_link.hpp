// The loader runs apart from the program, with only the C library. This is its way to our runtime.
#pragma once

namespace checker::loader {

/// It lies beside this library.
char* runtime_path();

/// Loads the runtime into the program if it is not there yet, so it must not be called from an audit hook.
/// Ends the process if that fails.
void* runtime_function(const char* name);

[[noreturn]] void refuse(const char* file, const char* problem);

}  // namespace checker::loader
