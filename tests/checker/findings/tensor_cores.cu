// wgmma, and the matrices of whole warps.
#include <mma.h>

#include "tiles.cuh"

using scenario::zeros;

namespace {

/// Two warpgroups' worth: the first warp loads one stage again and again, and the second warpgroup multiplies by it. One thread
/// speaks for the warpgroup, as in CUTLASS.
__global__ void through_a_stage(const int* in, int* out, bool waits_first) {
  __shared__ raw::factor stage;
  __shared__ raw::barrier full, empty;
  raw::init_for_block(&full, 1);
  raw::init_for_block(&empty, 1);
  constexpr int steps = 3;
  for (int i = 0; threadIdx.x == 0 && i < steps; ++i) {
    if (i != 0) raw::wait(&empty, (i - 1) % 2);
    raw::arrive_with_bytes(&full, sizeof stage);
    // SITE stage_released_before_wait
    raw::load_bulk(&stage, in, sizeof stage, &full);
  }
  if (threadIdx.x < 128) return;
  raw::sums d = {};
  for (int i = 0; i < steps; ++i) {
    raw::wait(&full, i % 2);
    raw::fence_products();
    // SITE stage_released_before_wait
    raw::multiply(d, 1, &stage);
    raw::commit_products();
    if (waits_first) raw::wait_for_products<0>();
    if (threadIdx.x == 200) raw::arrive(&empty);
    raw::wait_for_products<0>();
  }
  raw::pin(d);
  out[threadIdx.x] = d[0];
}

// Fuser#3573
// FINDING missing-wait: does not know that the wgmma is complete
// ALSO barrier-misuse
// ADVICE only then release its stage
SCENARIO(stage_released_before_wait) { through_a_stage<<<1, 256>>>(zeros(64), zeros(256), fixed); }

/// Block 1 copies into block 0, whose consumer waits for that copy. It then says so with an arrival of the default scope, as in CUTLASS.
__global__ void __cluster_dims__(2) refill_from_neighbour(const int* in) {
  __shared__ raw::factor stage;
  __shared__ raw::barrier full, empty;
  raw::init(&full, 1);
  raw::init(&empty, 1);
  raw::sync_cluster();
  for (int i = 0; i < 2; ++i) {
    if (blockIdx.x == 0) {
      raw::arrive_with_bytes(&full, sizeof stage);
      raw::wait(&full, i);
      asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(raw::in_cluster(&empty, 1))
                   : "memory");
    } else {
      asm volatile(
          "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 256, [%2];" ::"r"(
              raw::in_cluster(&stage, 0)),
          "l"(in), "r"(raw::in_cluster(&full, 0))
          : "memory");
      raw::wait(&empty, i);
    }
  }
  raw::sync_cluster();
}

SCENARIO(neighbour_refills) { refill_from_neighbour<<<2, 1>>>(zeros(64)); }

enum class mistake {
  none,
  no_proxy_fence,
  no_barrier,
  unwritten,
  no_first_fence,
  no_commit,
  one_pending,
  early_read,
  early_rewrite,
  no_fence_after_write,
  no_fence_after_read,
  no_last_wait,
  warp_stays_away,
  own_descriptors
};

