// Global memory that nothing has written.
#include <vector>

#include "raw.cuh"
#include "scenario.hpp"

using scenario::check;
using scenario::zeros;

namespace {

template <class T = int>
T* partly_written(int count, int written) {
  T* memory = nullptr;
  check(cudaMalloc(&memory, count * sizeof(T)));
  check(cudaMemset(memory, 0, written * sizeof(T)));
  return memory;
}

__global__ void sum(const int* values, unsigned used, int* total) {
  // SITE sum_of_unwritten_tail unwritten_through_memcpy unwritten_through_kernel
  const int value = *static_cast<const volatile int*>(values + threadIdx.x);
  // SITE sum_of_unwritten_tail unwritten_through_memcpy unwritten_through_kernel
  atomicAdd(total, threadIdx.x < used ? 2 * value : 0);
}

// FBGEMM#5754
// FINDING unwritten-global: of a device allocation of 4096 bytes
// ADVICE keep what is not written from the result
SCENARIO(sum_of_unwritten_tail) {
  sum<<<1, 1024>>>(partly_written(1024, 1000), fixed ? 1000 : 1024, zeros(1));
}

// FINDING unwritten-global: nothing had been written
SCENARIO(unwritten_through_memcpy) {
  int* copy = zeros(65);
  check(cudaMemcpy(copy + 1, partly_written(64, 60), 64 * sizeof(int), cudaMemcpyDeviceToDevice));
  sum<<<1, 64>>>(copy + 1, fixed ? 60 : 64, zeros(1));
}

template <class T>
__global__ void copy_through_shared(T* to, const T* from) {
  __shared__ T staged[64];
  staged[threadIdx.x] = from[threadIdx.x];
  __syncthreads();
  to[63 - threadIdx.x] = staged[63 - threadIdx.x];
}

// FINDING unwritten-global: nothing had been written
SCENARIO(unwritten_through_kernel) {
  int* copy = zeros(64);
  copy_through_shared<<<1, 64>>>(copy, partly_written(64, 60));
  sum<<<1, 64>>>(copy, fixed ? 60 : 64, zeros(1));
}

__global__ void scale_in_local_memory(const float* values, int chosen, float* out) {
  float own[8];
#pragma unroll 1
  for (int i = 0; i < 8; ++i) {
    // SITE unwritten_through_local_memory
    own[i] = values[i];
  }
  // SITE unwritten_through_local_memory
  *out = own[chosen] * 3;
}

// FINDING unwritten-global: at offset 28
SCENARIO(unwritten_through_local_memory) {
  scale_in_local_memory<<<1, 1>>>(partly_written<float>(8, 7), fixed ? 6 : 7, zeros<float>(1));
}

__global__ void scale_staged(const int* values, int chosen, int* out) {
  __shared__ alignas(16) int staged[4];
  // SITE unwritten_through_async_copy
  raw::copy(staged, values);
  raw::commit();
  raw::wait_for_copies<0>();
  // SITE unwritten_through_async_copy
  *out = staged[chosen] * 3;
}

// FINDING unwritten-global: of a device allocation of 16 bytes
SCENARIO(unwritten_through_async_copy) {
  scale_staged<<<1, 1>>>(partly_written(4, fixed ? 1 : 0), 0, zeros(1));
}

__global__ void gather(const unsigned char* indices, const int* table, int* out) {
  // SITE unwritten_index
  const int index = indices[threadIdx.x];
  // SITE unwritten_index
  out[threadIdx.x] = table[index];
}

// FINDING unwritten-global: at offset 2[89]|at offset 3[01]
SCENARIO(unwritten_index) {
  gather<<<1, 32>>>(partly_written<unsigned char>(32, fixed ? 32 : 28), zeros(256), zeros(32));
}

__global__ void use_after_discard(int* lines, int discarded) {
  lines[threadIdx.x] = 7;
  __syncthreads();
  if (threadIdx.x == 0) asm volatile("discard.L2 [%0], 128;" : : "l"(lines + 32 * discarded) : "memory");
  __syncthreads();
  // SITE discarded_line
  lines[64 + threadIdx.x] = lines[threadIdx.x] + 1;
}

// FINDING unwritten-global: nothing had been written
SCENARIO(discarded_line) { use_after_discard<<<1, 32>>>(zeros(96), fixed ? 1 : 0); }

__global__ void count(int* histogram) {
  // SITE counters_not_cleared
  atomicAdd(histogram + threadIdx.x % 4, 1);
}

// FINDING unwritten-global: nothing had been written
// ADVICE clear it first
SCENARIO(counters_not_cleared) { count<<<2, 32>>>(partly_written(4, fixed ? 4 : 0)); }

__global__ void wait_for_flag(volatile int* flag) {
  if (blockIdx.x == 0) return;
  // SITE flag_not_cleared
  while (*flag == 7) continue;
}

// FINDING unwritten-global: nothing had been written
SCENARIO(flag_not_cleared) { wait_for_flag<<<2, 1>>>(partly_written(1, fixed ? 1 : 0)); }

struct with_holes {
  char tag;
  double value;
};

__global__ void fill(with_holes* all) {
  all[threadIdx.x].tag = 1;
  all[threadIdx.x].value = 2;
}

__global__ void add_up(const with_holes* all, double* out) {
  out[threadIdx.x] = all[threadIdx.x].tag + all[threadIdx.x].value;
}

__global__ void copy_bytes(char* to, const char* from) { to[threadIdx.x] = from[threadIdx.x]; }

SCENARIO(holes_and_padding_are_copied) {
  auto *first = partly_written<with_holes>(64, 0), *second = partly_written<with_holes>(64, 0);
  fill<<<1, 64>>>(first);
  copy_through_shared<<<1, 64>>>(second, first);
  add_up<<<1, 64>>>(second, zeros<double>(64));
  copy_bytes<<<1, 64>>>(zeros<char>(65) + 1, partly_written<char>(64, 10));
}

__global__ void put(unsigned* words, char* bytes, unsigned value) {
  words[0] = value;
  bytes[0] = static_cast<char>(value);
}

__global__ void use(const unsigned* words, const char* bytes, unsigned* out) {
  *out = words[0] + words[1] + bytes[0];
}

/// Whatever fresh memory holds is as good a value as any, once it has been written.
SCENARIO(any_value_can_be_written) {
  unsigned fresh = 0, *words = partly_written<unsigned>(2, 0);
  char* bytes = partly_written<char>(4, 0);
  check(cudaMemcpy(&fresh, words, sizeof fresh, cudaMemcpyDeviceToHost));
  check(cudaMemcpy(words + 1, &fresh, sizeof fresh, cudaMemcpyHostToDevice));
  put<<<1, 1>>>(words, bytes, fresh);
  use<<<1, 1>>>(words, bytes, zeros<unsigned>(1));
}

}  // namespace
