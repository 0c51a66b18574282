// Philox4x32-10, from Salmon and others, "Parallel random numbers: as easy as 1, 2, 3" (2011).
#pragma once

#include <warpwise/core.cuh>

namespace warpwise {

/// 128 random bits, which depend only on the counter and the key. It keeps no state, so give each draw a counter of its own. It costs twenty multiplications.
WARPWISE_HOST_DEVICE vec<unsigned, 4> philox(vec<unsigned, 4> counter, vec<unsigned, 2> key) {
  WARPWISE_UNROLL
  for (int round = 0; round < 10; ++round) {
    const detail::uint64_t first = detail::uint64_t{0xd251'1f53} * counter[0],
                           second = detail::uint64_t{0xcd9e'8d57} * counter[2];
    counter = {static_cast<unsigned>(second >> 32) ^ counter[1] ^ key[0], static_cast<unsigned>(second),
               static_cast<unsigned>(first >> 32) ^ counter[3] ^ key[1], static_cast<unsigned>(first)};
    key = {key[0] + 0x9e37'79b9, key[1] + 0xbb67'ae85};
  }
  return counter;
}

}  // namespace warpwise
