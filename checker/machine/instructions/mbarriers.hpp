#pragma once

#include "machine/code/decoder.hpp"

namespace checker::machine {

/// The bytes of the mbarrier at a generic address. Throws `fault` unless they are in shared memory.
std::byte* locate_mbarrier(warp& w, int lane, const address_operand& where, u64 generic);

/// Checks the address, and tells the observer.
void announce_mbarrier(warp& w, lane_mask lanes, const address_operand& where, u64 generic,
                       mbarrier_event event);

/// Takes arrivals and bytes off what the phase lacks, and completes it if that is nothing.
void settle_mbarrier(cluster& c, u64 generic, s64 arrivals, s64 bytes);

}  // namespace checker::machine
