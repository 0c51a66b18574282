// Asynchronous copies.
#include "raw.cuh"
#include "scenario.hpp"

using scenario::zeros;

namespace {

__global__ void copy_for_other_warp(const int* in, int* out, bool wait_first) {
  __shared__ int tile[32];
  // SITE barrier_before_wait
  if (threadIdx.x < 32) raw::copy(&tile[threadIdx.x], in + threadIdx.x);
  raw::commit();
  if (wait_first) raw::wait_for_copies<0>();
  __syncthreads();
  raw::wait_for_copies<0>();
  // SITE barrier_before_wait
  if (threadIdx.x >= 32) out[threadIdx.x] = tile[threadIdx.x - 32];
}

// Fuser#3428
// FINDING missing-wait: this thread does not know that the copy is complete
// ADVICE only then sync
SCENARIO(barrier_before_wait) { copy_for_other_warp<<<1, 64>>>(zeros(32), zeros(64), fixed); }

__global__ void two_groups(int* values, unsigned read_index, int written_index, bool drain) {
  __shared__ int tile[64];
  // SITE neighbours_copy
  raw::copy(&tile[threadIdx.x], values + threadIdx.x);
  raw::commit();
  // SITE newest_group source_rewritten exit_with_copy
  raw::copy(&tile[32 + threadIdx.x], values + 32 + threadIdx.x);
  raw::commit();
  raw::wait_for_copies<1>();
  // SITE newest_group neighbours_copy
  values[64 + threadIdx.x] = tile[threadIdx.x ^ read_index];
  // SITE source_rewritten
  values[written_index + threadIdx.x] = 1;
  if (drain) raw::wait_for_copies<0>();
}

// FINDING missing-wait: the thread has not waited for its copy
SCENARIO(newest_group) { two_groups<<<1, 32>>>(zeros(96), fixed ? 0 : 32, 0, true); }

// FINDING missing-wait: does not know that the copy is complete
SCENARIO(neighbours_copy) { two_groups<<<1, 32>>>(zeros(96), fixed ? 0 : 1, 0, true); }

// FINDING missing-wait: a device allocation
SCENARIO(source_rewritten) { two_groups<<<1, 32>>>(zeros(96), 0, fixed ? 0 : 32, true); }

// FINDING copy-in-flight: a block may exit while a copy still uses its shared memory
// ADVICE wait for every copy
SCENARIO(exit_with_copy) { two_groups<<<1, 32>>>(zeros(96), 0, 0, fixed); }

__global__ void store_then_load(int* values, bool wait_for_all) {
  __shared__ alignas(16) int stage[4];
  __shared__ raw::barrier bar;
  raw::init(&bar, 1);
  for (int& each : stage) each = 1;
  raw::fence_proxy();
  // SITE load_over_pending_store
  raw::store_bulk(values, stage, 16);
  wait_for_all ? raw::wait_bulk_read<0>() : raw::wait_bulk_read<1>();
  raw::arrive_with_bytes(&bar, 16);
  // SITE load_over_pending_store
  raw::load_bulk(stage, values + 4, 16, &bar);
  raw::wait(&bar, 0);
  raw::wait_bulk<0>();
}

// DeepEP#657
// FINDING missing-wait: the thread has not waited for its copy
// ADVICE then wait
SCENARIO(load_over_pending_store) { store_then_load<<<1, 1>>>(zeros(8), fixed); }

enum fencing { nobody, consumers, producer, producer_too_early };

/// A producer warp and a consumer warp, over two stages.
__global__ void pipeline(const int* in, int* out, int count, fencing who, bool announce_after) {
  __shared__ alignas(16) int stages[2][32];
  __shared__ raw::barrier full[2], empty[2];
  for (int stage = 0; stage < 2; ++stage) {
    raw::init_for_block(&full[stage], 1);
    raw::init_for_block(&empty[stage], 32);
  }
  for (int i = 0; i < count; ++i) {
    const int stage = i % 2, parity = i / 2 % 2;
    if (threadIdx.x == 0) {
      if (who == producer_too_early) raw::fence_proxy();
      raw::wait(&empty[stage], parity ^ 1);
      if (who == producer) raw::fence_proxy();
      if (!announce_after) raw::arrive_with_bytes(&full[stage], 128);
      // SITE refill_without_fence fence_off_the_path
      raw::load_bulk(stages[stage], in + 32 * i, 128, &full[stage]);
      if (announce_after) raw::arrive_with_bytes(&full[stage], 128);
    } else if (threadIdx.x >= 32) {
      raw::wait(&full[stage], parity);
      // SITE refill_without_fence fence_off_the_path
      out[threadIdx.x] += stages[stage][threadIdx.x - 32];
      if (who == consumers) raw::fence_proxy();
      raw::arrive(&empty[stage]);
    }
  }
}

// DeepEP#621; the twin is the pipeline of flash-attention's note on racecheck.
// FINDING missing-proxy-fence: no proxy fence lies between them
// ADVICE run fence.proxy.async
SCENARIO(refill_without_fence) {
  pipeline<<<1, 64>>>(zeros(224), zeros(64), 7, fixed ? consumers : nobody, false);
}

// The twin is cccl#405: the bytes are announced after the copy has started.
// FINDING missing-proxy-fence: .
SCENARIO(fence_off_the_path) {
  pipeline<<<1, 64>>>(zeros(224), zeros(64), 7, fixed ? producer : producer_too_early, true);
}

__global__ void fill_and_store(int* out, int fence_trips, bool wait_before_rewrite, bool wait_at_end) {
  __shared__ alignas(16) int tile[128];
  // SITE fence_in_empty_loop
  tile[threadIdx.x] = 1;
  for (int i = 0; i < fence_trips; ++i) raw::fence_proxy();
  __syncthreads();
  // SITE fence_in_empty_loop rewritten_under_store exit_with_store
  if (threadIdx.x == 0) raw::store_bulk(out, tile, sizeof tile);
  if (!wait_at_end) return;
  if (wait_before_rewrite) raw::wait_bulk_read<0>();
  __syncthreads();
  // SITE rewritten_under_store
  static_cast<volatile int*>(tile)[threadIdx.x] = 2;
  raw::wait_bulk<0>();
}

// sglang#39124
// FINDING missing-proxy-fence: the shared variable tile
SCENARIO(fence_in_empty_loop) { fill_and_store<<<1, 128>>>(zeros(128), fixed ? 1 : 0, true, true); }

// FINDING missing-wait: the shared variable tile
SCENARIO(rewritten_under_store) { fill_and_store<<<1, 128>>>(zeros(128), 1, fixed, true); }

// FINDING copy-in-flight: the shared variable tile
SCENARIO(exit_with_store) { fill_and_store<<<1, 128>>>(zeros(128), 1, true, fixed); }

__global__ void round_trip(int* values, bool fence_global, bool wait_for_writes) {
  __shared__ alignas(16) int stage[4];
  __shared__ raw::barrier bar;
  raw::init(&bar, 1);
  // SITE fence_for_other_space
  values[0] = 1;
  fence_global ? raw::fence_proxy() : raw::fence_shared_proxy();
  raw::arrive_with_bytes(&bar, 16);
  // SITE fence_for_other_space
  raw::load_bulk(stage, values, 16, &bar);
  raw::wait(&bar, 0);
  // SITE read_after_wait_for_reads
  raw::store_bulk(values + 4, stage, 16);
  wait_for_writes ? raw::wait_bulk<0>() : raw::wait_bulk_read<0>();
  // SITE read_after_wait_for_reads
  values[8] = values[4];
}

// FINDING missing-proxy-fence: a device allocation
SCENARIO(fence_for_other_space) { round_trip<<<1, 1>>>(zeros(9), fixed, true); }

// FINDING missing-wait: a device allocation
// ADVICE wait for its group
SCENARIO(read_after_wait_for_reads) { round_trip<<<1, 1>>>(zeros(9), true, fixed); }

__global__ void announce_and_deliver(const int* in, int announced, int delivered, int copies) {
  __shared__ alignas(16) int tile[512];
  __shared__ raw::barrier bar;
  raw::init(&bar, 1);
  // SITE too_few_announced too_many_announced one_copy_unannounced
  raw::arrive_with_bytes(&bar, announced);
  for (int i = 0; i < copies; ++i) {
    // SITE too_few_announced too_many_announced one_copy_unannounced odd_bulk_size
    raw::load_bulk(tile + i * 256, in, delivered, &bar);
  }
  raw::wait(&bar, 0);
}

// mirage#705
// FINDING barrier-misuse: phase 0 announces 1024 bytes, and its copies deliver 2048
// ALSO deadlock
// ADVICE announce exactly
SCENARIO(too_few_announced) { announce_and_deliver<<<1, 1>>>(zeros(512), fixed ? 2048 : 1024, 2048, 1); }

// FINDING barrier-misuse: phase 0 announces 2048 bytes, and its copies deliver 1024
// ALSO deadlock
SCENARIO(too_many_announced) { announce_and_deliver<<<1, 1>>>(zeros(512), fixed ? 1024 : 2048, 1024, 1); }

// FINDING barrier-misuse: phase 0 announces 1024 bytes, and its copies deliver 2048
SCENARIO(one_copy_unannounced) { announce_and_deliver<<<1, 1>>>(zeros(512), fixed ? 2048 : 1024, 1024, 2); }

__global__ void announce_and_copy_nothing(bool waits) {
  __shared__ raw::barrier bar;
  raw::init(&bar, 1);
  // SITE wait_for_bytes_never_sent
  raw::arrive_with_bytes(&bar, 1024);
  if (waits) raw::wait(&bar, 0);
}

// The fixed form is how flash-attn-4's producer ends.
// FINDING barrier-misuse: phase 0 announces 1024 bytes, and its copies deliver 0
// ALSO deadlock
SCENARIO(wait_for_bytes_never_sent) { announce_and_copy_nothing<<<1, 1>>>(!fixed); }

// FINDING copy-misuse: a bulk copy of 24 bytes; the size must be a multiple of 16
// ADVICE round the size up
SCENARIO(odd_bulk_size) { announce_and_deliver<<<1, 1>>>(zeros(512), fixed ? 32 : 24, fixed ? 32 : 24, 1); }

__global__ void flip_parity(const int* in, int* out, int period) {
  __shared__ alignas(16) int tile[32];
  __shared__ raw::barrier bar;
  raw::init_for_block(&bar, 1);
  for (int i = 0; i < 6; ++i) {
    if (threadIdx.x == 0) {
      // SITE parity_flipped_rarely
      raw::arrive_with_bytes(&bar, 128);
      raw::load_bulk(tile, in, 128, &bar);
    }
    // SITE parity_flipped_rarely
    raw::wait(&bar, i / period % 2);
    out[threadIdx.x] += tile[threadIdx.x];
    raw::fence_proxy();
    __syncthreads();
  }
}

// tilelang#3087
// FINDING barrier-misuse: the shared variable bar.*has arrived in phase 1 waits once more for the phase before
// ALSO missing-wait deadlock copy-in-flight
// ADVICE flip the parity
SCENARIO(parity_flipped_rarely) { flip_parity<<<1, 32>>>(zeros(32), zeros(32), fixed ? 1 : 3); }

}  // namespace
