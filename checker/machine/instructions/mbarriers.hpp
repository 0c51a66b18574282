#pragma once

#include "machine/decoder.hpp"

namespace checker::machine {

/// The bytes of the mbarrier at a generic address. Throws `fault` unless they are in shared memory.
std::byte* locate_mbarrier(warp& w, int lane, const address_operand& where, u64 generic);

}  // namespace checker::machine
