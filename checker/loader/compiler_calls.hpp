#pragma once

#include <cstdint>

namespace checker::loader {

/// What to bind a function of NVRTC or nvJitLink to: itself, or a stand-in that hands the call to our runtime,
/// with the real function as an extra first argument.
std::uintptr_t watch_compiler_call(const char* name, std::uintptr_t real);

}  // namespace checker::loader
