// Races within a block, and values that nothing defined.
#include "raw.cuh"
#include "scenario.hpp"

using scenario::zeros;

namespace {

__global__ void reverse(int* out, bool sync) {
  __shared__ int tile[64];
  tile[threadIdx.x] = 0;
  __syncthreads();
  // SITE missing_block_barrier
  tile[threadIdx.x] = static_cast<int>(threadIdx.x);
  if (sync) __syncthreads();
  // SITE missing_block_barrier
  out[threadIdx.x] = tile[63 - threadIdx.x];
}

// FINDING data-race: the shared variable tile.*different warps, and no barrier
// ADVICE __syncthreads
SCENARIO(missing_block_barrier) { reverse<<<1, 64>>>(zeros(64), fixed); }

__global__ void count_old_values(int* total, bool sync) {
  __shared__ int tile[64];
  tile[threadIdx.x] = 1;
  __syncthreads();
  // SITE counter_is_no_flag
  if (threadIdx.x >= 32) atomicAdd(total, tile[threadIdx.x]);
  if (sync) __syncthreads();
  // SITE counter_is_no_flag
  if (threadIdx.x < 32) tile[threadIdx.x + 32] = 0;
}

// FINDING data-race: different warps, and no barrier
// ADVICE __syncthreads
SCENARIO(counter_is_no_flag) { count_old_values<<<1, 64>>>(zeros(1), fixed); }

__global__ void pass_to_neighbour(int* values, bool sync) {
  // SITE shuffle_is_no_barrier
  values[threadIdx.x] = 1;
  const int other = __shfl_xor_sync(~0U, static_cast<int>(threadIdx.x), 1);
  if (sync) __syncwarp(3U << (threadIdx.x & 30));
  // SITE shuffle_is_no_barrier
  values[32 + threadIdx.x] = values[other];
}

// FINDING data-race: lanes of one warp
// ADVICE __syncwarp
// HARM
SCENARIO(shuffle_is_no_barrier) { pass_to_neighbour<<<1, 32>>>(zeros(64), fixed); }

__global__ void write_one_place(int* out, unsigned writers) {
  // SITE lanes_write_together
  if (threadIdx.x < writers) *out = 7 + static_cast<int>(threadIdx.x);
}

// FINDING data-race: two writes
// ADVICE only one lane
SCENARIO(lanes_write_together) { write_one_place<<<1, 32>>>(zeros(1), fixed ? 1 : 2); }

__global__ void write_bytes(char* bytes, int* out, int word) {
  // SITE bytes_of_one_word
  if (threadIdx.x < 3) bytes[threadIdx.x + 5] = 1;
  // SITE bytes_of_one_word
  if (threadIdx.x == 32) *out = reinterpret_cast<const int*>(bytes)[word];
}

// FINDING data-race: at offset [567] of a device allocation
SCENARIO(bytes_of_one_word) { write_bytes<<<1, 64>>>(zeros<char>(16), zeros(1), fixed ? 2 : 1); }

__global__ void max_then_sum(float* out, bool sync) {
  __shared__ float scratch[4];
  const unsigned warp = threadIdx.x / 32;
  if (threadIdx.x % 32 == 0) scratch[warp] = static_cast<float>(warp);
  __syncthreads();
  // SITE scratch_reused
  const float largest = fmaxf(fmaxf(scratch[0], scratch[1]), fmaxf(scratch[2], scratch[3]));
  if (sync) __syncthreads();
  __syncwarp();
  // SITE scratch_reused
  if (threadIdx.x % 32 == 0) scratch[warp] = largest + 1;
  __syncthreads();
  out[threadIdx.x] = scratch[3 - warp];
}

// cutlass#3597
// FINDING data-race: scratch.*no barrier
SCENARIO(scratch_reused) { max_then_sum<<<1, 128>>>(zeros<float>(128), fixed); }

/// Every reader but one is synced with the writer.
__global__ void many_readers(int* value, int* out, int synced_warps) {
  const int warp = static_cast<int>(threadIdx.x / 32 + 5) % 8;
  // SITE one_reader_of_many
  out[threadIdx.x] = *value;
  if (warp < synced_warps) raw::sync_named(1, 32 * synced_warps);
  // SITE one_reader_of_many
  if (threadIdx.x == 96) *value = 1;
}

// FINDING data-race: different warps
// HARM
SCENARIO(one_reader_of_many) { many_readers<<<1, 256>>>(zeros(1), zeros(256), fixed ? 8 : 7); }

__global__ void produce_and_arrive(int* values, int late_index) {
  if (threadIdx.x < 32) {
    values[threadIdx.x] = 1;
    raw::arrive_named(1, 64);
    // SITE write_after_arrive
    values[late_index + threadIdx.x] = 2;
  } else {
    raw::sync_named(1, 64);
    // SITE write_after_arrive
    atomicAdd(values + 32, values[threadIdx.x - 32]);
  }
}

// FINDING data-race: different warps
SCENARIO(write_after_arrive) { produce_and_arrive<<<1, 64>>>(zeros(96), fixed ? 64 : 0); }

__global__ void write_and_leave(int* values, bool leave) {
  // SITE exit_publishes_nothing
  if (threadIdx.x == 32) values[0] = 1;
  if (leave && threadIdx.x >= 32) return;
  __syncthreads();
  // SITE exit_publishes_nothing
  if (threadIdx.x == 0) values[1] = values[0];
}

// FINDING data-race: different warps
// HARM
SCENARIO(exit_publishes_nothing) { write_and_leave<<<1, 64>>>(zeros(2), !fixed); }

__global__ void through_volatile(volatile int* values, bool sync) {
  // SITE volatile_payload
  values[threadIdx.x] = 1;
  if (sync) __syncthreads();
  // SITE volatile_payload
  values[64 + threadIdx.x] = values[63 - threadIdx.x];
}

// FINDING data-race: different warps
// OPTIONS --volatile-is-plain
SCENARIO(volatile_payload) { through_volatile<<<1, 64>>>(zeros(128), fixed); }

// OPTIONS --ignore volatile-race
SCENARIO(volatile_is_atomic) { through_volatile<<<1, 64>>>(zeros(128), !fixed); }

__global__ void sum_tile(int* out, unsigned written, unsigned used) {
  __shared__ int tile[64];
  __shared__ int doubled[64];
  if (threadIdx.x < written) tile[threadIdx.x] = 1;
  __syncthreads();
  // SITE unwritten_tail
  doubled[threadIdx.x] = 2 * tile[63 - threadIdx.x];
  __syncthreads();
  const int value = static_cast<volatile int*>(doubled)[63 - threadIdx.x];
  // SITE unwritten_tail
  out[threadIdx.x] = threadIdx.x < used ? value : 0;
}

// FINDING unwritten-shared: at offset 160 of the shared variable tile
SCENARIO(unwritten_tail) { sum_tile<<<1, 64>>>(zeros(64), 40, fixed ? 40 : 41); }

__global__ void histogram(int* out, bool clear) {
  __shared__ int bins[4];
  if (clear && threadIdx.x < 4) bins[threadIdx.x] = 0;
  __syncthreads();
  // SITE histogram_not_cleared
  atomicAdd(&bins[threadIdx.x % 4], 2);
  __syncthreads();
  // SITE histogram_not_cleared
  out[threadIdx.x] = bins[threadIdx.x % 4];
}

// FINDING unwritten-shared: the shared variable bins
// ADVICE write every element
SCENARIO(histogram_not_cleared) { histogram<<<1, 64>>>(zeros(64), fixed); }

__global__ void warp_maxima(float* out, bool guard) {
  float value = -1.0F - static_cast<float>(threadIdx.x);
  for (unsigned distance = 16; distance > 0; distance /= 2) {
    // SITE shuffle_from_absent_lane
    const float other = __shfl_down_sync(~0U, value, distance);
    if (!guard || threadIdx.x + distance < blockDim.x) value = fmaxf(value, other);
  }
  // SITE shuffle_from_absent_lane
  if (threadIdx.x % 32 == 0) out[threadIdx.x / 32] = value;
}

// flashinfer#3880
// FINDING absent-lane: shuffled from a lane that has exited, does not exist
// ADVICE only where the source lane took part
SCENARIO(shuffle_from_absent_lane) { warp_maxima<<<1, 45>>>(zeros<float>(2), fixed); }

__global__ void half_warp_maxima(unsigned* out, bool own_half) {
  const unsigned mask = own_half ? 0xffffU << (threadIdx.x & 16) : 0xffffU;
  // SITE other_halfs_mask
  out[threadIdx.x] = __shfl_xor_sync(mask, threadIdx.x, 15);
}

// sglang#9620
// FINDING warp-misuse: lanes 0xffff0000 take part with the mask 0x0000ffff
// ALSO absent-lane
// ADVICE its own bit
SCENARIO(other_halfs_mask) { half_warp_maxima<<<1, 32>>>(zeros<unsigned>(32), fixed); }

}  // namespace
