#pragma once

#include "machine/code/decoder.hpp"

namespace checker::machine {

/// st.async and red.async, once `async` has been taken.
action store_async(decoder& d);
action reduce_async(decoder& d);

/// The size and both addresses of a bulk copy are multiples of this.
inline constexpr u32 bulk_unit = 16;

/// A lane's size of a bulk copy. Throws `fault` for a bad one.
u32 bulk_size(warp& w, reg size, int lane);

/// The generic address of the same place in the block of that rank.
u64 in_block(u64 shared_address, int rank);

/// Starts a copy of these bytes to shared memory, which completes on the event's barrier.
void send_bytes(warp& w, const copy_event& what, std::span<const std::byte> bytes,
                const reduction& reduce = {});

/// A bulk copy that completes on the mbarrier that is operand `barrier`: in one block, or by multicast in those of operand `mask`. `begin` makes the
/// copy for one destination and barrier.
action to_blocks(decoder& d, const address_operand& to, std::size_t barrier, std::size_t mask,
                 std::function<pending_copy(warp&, int lane, u64 destination, u64 on)> begin);

/// Takes the operation, whose type comes later with the tensor map. The result is empty for a type that lacks the operation.
using reduction_for = std::function<reduction(ptx::type, bool flushes)>;
reduction_for take_tensor_reduction(decoder& d);

}  // namespace checker::machine
