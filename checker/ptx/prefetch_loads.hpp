#pragma once

#include <set>

#include "ptx/module.hpp"

namespace checker::ptx {

/// The relaxed loads whose values choose what is prefetched, and reach nothing else. Whatever such a load returns, the
/// program computes the same, so it may read data that is still being written.
std::set<const instruction*> loads_that_only_steer_prefetches(const function& code);

}  // namespace checker::ptx
