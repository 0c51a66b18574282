#pragma once

#include "machine/code/decoder.hpp"

namespace checker::machine {

/// st.async and red.async, once `async` has been taken.
action store_async(decoder& d);
action reduce_async(decoder& d);

/// A bulk copy that completes on the mbarrier that is operand `barrier`, in one block or by multicast in several. `begin` makes the copy
/// for one destination and barrier.
action to_blocks(decoder& d, const address_operand& to, std::size_t barrier,
                 std::function<pending_copy(warp&, int lane, u64 destination, u64 on)> begin);

/// Takes the operation, whose type comes later with the tensor map. The result is empty for a type that lacks the operation.
using reduction_for = std::function<reduction(ptx::type, bool flushes)>;
reduction_for take_tensor_reduction(decoder& d);

}  // namespace checker::machine
