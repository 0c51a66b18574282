// Where copies between blocks may go, and what a bulk prefetch takes.
#include "raw.cuh"
#include "scenario.hpp"

using scenario::zeros;

namespace {

__device__ __forceinline__ void copy_16_bytes(unsigned place, const int* from, unsigned on) {
  asm volatile(
      "cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], 16, [%2];" ::"r"(
          place),
      "r"(raw::shared(from)), "r"(on)
      : "memory");
}

__device__ __forceinline__ void store_one(unsigned place, unsigned on) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], 1, [%1];" ::"r"(place),
               "r"(on)
               : "memory");
}

__global__ void __cluster_dims__(2) send_row(unsigned data_to, unsigned barrier_in) {
  __shared__ alignas(16) int from[4], to[4];
  __shared__ raw::barrier bar;
  raw::init(&bar, 1);
  for (int& each : from) each = 1;
  raw::fence_proxy();
  raw::sync_cluster();
  if (blockIdx.x == 0) {
    const unsigned place = raw::in_cluster(to, data_to), on = raw::in_cluster(&bar, barrier_in);
    // SITE bulk_copy_to_own_block barrier_in_other_block
    copy_16_bytes(place, from, on);
  } else {
    raw::arrive_with_bytes(&bar, sizeof to);
    raw::wait(&bar, 0);
  }
  raw::sync_cluster();
}

// FINDING copy-misuse: goes to its own block
// ADVICE send to another block
SCENARIO(bulk_copy_to_own_block) { send_row<<<2, 1>>>(fixed ? 1 : 0, fixed ? 1 : 0); }

// FINDING copy-misuse: not in the block that it writes to
SCENARIO(barrier_in_other_block) { send_row<<<2, 1>>>(1, fixed ? 1 : 0); }

__device__ void send_word(unsigned barrier_in) {
  __shared__ int word;
  __shared__ raw::barrier bar;
  raw::init(&bar, 1);
  raw::sync_cluster();
  if (blockIdx.x == 0) {
    const unsigned place = raw::in_cluster(&word, 0), on = raw::in_cluster(&bar, barrier_in);
    raw::arrive_with_bytes(&bar, sizeof word);
    // SITE message_without_cluster message_on_other_barrier
    store_one(place, on);
    raw::wait(&bar, 0);
  }
  raw::sync_cluster();
}

__global__ void send_alone() { send_word(0); }
__global__ void __cluster_dims__(2) send_in_pair(unsigned barrier_in) { send_word(barrier_in); }

// FINDING copy-misuse: needs a cluster of several blocks
SCENARIO(message_without_cluster) { fixed ? send_in_pair<<<2, 1>>>(0) : send_alone<<<1, 1>>>(); }

// FINDING copy-misuse: not in the block that it writes to
SCENARIO(message_on_other_barrier) { send_in_pair<<<2, 1>>>(fixed ? 0 : 1); }

__global__ void prefetch(const int* from, int bytes) {
  // SITE prefetch_misaligned prefetch_of_odd_size
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes) : "memory");
}

// FINDING misaligned: a bulk prefetch
// ADVICE round the address up
SCENARIO(prefetch_misaligned) { prefetch<<<1, 1>>>(zeros(16) + (fixed ? 4 : 2), 32); }

// FINDING copy-misuse: of 24 bytes
SCENARIO(prefetch_of_odd_size) { prefetch<<<1, 1>>>(zeros(16), fixed ? 32 : 24); }

/// Block 0 sends block 1 a word twice. Block 1 frees the word with an arrival of the default scope, as CUTLASS's pipelines do.
__global__ void __cluster_dims__(2) refill_a_partners_word(int* out, bool fences) {
  __shared__ int word;
  __shared__ raw::barrier full, empty;
  raw::init(&full, 1);
  raw::init(&empty, 1);
  raw::sync_cluster();
  for (int round = 0; round < 2; ++round) {
    if (blockIdx.x == 0) {
      if (round != 0) raw::wait(&empty, 0);
      // SITE word_is_freed_without_a_fence
      store_one(raw::in_cluster(&word, 1), raw::in_cluster(&full, 1));
    } else {
      raw::arrive_with_bytes(&full, sizeof word);
      raw::wait(&full, round);
      // SITE word_is_freed_without_a_fence
      out[round] = word;
      if (fences) raw::fence_shared_proxy();
      asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(raw::in_cluster(&empty, 0))
                   : "memory");
    }
  }
  raw::sync_cluster();
}

// FINDING data-race: a read and a write
SCENARIO(word_is_freed_without_a_fence) { refill_a_partners_word<<<2, 1>>>(zeros(2), fixed); }

}  // namespace
