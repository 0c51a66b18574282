// From the pointer that a program hands the runtime to parsed PTX.
#pragma once

#include <string>
#include <vector>

#include "ptx/module.hpp"

namespace checker::runtime {

/// `code` is a compiler's wrapper, a fat binary or PTX text. Throws `refusal` if it has no PTX for `arch`.
std::vector<ptx::module> read_modules(const void* code, int arch);

std::string how_to_embed_ptx(int arch);

}  // namespace checker::runtime
