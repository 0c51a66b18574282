#pragma once

#include "machine/code/decoder.hpp"

namespace checker::machine {

/// The most local memory that a thread may have, as on a GPU.
inline constexpr u32 max_stack_bytes = 512 << 10;

/// The operand that says what a call calls; null for any other instruction.
const ptx::operand* callee_of(const ptx::instruction& instruction);

/// What `ret` does in a function or a kernel.
action return_from(const ptx::function& function);

}  // namespace checker::machine
