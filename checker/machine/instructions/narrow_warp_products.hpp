// The forms of mma that sm_120 adds: factors of four, six or eight bits, with or without a scale for each block of a row.
#pragma once

#include "machine/code/decoder.hpp"

namespace checker::machine {

enum class narrow_mma_kind { f8f6f4, mxf8f6f4, mxf4, mxf4nvf4 };

/// Once the modifier `.kind` has been taken.
action multiply_narrow_in_warp(decoder& d, narrow_mma_kind kind);

}  // namespace checker::machine
