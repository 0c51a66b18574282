#pragma once

#include "machine/code/flow_graph.hpp"

namespace checker::machine {

/// Sets `use` and `gives_data` for a function's strong reads. `code` is that of its flow graph.
void find_value_uses(const routine& function, std::span<instruction> code);

}  // namespace checker::machine
