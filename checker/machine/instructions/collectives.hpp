#pragma once

#include "machine/code/decoder.hpp"

namespace checker::machine {

/// bar.warp.sync, once `warp` has been taken.
action warp_barrier(decoder& d);

}  // namespace checker::machine
