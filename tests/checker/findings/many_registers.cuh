#pragma once

/// Keeps `Count` floats alive, and so takes about as many registers.
template <int Count>
__device__ __forceinline__ void keep_floats_alive(float* values, int rounds) {
  float own[Count];
#pragma unroll
  for (int i = 0; i < Count; ++i) own[i] = values[i * 1024 + threadIdx.x];
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) {
#pragma unroll
    for (int i = 0; i < Count; ++i) own[i] = own[i] * own[(i + 1) % Count] + 1;
  }
#pragma unroll
  for (int i = 0; i < Count; ++i) values[i * 1024 + threadIdx.x] = own[i];
}
