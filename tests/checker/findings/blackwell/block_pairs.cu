// tcgen05 with cta_group::2, where one thread works on the shared and the tensor memory of two blocks.
#include "../scenario.hpp"
#include "tcgen05.cuh"

using scenario::zeros;

namespace {

enum class mistake {
  none,
  never_joins,
  stage_not_awaited,
  stage_reused,
  leaves_early,
  frees_alone,
  frees_before_sync
};

__global__ void __cluster_dims__(2) multiply_as_pair(int* out, mistake made) {
  __shared__ raw::stage stage;
  __shared__ raw::barrier done;
  __shared__ unsigned address;
  const bool leads = blockIdx.x == 0;
  if (made == mistake::never_joins && !leads) {
    raw::sync_cluster();
    return;
  }
  // The block that has left takes part in no barrier, so it is gone by the second.
  for (int i = 0; made == mistake::never_joins && i < 2; ++i) raw::sync_cluster();
  // SITE peer_never_allocates peer_leaves_early
  if (threadIdx.x < 32) raw::allocate<2>(&address, raw::product_columns);
  if (threadIdx.x == 0) raw::init(&done, 1);
  if (made == mistake::stage_not_awaited) raw::sync_cluster();
  // SITE peers_stage_not_awaited
  raw::fill(stage);
  raw::fence_proxy();
  __syncthreads();
  made == mistake::stage_not_awaited ? raw::sync_cluster_relaxed() : raw::sync_cluster();

  if (leads && threadIdx.x == 0) {
    // SITE peers_stage_not_awaited peer_refills_its_stage
    raw::multiply_into<2>(address, raw::descriptor_of(&stage), false);
    raw::commit_to_pair(&done);
  }
  __syncwarp();
  raw::sync_cluster();
  // SITE peer_refills_its_stage
  if (made == mistake::stage_reused && !leads) raw::fill(stage);
  raw::wait(&done, 0);
  raw::fence_after_sync();
  // SITE pair_frees_without_sync
  const int sum = raw::load_column(raw::own_lanes(address));
  raw::wait_for_loads();
  out[blockIdx.x * blockDim.x + threadIdx.x] = sum;
  __syncthreads();
  const bool frees_first = made == mistake::frees_before_sync && !leads;
  // SITE one_block_frees_before_sync
  if (frees_first && threadIdx.x < 32) raw::deallocate<2>(address, raw::product_columns);
  // SITE one_block_frees_before_sync
  if (made != mistake::frees_alone) raw::sync_cluster();
  const bool frees = !frees_first && (leads || made != mistake::leaves_early);
  // SITE pair_frees_without_sync
  if (frees && threadIdx.x < 32) raw::deallocate<2>(address, raw::product_columns);
  // SITE peer_leaves_early
}

void run(bool fixed, mistake made) { multiply_as_pair<<<2, 128>>>(zeros(256), fixed ? mistake::none : made); }

// FINDING absent-block: needs the block of rank 1, which has exited
// ADVICE let both blocks of a pair stay
SCENARIO(peer_never_allocates) { run(fixed, mistake::never_joins); }

// FINDING data-race: they are in different blocks
SCENARIO(peers_stage_not_awaited) { run(fixed, mistake::stage_not_awaited); }

// FINDING missing-wait: a tcgen05 operation may still be reading memory
SCENARIO(peer_refills_its_stage) { run(fixed, mistake::stage_reused); }

// FINDING tensor-memory-misuse: the block of rank 1 exits while it holds columns 0 to 31
// ADVICE both blocks of a pair must do so
SCENARIO(peer_leaves_early) { run(fixed, mistake::leaves_early); }

// FINDING data-race: a tcgen05.ld and a later tcgen05.dealloc
SCENARIO(pair_frees_without_sync) { run(fixed, mistake::frees_alone); }

// The PTX manual's own example of a hang.
// FINDING deadlock: no thread can go on
// ADVICE both blocks of a pair
SCENARIO(one_block_frees_before_sync) { run(fixed, mistake::frees_before_sync); }

/// Each block fills its own stage, and tells the leader with an arrival of block scope, as CUTLASS's pipelines do.
__global__ void __cluster_dims__(2) fill_and_arrive(bool has_proxy_fence) {
  __shared__ raw::stage stage;
  __shared__ raw::barrier filled, done;
  __shared__ unsigned address;
  if (threadIdx.x == 0) {
    raw::init(&filled, 2 * blockDim.x);
    raw::init(&done, 1);
  }
  __syncwarp();
  raw::allocate<2>(&address, raw::product_columns);
  raw::sync_cluster();
  // SITE narrow_arrival_without_proxy_fence
  raw::fill(stage);
  if (has_proxy_fence || blockIdx.x == 0) raw::fence_proxy();
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(raw::in_cluster(&filled, 0)) : "memory");
  if (blockIdx.x == 0 && threadIdx.x == 0) {
    raw::wait(&filled, 0);
    // SITE narrow_arrival_without_proxy_fence
    raw::multiply_into<2>(address, raw::descriptor_of(&stage), false);
    raw::commit_to_pair(&done);
  }
  __syncwarp();
  raw::wait(&done, 0);
  raw::sync_cluster();
  raw::deallocate<2>(address, raw::product_columns);
}

// FINDING data-race: they are in different blocks
SCENARIO(narrow_arrival_without_proxy_fence) { fill_and_arrive<<<2, 32>>>(fixed); }

}  // namespace
