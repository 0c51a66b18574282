#pragma once

#include "machine/code/decoder.hpp"

namespace checker::machine {

/// cp.async.bulk.tensor and its reducing form, once `async`, `bulk` and `tensor` have been taken.
action tensor_copy(decoder& d);

/// fence.proxy.tensormap, once those modifiers have been taken.
action tensor_map_fence(decoder& d);

}  // namespace checker::machine
