// Finds the entry points of a static CUDA runtime in a file. NVIDIA's runtime cannot run on our driver, as it asks
// for undocumented tables, one of which proves that the driver is NVIDIA's. An entry point that is missed here
// leads to those tables, and so to a refusal.
#pragma once

#include <array>

#include "loader/elf_file.hpp"

namespace checker::loader {

/// Sorted.
inline constexpr std::string_view runtime_names[] = {
#define NAME(name) #name,
#include "runtime_names.inc"
#undef NAME
};

/// For each of `runtime_names`, its address before relocation, or 0.
using entry_addresses = std::array<std::uint64_t, std::size(runtime_names)>;

entry_addresses find_static_runtime(const elf_file& file);

}  // namespace checker::loader
