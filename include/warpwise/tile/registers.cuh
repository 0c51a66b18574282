// Passing registers from warps that only start copies to warps that hold accumulators.
//
// All four warps of a warpgroup, which starts at a multiple of four warps, make the same call, and sync before they make another. The
// kernel needs `__launch_bounds__(threads, 1)`. These are hints, which only targets with a suffix such as sm_90a follow.
#pragma once

#include <warpwise/isa/ptx/warp_matrix.cuh>

namespace warpwise {
namespace detail {

template <int Count, bool Grows>
WARPWISE_DEVICE void set_registers() {
  static_assert(Count >= 24 && Count <= 256 && Count % 8 == 0,
                "warpwise: a register count is a multiple of 8 from 24 to 256");
  if constexpr (target::has_register_transfer) isa::set_register_count<Count, Grows>();
}

}  // namespace detail

/// Leaves each thread Count registers, and gives the others to the block.
template <int Count>
WARPWISE_DEVICE void shrink_registers() {
  detail::set_registers<Count, false>();
}

/// Waits until the block can give each thread Count registers.
template <int Count>
WARPWISE_DEVICE void grow_registers() {
  detail::set_registers<Count, true>();
}

}  // namespace warpwise
