// Blackwell's forms of cvt that are more than a rounding from one float format to another.
#pragma once

#include "machine/code/decoder.hpp"

namespace checker::machine {

/// To ue8m0x2, once both types have been taken.
action round_to_scales(decoder& d, ptx::type from);

/// Once `.rs` has been taken.
action round_stochastically(decoder& d);

/// To or from s2f6x2.
action convert_fixed_point(decoder& d);

}  // namespace checker::machine
