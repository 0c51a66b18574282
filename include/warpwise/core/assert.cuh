// Run-time checks of a primitive's preconditions. They exist only when WARPWISE_DEBUG is defined and not 0.
#pragma once

#include <warpwise/core/target.cuh>

// The arithmetic also accepts a definition with no value.
#if defined(WARPWISE_DEBUG) && (1 - WARPWISE_DEBUG - 1 != 0)
#define WARPWISE_DETAIL_DEBUG 1
#else
#define WARPWISE_DETAIL_DEBUG 0
#endif

#if WARPWISE_DETAIL_DEBUG && WARPWISE_HAS_STANDARD_HEADERS
#include <cstdio>
#endif

namespace warpwise {

/// Whether this file is built with WARPWISE_DEBUG.
[[maybe_unused]] constexpr bool has_assertions = WARPWISE_DETAIL_DEBUG;

}  // namespace warpwise

#if WARPWISE_DETAIL_DEBUG && WARPWISE_DEVICE_PASS

namespace warpwise::detail {

// Out of line, so that a check costs a kernel one comparison and not a call to printf.
template <class... Values>
__device__ __attribute__((noinline)) void fail(const char* format, Values... values) {
  // HIP's coordinates are not numbers until they are converted.
  const unsigned at[] = {blockIdx.x, blockIdx.y, blockIdx.z, threadIdx.x, threadIdx.y, threadIdx.z};
  printf(format, at[0], at[1], at[2], at[3], at[4], at[5], values...);
  WARPWISE_DETAIL_TRAP();
}

}  // namespace warpwise::detail

/// Prints who failed and a printf-style message, then stops the kernel.
#define WARPWISE_DETAIL_ASSERT(condition, format, ...)                                                  \
  ((condition) ? void()                                                                                 \
               : ::warpwise::detail::fail("warpwise: block (%u,%u,%u) thread (%u,%u,%u): " format "\n", \
                                          __VA_ARGS__))

#else

namespace warpwise::detail {

template <class... Values>
WARPWISE_HOST_DEVICE void mention(Values...) {}

}  // namespace warpwise::detail

// Never evaluated, but the operands still count as used.
#define WARPWISE_DETAIL_ASSERT(condition, format, ...) \
  (true ? void() : ::warpwise::detail::mention(condition, __VA_ARGS__))

#endif
