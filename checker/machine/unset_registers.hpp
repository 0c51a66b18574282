#pragma once

#include <span>
#include <vector>

#include "machine/linker.hpp"

namespace checker::machine {

/// The rows that some path through a function reads before it writes them. `code` is the function's, decoded.
std::vector<reg> rows_read_unset(const function_layout& layout, std::span<const instruction> code);

}  // namespace checker::machine
