#pragma once

#include <cstdint>

#include "device.hpp"

namespace bench {

static __global__ void write_random_bytes(char* bytes, std::int64_t count, std::uint64_t seed) {
  for (std::int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    const std::uint64_t mixed = (i + (seed << 40)) * 0x9e3779b97f4a7c15;
    bytes[i] = static_cast<char>((mixed ^ mixed >> 31) * 0xbf58476d1ce4e5b9 >> 56);
  }
}

/// Other bytes at each call.
static void randomise(char* bytes, std::int64_t count) {
  static std::uint64_t seed = 0;
  write_random_bytes<<<2048, 256>>>(bytes, count, ++seed);
  check(cudaDeviceSynchronize());
}

}  // namespace bench
