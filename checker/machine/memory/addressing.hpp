// From an instruction's address operand to host memory. Every access of a kernel is checked here.
#pragma once

#include "machine/grid.hpp"
#include "machine/memory/stored_values.hpp"

namespace checker::machine {

struct address_operand {
  reg base;
  u64 offset = 0;
  ptx::state_space space = ptx::state_space::generic;
  /// Addresses in any space but global have 32 bits, and count from the start of their window.
  u64 mask = ~u64{0};
  u64 window_start = 0;

  u64 generic(u64 base_value) const { return ((base_value + offset) & mask) + window_start; }
  u64 generic(warp& w, int lane) const { return generic(w.values(base)[lane]); }
};

/// Where a space's addresses start among the generic ones; 0 if they are the same.
u64 window_of(ptx::state_space space);

/// "at offset 8 of the shared variable tile (64 bytes)". The launch is needed only for shared memory.
std::string describe_address(world& where, const launch* l, u64 generic);

/// Each lane's bytes for an access aligned to its size. Throws `fault` for a bad one, and tells the observer.
/// Returns false if all of them are in local memory. A weak store gives its `values`.
bool locate(warp& w, lane_mask lanes, const address_operand& where, const memory_access& what,
            per_lane<std::byte*>& bytes, const stored_values* values = nullptr);

/// The same for generic addresses that no register holds.
bool locate_at(warp& w, lane_mask lanes, ptx::state_space space, const per_lane<u64>& addresses,
               const memory_access& what, per_lane<std::byte*>& bytes, const stored_values* values = nullptr);

/// The same for one lane's access to a copy of multicast memory, which any device may reach.
std::byte* locate_copy(warp& w, int lane, u64 address, const memory_access& what);

/// The same for one lane and any range, without telling the observer, and past any store buffer.
located_bytes locate_range(warp& w, int lane, ptx::state_space space, u64 generic, u64 bytes, u64 alignment,
                           bool writes);

}  // namespace checker::machine
