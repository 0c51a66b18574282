#pragma once

#include "machine/code/decoder.hpp"

namespace checker::machine {

/// wmma.load and wmma.store, once that modifier has been taken.
action move_wmma_matrix(decoder& d, bool stores);

}  // namespace checker::machine
