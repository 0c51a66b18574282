// NCCL runs the calls of a group at once, and reads an input while it writes the output. The stand-ins read first, and would hide that.
#pragma once

#include "device/collectives/exchange.hpp"

namespace checker::device {

/// Reports a buffer that the group writes, and also uses in another way than NCCL's forms that work in place.
void report_overlaps(platform& p, const std::vector<exchange>& calls);

}  // namespace checker::device
