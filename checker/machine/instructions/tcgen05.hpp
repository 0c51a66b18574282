// The parts of `tcgen05` that have files of their own. Each is called once its first modifier has been taken.
#pragma once

#include "machine/instructions/families.hpp"

namespace checker::machine {

action move_tensor_memory(decoder& d, bool stores);
action copy_to_tensor_memory(decoder& d);
action shift_tensor_memory(decoder& d);
action start_tensor_product(decoder& d);

/// Whether it is `.cta_group::2`.
inline bool take_is_for_pair(decoder& d) { return d.take_one({"cta_group::1", "cta_group::2"}) == 1; }

/// An address in tensor memory. Its `generic` gives the 32 bits.
inline address_operand take_tensor_address(decoder& d, std::size_t operand) {
  address_operand where = d.address(operand, ptx::state_space::generic);
  where.mask = low_bits(32);
  return where;
}

/// For an operand that all threads of a warp must give alike. Throws `fault` if they do not.
u64 same_in_warp(warp& w, const address_operand& value, std::string_view name);

}  // namespace checker::machine
