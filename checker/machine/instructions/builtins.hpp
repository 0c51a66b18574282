// The functions that a GPU's driver gives to kernels: printf, assert, malloc and free.
#pragma once

#include <vector>

#include "machine/code/decoder.hpp"

namespace checker::machine {

/// Where a call's results and arguments are in the caller's frame.
struct call_site {
  reg frame_pointer;
  std::vector<placement> results;
  std::vector<placement> arguments;
};

/// Throws `refusal` if there is no such function.
action call_builtin(decoder& d, std::string_view name, const call_site& site);

}  // namespace checker::machine
