#pragma once

#include <cstdint>

namespace checker::loader {

/// Makes the entry points of a static CUDA runtime in a file that has just been mapped jump to ours.
/// It changes only this process's memory.
void redirect_static_runtime(const char* path, std::uintptr_t load_address);

/// The same for the entry points of cuBLAS or cuBLASLt. Those that we have not written are refused when they are called.
void redirect_blas(const char* path, std::uintptr_t load_address);

}  // namespace checker::loader
