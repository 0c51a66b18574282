#pragma once

#include "machine/code/flow_graph.hpp"

namespace checker::machine {

/// The rows that some path through a function reads before it writes them.
std::vector<reg> rows_read_unset(const routine& function);

}  // namespace checker::machine
