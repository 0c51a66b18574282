// A fault gives only the first byte of an access.
#pragma once

#include <cstddef>
#include <cstdint>

namespace checker::host {

/// The least that an x86-64 instruction touches from that byte on. It is exact for the moves that compilers and memcpy
/// use, which cover several variables at once, and 1 for the rest.
std::size_t least_width_of(const std::uint8_t* instruction);

}  // namespace checker::host
