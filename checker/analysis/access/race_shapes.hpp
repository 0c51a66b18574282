// Recognises the races that vendors' code is known to have, so that a suppression covers no other.
#pragma once

#include "analysis/shadow/races.hpp"

namespace checker::analysis {

report::race_shape shape_of(const history& past, const race& found, const current_access& later);

}  // namespace checker::analysis
