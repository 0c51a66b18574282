#pragma once

#include "ptx/lexer.hpp"
#include "ptx/module.hpp"

namespace checker::ptx {

/// Reads a function's body, whose opening brace has been taken, and resolves the names in it.
void read_body(lexer& in, function& target, std::vector<location>& locations);

}  // namespace checker::ptx
