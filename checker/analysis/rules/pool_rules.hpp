// What a report says of a pool's pieces, and of accesses that stray from them.
#pragma once

#include "analysis/findings.hpp"
#include "machine/memory/pool_pieces.hpp"

namespace checker::analysis {

/// "a tensor of 400 bytes, allocated at test.py:12"
std::string describe_piece(const machine::pool_piece& piece);

/// If two tasks knew the address as parts of different pieces, it says how the first came to be the second.
std::optional<std::string> describe_reuse(const machine::pool_pieces& pieces, const task& one,
                                          const task& other, u64 address);

std::string_view kind_of(const machine::stray_access& stray);
wording explain(const machine::stray_access& stray);

}  // namespace checker::analysis
