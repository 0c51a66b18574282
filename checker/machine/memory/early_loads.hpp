// A bad address in a dependent kernel often comes from a value that it loaded before its dependency wait.
#pragma once

#include <optional>
#include <string>

#include "machine/warp.hpp"

namespace checker::machine {

inline constexpr const char* remedy_for_early_load = "call cudaGridDependencySynchronize() before that load";

/// For a lane at an access. If its address may come from such a load, it gives the words that say so, which follow those that describe the access.
std::optional<std::string> blame_early_load(const warp& w, int lane);

}  // namespace checker::machine
