// Reading literals, constant expressions and operands.
#pragma once

#include "ptx/lexer.hpp"
#include "ptx/module.hpp"

namespace checker::ptx {

void check_nesting(const lexer& in, int depth);

/// A single literal, as in directives, where operators would be misread.
std::uint64_t read_count(lexer& in);

/// A float literal or an integer expression.
operand read_constant(lexer& in, int depth = 0);

/// Names come back as symbols. Only a call's operands can be lists; elsewhere a parenthesis starts an expression.
operand read_operand(lexer& in, bool in_call, int depth = 0);

/// A literal's bits as a value of type `as`.
std::uint64_t literal_bits(const operand& literal, type as);

}  // namespace checker::ptx