template <mistake Made>
__global__ void two_products(int* out) {
  __shared__ raw::factor b[2];
  constexpr unsigned writers = Made == mistake::unwritten ? 56 : 128;
  // SITE wgmma_without_proxy_fence wgmma_without_barrier
  if (threadIdx.x < writers) b[threadIdx.x / 64].words[threadIdx.x % 64] = threadIdx.x;
  if (Made != mistake::no_proxy_fence) raw::fence_shared_proxy();
  if (Made != mistake::no_barrier) __syncthreads();
  if (Made == mistake::warp_stays_away && threadIdx.x >= 96) return;
  raw::sums d = {};
  if (Made != mistake::no_first_fence) raw::fence_products();
  // SITE wgmma_without_proxy_fence wgmma_without_barrier wgmma_of_unwritten_memory wgmma_without_first_fence
  // SITE wgmma_not_committed wgmma_left_pending accumulator_read_early factor_rewritten_early
  // SITE warp_misses_wgmma warps_give_own_descriptors
  raw::multiply(d, 1, &b[Made == mistake::own_descriptors ? threadIdx.x / 64 : 0]);
  if (Made != mistake::no_commit) raw::commit_products();
  if (Made == mistake::early_rewrite) __syncthreads();
  // SITE factor_rewritten_early
  if (Made == mistake::early_rewrite && threadIdx.x == 0) b[0].words[0] = 0;
  if (Made != mistake::early_read) raw::wait_for_products<Made == mistake::one_pending ? 1 : 0>();
  raw::pin(d);
  if (Made == mistake::no_fence_after_write || Made == mistake::no_fence_after_read) raw::fence_products();
  // SITE wgmma_of_unwritten_memory wgmma_not_committed wgmma_left_pending accumulator_read_early accumulator_read_after_fence
  asm volatile("st.global.b32 [%1], %0;" : "+r"(d[0]) : "l"(out + threadIdx.x) : "memory");
  // SITE accumulator_written_after_fence
  if (Made == mistake::no_fence_after_write) asm volatile("add.s32 %0, %0, 1;" : "+r"(d[1]));
  raw::commit_products();
  raw::wait_for_products<0>();
  if (Made != mistake::no_fence_after_write && Made != mistake::no_fence_after_read) raw::fence_products();
  // SITE accumulator_written_after_fence accumulator_read_after_fence exit_under_wgmma
  raw::multiply(d, 1, &b[Made == mistake::unwritten ? 0 : 1]);
  raw::commit_products();
  if (Made != mistake::no_last_wait) raw::wait_for_products<0>();
}

template <mistake Made>
void multiply_twice(bool fixed) {
  (fixed ? two_products<mistake::none> : two_products<Made>)<<<1, 128>>>(zeros(128));
}

// FINDING missing-proxy-fence: a wgmma follows an ordinary write
// ADVICE before the wgmma
SCENARIO(wgmma_without_proxy_fence) { multiply_twice<mistake::no_proxy_fence>(fixed); }

// FINDING data-race: no barrier lies between them
SCENARIO(wgmma_without_barrier) { multiply_twice<mistake::no_barrier>(fixed); }

// FINDING unwritten-shared: where nothing had been written
SCENARIO(wgmma_of_unwritten_memory) { multiply_twice<mistake::unwritten>(fixed); }

// FINDING missing-wgmma-fence: before its warp has run any
// ADVICE run wgmma.fence
SCENARIO(wgmma_without_first_fence) { multiply_twice<mistake::no_first_fence>(fixed); }

// FINDING missing-wait: a register is read while a wgmma may still be accumulating
SCENARIO(wgmma_not_committed) { multiply_twice<mistake::no_commit>(fixed); }

// FINDING missing-wait: a register is read while a wgmma may still be accumulating
SCENARIO(wgmma_left_pending) { multiply_twice<mistake::one_pending>(fixed); }

// Fuser#3573
// FINDING missing-wait: a register is read while a wgmma may still be accumulating
// ADVICE wait for its group first
SCENARIO(accumulator_read_early) { multiply_twice<mistake::early_read>(fixed); }

// FINDING missing-wait: a wgmma may still be reading memory
SCENARIO(factor_rewritten_early) { multiply_twice<mistake::early_rewrite>(fixed); }

// FINDING missing-wgmma-fence: has been written since the last
SCENARIO(accumulator_written_after_fence) { multiply_twice<mistake::no_fence_after_write>(fixed); }

// FINDING missing-wgmma-fence: has been read since the last
SCENARIO(accumulator_read_after_fence) { multiply_twice<mistake::no_fence_after_read>(fixed); }

// FINDING copy-in-flight: while a wgmma still uses its shared memory
// ADVICE wait for every wgmma
SCENARIO(exit_under_wgmma) { multiply_twice<mistake::no_last_wait>(fixed); }

// FINDING deadlock: no thread can go on
SCENARIO(warp_misses_wgmma) { multiply_twice<mistake::warp_stays_away>(fixed); }

// FINDING warp-misuse: different descriptors
// ADVICE the same instruction and descriptors
SCENARIO(warps_give_own_descriptors) { multiply_twice<mistake::own_descriptors>(fixed); }

