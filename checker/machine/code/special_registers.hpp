#pragma once

#include <functional>
#include <string_view>

#include "machine/warp.hpp"

namespace checker::machine {

/// Reads a register such as %tid.x for a lane. Empty if there is none of that name.
std::function<u64(warp&, int)> special_register(std::string_view name);

/// Reading it moves the time that all clusters share.
bool is_clock(std::string_view name);

}  // namespace checker::machine
