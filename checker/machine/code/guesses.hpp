// Finds the plain loads that only give a loop of compare-and-swap its first guess.
#pragma once

#include "machine/code/flow_graph.hpp"

namespace checker::machine {

/// Sets `instruction::is_guess`. It comes after `find_value_uses`.
void find_guesses(const flow_graph& flow, std::span<instruction> code);

}  // namespace checker::machine
