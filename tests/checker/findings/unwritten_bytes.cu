// Words of which only some bytes have been written.
#include <cuda_fp16.h>

#include "scenario.hpp"

using scenario::check;
using scenario::zeros;

namespace {

using byte = unsigned char;

template <class T = byte>
T* fresh(std::size_t bytes) {
  T* memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  return memory;
}

/// Each block writes the first bytes of a word of its own.
__global__ void write_scales(byte* scales, unsigned count) {
  if (threadIdx.x < count) scales[4 * blockIdx.x + threadIdx.x] = 1;
}

byte* scales_with(unsigned count) {
  byte* const scales = fresh(512);
  write_scales<<<128, 32>>>(scales, count);
  return scales;
}

__global__ void test_last_scale(const byte* scales, int* out) {
  // SITE padding_of_scales_is_tested padding_passes_through_memcpy padding_passes_through_a_kernel
  const byte scale = scales[4 * threadIdx.x + 3];
  // SITE padding_of_scales_is_tested padding_passes_through_memcpy padding_passes_through_a_kernel
  if (scale == 0x7f) atomicAdd(out, 1);
}

// vllm#45741
// FINDING unwritten-global: at offset \d*[13579] of a device allocation
SCENARIO(padding_of_scales_is_tested) { test_last_scale<<<1, 32>>>(scales_with(fixed ? 4 : 3), zeros(1)); }

// FINDING unwritten-global: .
SCENARIO(padding_passes_through_memcpy) {
  byte* const copy = zeros<byte>(512);
  check(cudaMemcpy(copy, scales_with(fixed ? 4 : 3), 512, cudaMemcpyDeviceToDevice));
  test_last_scale<<<1, 32>>>(copy, zeros(1));
}

__global__ void reverse_words(unsigned* to, const unsigned* from) {
  __shared__ unsigned tile[32];
  tile[threadIdx.x] = from[threadIdx.x];
  __syncwarp();
  to[threadIdx.x] = __shfl_xor_sync(~0U, tile[31 - threadIdx.x], 1);
}

// FINDING unwritten-global: .
SCENARIO(padding_passes_through_a_kernel) {
  auto* const copy = zeros<unsigned>(32);
  reverse_words<<<1, 32>>>(copy, reinterpret_cast<unsigned*>(scales_with(fixed ? 4 : 3)));
  test_last_scale<<<1, 32>>>(reinterpret_cast<byte*>(copy), zeros(1));
}

__global__ void add_scales(const unsigned* words, unsigned count, unsigned* out) {
  // SITE padding_is_taken_from_a_word
  const unsigned word = words[threadIdx.x];
  unsigned sum = 0;
  for (unsigned i = 0; i < count; ++i) sum += word >> 8 * i & 0xff;
  // SITE padding_is_taken_from_a_word
  out[threadIdx.x] = sum;
}

// FINDING unwritten-global: .
SCENARIO(padding_is_taken_from_a_word) {
  add_scales<<<1, 32>>>(reinterpret_cast<unsigned*>(scales_with(3)), fixed ? 3 : 4, zeros<unsigned>(32));
}

__global__ void weigh_scales(const unsigned* words, unsigned weights, unsigned* total) {
  // SITE padding_goes_into_dp4a
  atomicAdd(total, __dp4a(words[threadIdx.x], weights, 0U));
}

// FINDING unwritten-global: .
SCENARIO(padding_goes_into_dp4a) {
  weigh_scales<<<1, 32>>>(reinterpret_cast<unsigned*>(scales_with(3)), fixed ? 0x010101 : 0x01010101,
                          zeros<unsigned>(1));
}

struct fields {
  unsigned low : 5;
  unsigned middle : 11;
  unsigned high : 16;
};

__global__ void set_bit_fields(fields* all, bool sets_high) {
  all[threadIdx.x].low = threadIdx.x;
  all[threadIdx.x].middle = 3;
  if (sets_high) all[threadIdx.x].high = 1;
}

__global__ void test_bit_fields(const fields* all, int* out) {
  // SITE bit_field_is_not_set
  if (all[threadIdx.x].high == all[threadIdx.x].low) atomicAdd(out, 1);
}

// FINDING unwritten-global: .
SCENARIO(bit_field_is_not_set) {
  auto* const all = fresh<fields>(32 * sizeof(fields));
  set_bit_fields<<<1, 32>>>(all, fixed);
  test_bit_fields<<<1, 32>>>(all, zeros(1));
}

__global__ void set_low_fields(fields* all) { all[threadIdx.x].low = threadIdx.x; }

__global__ void test_low_fields(const fields* all, int* out) {
  if (all[threadIdx.x].low == 3) atomicAdd(out, 1);
}

/// One of the 32 values leaves its byte as it was.
SCENARIO(only_one_bit_field_is_used) {
  auto* const all = fresh<fields>(32 * sizeof(fields));
  set_low_fields<<<1, 32>>>(all);
  test_low_fields<<<1, 32>>>(all, zeros(1));
}

__global__ void double_each(const int* values, int* out) {
  // SITE memset_is_a_byte_short memset_is_a_word_short
  out[threadIdx.x] = 2 * values[threadIdx.x];
}

// FINDING unwritten-global: at offset 11
SCENARIO(memset_is_a_byte_short) {
  int* const values = fresh<int>(12);
  check(cudaMemset(values, 0, fixed ? 12 : 11));
  double_each<<<1, 3>>>(values, zeros(3));
}

// FINDING unwritten-global: at offset 8
SCENARIO(memset_is_a_word_short) {
  int* const values = fresh<int>(12);
  check(cudaMemset(values, 0, fixed ? 12 : 8));
  double_each<<<1, 3>>>(values, zeros(3));
}

__global__ void square_pairs(float* out, unsigned used) {
  __shared__ __align__(4) __half tile[64];
  for (unsigned i = threadIdx.x; i < 63; i += 32) tile[i] = __float2half(2);
  __syncwarp();
  // SITE half_of_a_shared_pair
  const __half2 pair = reinterpret_cast<const __half2*>(tile)[threadIdx.x];
  const float2 squares = __half22float2(__hmul2(pair, pair));
  // SITE half_of_a_shared_pair
  out[threadIdx.x] = squares.x + (2 * threadIdx.x + 1 < used ? squares.y : 0);
}

// FINDING unwritten-shared: at offset 126
SCENARIO(half_of_a_shared_pair) { square_pairs<<<1, 32>>>(zeros<float>(32), fixed ? 63 : 64); }

struct alignas(8) padded {
  char tag;
  short small;
  int value;
};

__global__ void set_fields(padded* all) {
  all[threadIdx.x].tag = -1;
  all[threadIdx.x].small = 3;
  all[threadIdx.x].value = 2;
}

__global__ void update_fields(padded* all, int* out) {
  padded own = all[threadIdx.x];
  if (own.tag + own.small + own.value == 4) atomicAdd(out, 1);
  ++own.tag;
  all[32 + threadIdx.x] = own;
}

SCENARIO(padded_structs_are_used_and_copied) {
  auto* const all = fresh<padded>(96 * sizeof(padded));
  set_fields<<<1, 32>>>(all);
  update_fields<<<1, 32>>>(all, zeros(1));
  update_fields<<<1, 32>>>(all + 32, zeros(1));
}

__global__ void set_last_scales(byte* scales, byte value, bool by_atomics) {
  if (by_atomics) {
    atomicOr(reinterpret_cast<unsigned*>(scales) + threadIdx.x, value << 24U);
  } else {
    scales[4 * threadIdx.x + 3] = value;
  }
}

/// A byte may be given the very value that it had while it was unwritten, in any way.
SCENARIO(any_byte_can_be_written) {
  byte *const by_kernel = scales_with(3), *const by_memset = scales_with(3),
              *const by_atomics = scales_with(3);
  byte before = 0;
  check(cudaMemcpy(&before, by_kernel + 3, 1, cudaMemcpyDeviceToHost));
  set_last_scales<<<1, 32>>>(by_kernel, before, false);
  check(cudaMemset2D(by_memset + 3, 4, before, 1, 32));
  set_last_scales<<<1, 32>>>(by_atomics, 0, false);
  set_last_scales<<<1, 32>>>(by_atomics, before, true);
  for (const byte* each : {by_kernel, by_memset, by_atomics}) test_last_scale<<<1, 32>>>(each, zeros(1));
}

}  // namespace
