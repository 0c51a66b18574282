// The bulk copy engine (sm_90).
#pragma once

#include <warpwise/isa/ptx/access.cuh>

namespace warpwise::isa {

/// cp.async.bulk.prefetch.L2. No program can observe it, so it needs no clobber.
WARPWISE_DEVICE void prefetch_bulk(const void* pointer, unsigned bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" : : "l"(global_address(pointer)), "r"(bytes));
}

/// prefetch.global.L2, which every target has. It needs no clobber either.
WARPWISE_DEVICE void prefetch_line(const void* pointer) {
  asm volatile("prefetch.global.L2 [%0];" : : "l"(global_address(pointer)));
}

/// cp.async.bulk from global to shared memory. Before CUDA 12.8 only the cluster's name for that exists.
template <detail::l2_eviction Eviction>
WARPWISE_DEVICE void load_bulk(void* to, const void* from, int bytes, void* barrier) {
  if constexpr (Eviction == detail::l2_eviction::none) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 :
                 : "r"(shared_address(to)), "l"(global_address(from)), "r"(bytes),
                   "r"(shared_address(barrier))
                 : "memory");
  } else {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, "
        "[%3], %4;"
        :
        : "r"(shared_address(to)), "l"(global_address(from)), "r"(bytes), "r"(shared_address(barrier)),
          "l"(eviction_policy<Eviction>())
        : "memory");
  }
}

/// cp.async.bulk from shared to global memory.
template <detail::l2_eviction Eviction>
WARPWISE_DEVICE void store_bulk(void* to, const void* from, int bytes) {
  if constexpr (Eviction == detail::l2_eviction::none) {
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;"
                 :
                 : "l"(global_address(to)), "r"(shared_address(from)), "r"(bytes)
                 : "memory");
  } else {
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group.L2::cache_hint [%0], [%1], %2, %3;"
                 :
                 : "l"(global_address(to)), "r"(shared_address(from)), "r"(bytes),
                   "l"(eviction_policy<Eviction>())
                 : "memory");
  }
}

/// cp.async.bulk.commit_group
WARPWISE_DEVICE void commit_bulk() { asm volatile("cp.async.bulk.commit_group;" : : : "memory"); }

/// cp.async.bulk.wait_group
template <int Pending, bool OnlyReads>
WARPWISE_DEVICE void wait_for_bulk() {
  if constexpr (OnlyReads) {
    asm volatile("cp.async.bulk.wait_group.read %0;" : : "n"(Pending) : "memory");
  } else {
    asm volatile("cp.async.bulk.wait_group %0;" : : "n"(Pending) : "memory");
  }
}

/// fence.proxy.async
template <detail::address_space Space>
WARPWISE_DEVICE void fence_async_proxy() {
  if constexpr (Space == detail::address_space::shared)
    asm volatile("fence.proxy.async.shared::cta;" : : : "memory");
  if constexpr (Space == detail::address_space::global)
    asm volatile("fence.proxy.async.global;" : : : "memory");
  if constexpr (Space == detail::address_space::generic) asm volatile("fence.proxy.async;" : : : "memory");
}

}  // namespace warpwise::isa
