// Loads whose values go so few places that they cannot race as others do.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "ptx/module.hpp"

namespace checker::ptx {

/// The relaxed loads whose values choose what is prefetched, and reach nothing else. Whatever such a load returns, the
/// program computes the same, so it may read data that is still being written.
std::set<const instruction*> loads_that_only_steer_prefetches(const function& code);

/// Plain loads from global memory, each with the predicated stores that alone take its value, in the same straight
/// run of code with nothing between that synchronises. A thread that skips those stores need not have loaded at all.
/// Triton has spare threads repeat another's load, and masks only their stores.
std::map<const instruction*, std::vector<const instruction*>> loads_that_only_feed_stores(
    const function& code);

}  // namespace checker::ptx
