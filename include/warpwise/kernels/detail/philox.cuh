// Philox4x32-10, from Salmon and others, "Parallel random numbers: as easy as 1, 2, 3" (2011).
#pragma once

#include <cstdint>

#include <warpwise/core.cuh>

namespace warpwise::kernels::detail {

WARPWISE_HOST_DEVICE vec<std::uint32_t, 4> philox(vec<std::uint32_t, 4> counter, vec<std::uint32_t, 2> key) {
  WARPWISE_UNROLL
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xd251'1f53} * counter[0],
                        second = std::uint64_t{0xcd9e'8d57} * counter[2];
    counter = {
        static_cast<std::uint32_t>(second >> 32) ^ counter[1] ^ key[0], static_cast<std::uint32_t>(second),
        static_cast<std::uint32_t>(first >> 32) ^ counter[3] ^ key[1], static_cast<std::uint32_t>(first)};
    key = {key[0] + 0x9e37'79b9, key[1] + 0xbb67'ae85};
  }
  return counter;
}

}  // namespace warpwise::kernels::detail
