#pragma once

#include <string>

#include "machine/warp.hpp"

namespace checker::machine {

/// For a lane that polls: "polls, and reads 3, which it compares with 4". It says only as much as the lane's registers still show.
std::string describe_poll(const warp& w, int lane);

}  // namespace checker::machine
