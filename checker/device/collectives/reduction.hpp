#pragma once

#include "device/collectives/team.hpp"

namespace checker::device {

/// Of all parts' data, element by element. Floats are combined as doubles in the order of the ranks, and rounded once. An element is unwritten if any
/// rank's is.
payload reduce_parts(const meeting& all);

}  // namespace checker::device
