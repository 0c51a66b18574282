// Clusters (sm_90).
#pragma once

#include <warpwise/isa/ptx/address.cuh>

namespace warpwise::isa {

/// %cluster_ctarank
WARPWISE_DEVICE int block_in_cluster() {
  int rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

/// %cluster_nctarank
WARPWISE_DEVICE int blocks_in_cluster() {
  int count;
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(count));
  return count;
}

/// barrier.cluster.arrive. It is not .aligned, so the lanes of a warp may come apart.
template <bool Releases>
WARPWISE_DEVICE void arrive_in_cluster() {
  if constexpr (Releases) {
    asm volatile("barrier.cluster.arrive.release;" : : : "memory");
  } else {
    asm volatile("barrier.cluster.arrive.relaxed;" : : : "memory");
  }
}

/// barrier.cluster.wait
WARPWISE_DEVICE void wait_for_cluster() { asm volatile("barrier.cluster.wait.acquire;" : : : "memory"); }

/// mapa
WARPWISE_DEVICE void* in_block(const void* pointer, int rank) {
  void* mapped;
  asm("mapa.u64 %0, %1, %2;" : "=l"(mapped) : "l"(pointer), "r"(rank));
  return mapped;
}

}  // namespace warpwise::isa
