// The operations of atomics and reductions.
#pragma once

#include <functional>

#include "machine/code/decoder.hpp"

namespace checker::machine {

/// What an operation makes of a value in memory and an operand.
using combiner = std::function<u64(u64 old, u64 operand, bool in_global)>;

enum class combination { add, min, max, increment, decrement, bit_and, bit_or, bit_xor, exchange };

/// With `may_flush`, a sum of f32 in global memory flushes subnormals.
combiner combiner_for(combination op, ptx::type type, bool may_flush);

/// These take add, min, max, inc, dec, and, or, xor or exch.
combination take_operation(decoder& d);
combiner take_combiner(decoder& d, ptx::type type);

/// Replaces a value of 2, 4 or 8 bytes by `update(old)`, atomically even for host threads. Returns the old one.
u64 update_atomically(std::byte* where, int bytes, const std::function<u64(u64)>& update);

}  // namespace checker::machine