template <int Pending>
__global__ void reload_operand(int* out, int steps) {
  __shared__ raw::factor b;
  if (threadIdx.x < 64) b.words[threadIdx.x] = threadIdx.x;
  raw::fence_shared_proxy();
  __syncthreads();
  raw::sums d = {};
#pragma unroll 1
  for (int i = 0; i < steps; ++i) {
    // SITE operand_reloaded_early
    const unsigned a = raw::load_matrix(&b.words[threadIdx.x % 8 * 4]);
    raw::fence_products();
    // SITE operand_reloaded_early
    raw::multiply(d, a, &b);
    raw::commit_products();
    raw::wait_for_products<Pending>();
  }
  raw::wait_for_products<0>();
  raw::pin(d);
  out[threadIdx.x] = d[0];
}

// FINDING missing-wait: a register is written while a wgmma may still be reading its operand A
SCENARIO(operand_reloaded_early) {
  (fixed ? reload_operand<0> : reload_operand<1>)<<<1, 128>>>(zeros(128), 2);
}

/// Warp 0 stores a matrix, and one lane says so; warp 1 loads it.
__global__ void pass_matrix(unsigned* out, bool waits) {
  __shared__ alignas(16) unsigned rows[8][4];
  __shared__ raw::barrier bar;
  raw::init_for_block(&bar, 1);
  // SITE matrix_between_warps
  if (threadIdx.x < 32) raw::store_matrix(rows[threadIdx.x % 8], threadIdx.x);
  if (threadIdx.x == 20) raw::arrive(&bar);
  if (threadIdx.x < 32) return;
  if (waits && threadIdx.x == 50) raw::wait(&bar, 0);
  // SITE matrix_between_warps
  out[threadIdx.x] = raw::load_matrix(rows[threadIdx.x % 8]);
}

// FINDING data-race: they are in different warps
// ALSO unwritten-shared
SCENARIO(matrix_between_warps) { pass_matrix<<<1, 64>>>(zeros<unsigned>(64), fixed); }

__global__ void load_in_every_warp(unsigned* out, int stride) {
  __shared__ alignas(16) unsigned words[64];
  words[threadIdx.x % 64] = 0;
  __syncthreads();
  // SITE matrix_in_short_warp matrix_row_misaligned
  out[threadIdx.x] = raw::load_matrix(&words[threadIdx.x % 8 * stride]);
}

// FINDING warp-misuse: ldmatrix needs all 32 lanes
// ADVICE let whole warps
SCENARIO(matrix_in_short_warp) { load_in_every_warp<<<1, fixed ? 64 : 48>>>(zeros<unsigned>(64), 4); }

// FINDING misaligned: a multiple of 16
SCENARIO(matrix_row_misaligned) { load_in_every_warp<<<1, 64>>>(zeros<unsigned>(64), fixed ? 8 : 5); }

/// Only the first `written` rows of A exist, and only those of the product are wanted.
__global__ void multiply_padded(float* out, int written, int kept) {
  using namespace nvcuda::wmma;
  __shared__ alignas(32) half a[16][16], b[16][16];
  __shared__ alignas(32) float product[16][16];
  for (int i = static_cast<int>(threadIdx.x); i < 256; i += 32) {
    b[i / 16][i % 16] = __float2half(1);
    if (i / 16 < written) a[i / 16][i % 16] = __float2half(1);
  }
  __syncwarp();
  fragment<matrix_a, 16, 16, 16, half, row_major> left;
  fragment<matrix_b, 16, 16, 16, half, col_major> right;
  fragment<accumulator, 16, 16, 16, float> sums;
  fill_fragment(sums, 0);
  // SITE padding_row_of_product
  load_matrix_sync(left, a[0], 16);
  load_matrix_sync(right, b[0], 16);
  mma_sync(sums, left, right, sums);
  store_matrix_sync(product[0], sums, 16, mem_row_major);
  // SITE padding_row_of_product
  if (static_cast<int>(threadIdx.x) < kept) out[threadIdx.x] = product[threadIdx.x][5];
}

// FINDING unwritten-shared: of the shared variable a
SCENARIO(padding_row_of_product) { multiply_padded<<<1, 32>>>(zeros<float>(16), 11, fixed ? 11 : 12); }

}  // namespace
