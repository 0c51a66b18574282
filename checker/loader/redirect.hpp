#pragma once

#include <cstdint>
#include <string_view>

namespace checker::loader {

/// Makes the entry points of a static CUDA runtime in a file that has just been mapped jump to ours.
/// It changes only this process's memory.
void redirect_static_runtime(const char* path, std::uintptr_t load_address);

inline constexpr std::string_view blas_prefix = "cublas", nccl_prefix = "nccl";

/// The same for a library's entry points, whose names have one of those prefixes. Those that we have not written are refused when they are called.
void redirect_library(const char* path, std::uintptr_t load_address, std::string_view prefix);

}  // namespace checker::loader
