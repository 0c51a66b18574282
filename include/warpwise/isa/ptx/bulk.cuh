// The bulk copy engine (sm_90).
#pragma once

#include <warpwise/isa/ptx/address.cuh>

namespace warpwise::isa {

/// cp.async.bulk.prefetch.L2. No program can observe it, so it needs no clobber.
WARPWISE_DEVICE void prefetch_bulk(const void* pointer, unsigned bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" : : "l"(global_address(pointer)), "r"(bytes));
}

}  // namespace warpwise::isa
