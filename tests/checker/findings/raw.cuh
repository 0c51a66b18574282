// One instruction each, with none of the library's safeguards, so that scenarios can misuse them.
#pragma once

#include <cstdint>

namespace raw {

using barrier = std::uint64_t;

#define RAW __device__ __forceinline__

RAW unsigned shared(const volatile void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(const_cast<const void*>(pointer)));
}

RAW unsigned in_cluster(const volatile void* pointer, unsigned rank) {
  unsigned address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared(pointer)), "r"(rank));
  return address;
}

RAW void init(barrier* bar, int count) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared(bar)), "r"(count) : "memory");
}
RAW void invalidate(barrier* bar) {
  asm volatile("mbarrier.inval.shared.b64 [%0];" ::"r"(shared(bar)) : "memory");
}
RAW void arrive(barrier* bar) {
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared(bar)) : "memory");
}

RAW void arrive_with_bytes(barrier* bar, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared(bar)), "r"(bytes) : "memory");
}

RAW void wait(barrier* bar, int parity) {
  asm volatile(
      "{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }" ::"r"(
          shared(bar)),
      "r"(parity)
      : "memory");
}

/// One thread initialises it, and the block syncs.
RAW void init_for_block(barrier* bar, int count) {
  if (threadIdx.x == 0) init(bar, count);
  __syncthreads();
}

RAW void copy(void* to, const void* from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared(to)), "l"(from) : "memory");
}
RAW void commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int Pending>
RAW void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

RAW void load_bulk(void* to, const void* from, int bytes, barrier* bar) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
          shared(to)),
      "l"(from), "r"(bytes), "r"(shared(bar))
      : "memory");
}

RAW void store_bulk(void* to, const void* from, int bytes) {
  asm volatile(
      "cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2; cp.async.bulk.commit_group;" ::"l"(to),
      "r"(shared(from)), "r"(bytes)
      : "memory");
}

template <int Pending>
RAW void wait_bulk() {
  asm volatile("cp.async.bulk.wait_group %0;" ::"n"(Pending) : "memory");
}

template <int Pending>
RAW void wait_bulk_read() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

RAW void fence_proxy() { asm volatile("fence.proxy.async;" ::: "memory"); }
RAW void fence_shared_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

RAW void sync_named(int id, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}
RAW void arrive_named(int id, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
}
RAW void sync_cluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }
RAW void sync_cluster_relaxed() {
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

template <class T>
RAW T* in_block(T* pointer, unsigned rank) {
  return static_cast<T*>(__cluster_map_shared_rank(pointer, rank));
}

#undef RAW

}  // namespace raw

/// For example RAW_STORE("release.gpu", flag, 1).
#define RAW_STORE(how, pointer, value) \
  asm volatile("st." how ".b32 [%0], %1;" ::"l"(pointer), "r"(value) : "memory")

#define RAW_AWAIT(how, pointer, value)                                               \
  asm volatile("{ .reg .pred p; .reg .b32 x; again: ld." how                         \
               ".b32 x, [%0]; setp.ne.b32 p, x, %1; @p bra again; }" ::"l"(pointer), \
               "r"(value)                                                            \
               : "memory")
