// Instructions marked `.sync.aligned`, which all 32 lanes of a warp run as one.
#pragma once

#include "machine/instructions/families.hpp"

namespace checker::machine {

/// Takes those two modifiers. `run` is called while the lanes wait, and they go on unless it has them wait for something else.
action in_whole_warp(decoder& d, std::function<void(warp&)> run);

}  // namespace checker::machine
