#pragma once

#include "analysis/block_state.hpp"
#include "analysis/findings.hpp"
#include "analysis/shadow/races.hpp"

namespace checker::analysis {

/// Nothing may still be using a block's shared memory when its last thread has gone.
void check_block_exit(block_state& b, const history& past, const race_detector& races, findings& out);

}  // namespace checker::analysis
