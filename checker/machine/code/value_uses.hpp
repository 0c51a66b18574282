#pragma once

#include "machine/code/flow_graph.hpp"

namespace checker::machine {

/// What a function does with the values of its volatile loads and atomics, and of those relaxed loads that only give hints.
std::map<u32, value_use> find_value_uses(const routine& function);

}  // namespace checker::machine
