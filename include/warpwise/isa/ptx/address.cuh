// Address spaces.
#pragma once

#include <warpwise/isa/operands.cuh>

namespace warpwise::isa {

/// isspacep.global
WARPWISE_DEVICE bool is_global(const void* pointer) { return __isGlobal(pointer) != 0; }

/// isspacep.shared
WARPWISE_DEVICE bool is_shared(const void* pointer) { return __isShared(pointer) != 0; }

/// cvta.to.global
WARPWISE_DEVICE detail::uint64_t global_address(const void* pointer) {
  return __cvta_generic_to_global(pointer);
}

/// cvta.to.shared
WARPWISE_DEVICE detail::uint32_t shared_address(const void* pointer) {
  return static_cast<detail::uint32_t>(__cvta_generic_to_shared(pointer));
}

/// The start of dynamic shared memory.
WARPWISE_DEVICE char* dynamic_shared() {
  extern __shared__ __align__(dynamic_shared_alignment) char warpwise_dynamic_shared[];
  return warpwise_dynamic_shared;
}

/// The same bytes, whose start this moves up to a multiple of 1,024 for the whole kernel.
template <class Caller>
WARPWISE_DEVICE char* dynamic_shared_for_tiles() {
  extern __shared__ __align__(tile_alignment) char warpwise_dynamic_tiles[];
  return warpwise_dynamic_tiles;
}

}  // namespace warpwise::isa
