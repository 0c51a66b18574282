// sm_120's block-scaled products, Blackwell's moves of matrices of bytes, and st.bulk.
#include "../scenario.hpp"

namespace {

using scenario::zeros;

__device__ unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

__device__ __forceinline__ unsigned load_nibbles(const void* line) {
  unsigned values = 0;
  asm volatile("ldmatrix.sync.aligned.m8n16.x1.shared.b8x16.b4x16_p64 {%0}, [%1];"
               : "=r"(values)
               : "r"(shared_address(line))
               : "memory");
  return values;
}

__device__ __forceinline__ uint4 load_two_byte_matrices(unsigned line) {
  uint4 values;
  asm volatile("ldmatrix.sync.aligned.m16n16.x2.trans.shared.b8 {%0, %1, %2, %3}, [%4];"
               : "=r"(values.x), "=r"(values.y), "=r"(values.z), "=r"(values.w)
               : "r"(line)
               : "memory");
  return values;
}

/// Every element is 1. The selectors are those for the scales of A.
__device__ __forceinline__ float4 scaled_product(unsigned scales, unsigned short byte,
                                                 unsigned short thread) {
  float4 sums{};
  asm("mma.sync.aligned.m16n8k64.row.col.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0 {%0, %1, %2, %3}, "
      "{%4, %4, %4, %4}, {%4, %4}, {%0, %1, %2, %3}, %5, {%6, %7}, %5, {0, 1};"
      : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)
      : "r"(0x22222222), "r"(scales), "h"(byte), "h"(thread));
  return sums;
}

/// Each line has 16 values of fp4 in its first 8 bytes. The other 8 are padding, which need not be written.
__global__ void load_padded_lines(unsigned* out, int written_bytes) {
  __shared__ alignas(16) unsigned char lines[32][16];
  for (int i = 0; i < written_bytes; ++i) lines[threadIdx.x][i] = 0x21;
  __syncwarp();
  // SITE padding_of_loaded_line
  const unsigned values = load_nibbles(lines[threadIdx.x]);
  // SITE padding_of_loaded_line
  out[threadIdx.x] = values;
}

// OPTIONS --arch 120
// FINDING unwritten-shared: of the shared variable lines
// ADVICE write every element that is read
SCENARIO(padding_of_loaded_line) { load_padded_lines<<<1, 32>>>(zeros<unsigned>(32), fixed ? 8 : 6); }

/// The store fills lines 0 to 15, and the second matrix of the load comes from lines 16 to 31.
__global__ void store_and_load_bytes(unsigned* out, bool uses_second) {
  __shared__ alignas(16) unsigned char lines[32][16];
  const unsigned own = shared_address(lines[threadIdx.x]);
  asm volatile("stmatrix.sync.aligned.m16n8.x2.trans.shared.b8 [%0], {%1, %1};" ::"r"(own), "r"(threadIdx.x)
               : "memory");
  __syncwarp();
  // SITE lines_that_no_matrix_filled
  const uint4 values = load_two_byte_matrices(own);
  // SITE lines_that_no_matrix_filled
  out[threadIdx.x] = values.x + (uses_second ? values.z : values.y);
}

// OPTIONS --arch 120
// FINDING unwritten-shared: of the shared variable lines
SCENARIO(lines_that_no_matrix_filled) { store_and_load_bytes<<<1, 32>>>(zeros<unsigned>(32), !fixed); }

/// Only the lower two lanes of each four have scales, and only in their lower two bytes.
__global__ void multiply_scaled(float* out, unsigned short byte, unsigned short thread) {
  __shared__ unsigned scales[32];
  if (threadIdx.x % 4 < 2) reinterpret_cast<volatile unsigned short*>(scales)[2 * threadIdx.x] = 0x7f7f;
  __syncwarp();
  // SITE scales_of_other_lanes scales_of_other_bytes
  const unsigned own = *static_cast<volatile unsigned*>(&scales[threadIdx.x]);
  // SITE selector_out_of_range
  const float4 sums = scaled_product(own, byte, thread);
  // SITE scales_of_other_lanes scales_of_other_bytes
  out[threadIdx.x] = sums.x + sums.w;
}

// OPTIONS --arch 120
// FINDING unwritten-shared: of the shared variable scales
SCENARIO(scales_of_other_lanes) { multiply_scaled<<<1, 32>>>(zeros<float>(32), 0, fixed ? 0 : 1); }

// OPTIONS --arch 120
// FINDING unwritten-shared: of the shared variable scales
SCENARIO(scales_of_other_bytes) { multiply_scaled<<<1, 32>>>(zeros<float>(32), fixed ? 0 : 2, 0); }

// OPTIONS --arch 120
// FINDING warp-misuse: the selectors \{1, 0\} for the scales of A
// ADVICE a multiple of 2
SCENARIO(selector_out_of_range) { multiply_scaled<<<1, 32>>>(zeros<float>(32), fixed ? 0 : 1, 0); }

__global__ void clear_in_bulk(unsigned* out, std::size_t bytes) {
  __shared__ alignas(8) unsigned words[4];
  // SITE bulk_store_of_odd_size
  asm volatile("st.bulk.weak.shared::cta [%0], %1, 0;" ::"r"(shared_address(words)), "l"(bytes) : "memory");
  *out = words[0];
  if (bytes == 8) words[2] = 0;
}

// OPTIONS --arch 120
// FINDING copy-misuse: st.bulk of 12 bytes
// ADVICE plain stores
SCENARIO(bulk_store_of_odd_size) { clear_in_bulk<<<1, 1>>>(zeros<unsigned>(1), fixed ? 8 : 12); }

}  // namespace
