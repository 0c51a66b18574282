// What can be read from a cubin without understanding its machine code. The layout of its tables is undocumented;
// the one in cubin_file.cpp is that of ptxas 12.4 to 13.x.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace checker::ptx {

bool is_cubin(const void* code);

/// The interfaces pass no size, so the header has to be believed. Throws `refusal` if it is damaged.
std::string_view bytes_of_cubin(const void* cubin);

/// Empty if there is none of that name.
std::string_view section_named(std::string_view cubin, std::string_view wanted);

/// The GPU that it was assembled for: 86 for sm_86. It is 0 if the cubin does not say.
int machine_target_of(std::string_view cubin);

/// The target of the PTX that it was assembled from: 75 for compute_75. It is 0 if the cubin does not say.
int source_target_of(std::string_view cubin);

/// What ptxas has given one function.
struct resources {
  /// For each thread.
  int registers = 0;
  std::uint32_t frame_bytes = 0;
  /// Whether its setmaxnreg instructions take effect. ptxas drops them from a kernel with no limit of registers.
  bool trades_registers = false;
};

/// By mangled name.
using resource_table = std::map<std::string, resources, std::less<>>;

resource_table resources_in(std::string_view cubin);

}  // namespace checker::ptx
