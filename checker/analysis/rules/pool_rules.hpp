// What a report says of a pool's pieces, and of accesses that stray from them.
#pragma once

#include "analysis/findings.hpp"
#include "machine/memory/pool_pieces.hpp"

namespace checker::analysis {

/// "a tensor of 400 bytes, allocated at test.py:12"
std::string describe_piece(const machine::pool_piece& piece);

std::string_view kind_of(const machine::stray_access& stray);
wording explain(const machine::stray_access& stray);

}  // namespace checker::analysis
