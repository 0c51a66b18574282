#pragma once

#include "machine/code/decoder.hpp"

namespace checker::machine {

/// cp.async.bulk with `.ignore_oob`, and with `.cp_mask`, once those modifiers and the cache hints have been taken.
action clipped_load(decoder& d);
action masked_store(decoder& d);

}  // namespace checker::machine
