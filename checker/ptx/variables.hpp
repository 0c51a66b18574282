// Reading declarations of variables and parameters.
#pragma once

#include "ptx/lexer.hpp"
#include "ptx/module.hpp"

namespace checker::ptx {

/// What precedes the names in a declaration: `.global .align 4 .b8`.
struct declaration {
  variable common;
  type element;
  std::uint64_t vector_length = 1;
};

declaration read_declaration(lexer& in);

/// A name with its dimensions and any initialiser.
variable read_variable(lexer& in, const declaration& declared);

/// A whole statement, which may declare several.
std::vector<variable> read_variables(lexer& in);

}  // namespace checker::ptx
