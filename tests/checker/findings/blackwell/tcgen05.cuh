// One instruction of tcgen05 each, for one block or for a pair. The factors are of f16, with 128 rows in each block.
#pragma once

#include "../raw.cuh"

namespace raw {

#define RAW __device__ __forceinline__

/// 128 rows of 16 elements, with no swizzle. It serves as both factors.
struct alignas(128) stage {
  int words[1024];
};

/// A product has this many columns.
inline constexpr int product_columns = 32;

RAW std::uint64_t descriptor_of(const stage* factor) {
  constexpr std::uint64_t to_next_chunk = 128, to_next_rows = 256;
  return shared(factor) % (1 << 18) / 16 | to_next_chunk / 16 << 16 | to_next_rows / 16 << 32 |
         std::uint64_t{1} << 46;
}

template <int Blocks>
inline constexpr unsigned product_descriptor = 1 << 4 | product_columns / 8 << 17 | 128 * Blocks / 16 << 24;

template <int Blocks = 1>
RAW void allocate(unsigned* address, int columns) {
  asm volatile("tcgen05.alloc.cta_group::%2.sync.aligned.shared::cta.b32 [%0], %1;" ::"r"(shared(address)),
               "r"(columns), "n"(Blocks)
               : "memory");
}

template <int Blocks = 1>
RAW void deallocate(unsigned address, int columns) {
  asm volatile("tcgen05.dealloc.cta_group::%2.sync.aligned.b32 %0, %1;" ::"r"(address), "r"(columns),
               "n"(Blocks)
               : "memory");
}

RAW void relinquish() {
  asm volatile("tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;" ::: "memory");
}

template <int Blocks = 1>
RAW void multiply_into(unsigned accumulator, std::uint64_t factor, bool adds,
                       unsigned descriptor = product_descriptor<Blocks>) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %3, 0; tcgen05.mma.cta_group::%4.kind::f16 [%0], %1, %1, %2, p; }" ::
          "r"(accumulator),
      "l"(factor), "r"(descriptor), "r"(adds ? 1 : 0), "n"(Blocks)
      : "memory");
}

/// It fills eight columns.
RAW void copy_into(unsigned address, const stage* from) {
  asm volatile("tcgen05.cp.cta_group::1.128x256b [%0], %1;" ::"r"(address), "l"(descriptor_of(from))
               : "memory");
}

RAW void commit_to(barrier* bar) {
  asm volatile(
      "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];" ::"r"(shared(bar))
      : "memory");
}

RAW void commit_to_pair(barrier* bar) {
  asm volatile(
      "tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [%0], %1;" ::
          "r"(shared(bar)),
      "h"(static_cast<unsigned short>(3))
      : "memory");
}

/// The address of the calling warp's lanes.
RAW unsigned own_lanes(unsigned address) { return address + (threadIdx.x / 32 % 4 * 32 << 16); }

RAW int load_column(unsigned address) {
  int value;
  asm volatile("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%1];" : "=r"(value) : "r"(address) : "memory");
  return value;
}

RAW void store_column(unsigned address, int value) {
  asm volatile("tcgen05.st.sync.aligned.32x32b.x1.b32 [%0], {%1};" ::"r"(address), "r"(value) : "memory");
}

RAW void wait_for_loads() { asm volatile("tcgen05.wait::ld.sync.aligned;" ::: "memory"); }
RAW void wait_for_stores() { asm volatile("tcgen05.wait::st.sync.aligned;" ::: "memory"); }
RAW void fence_before_sync() { asm volatile("tcgen05.fence::before_thread_sync;" ::: "memory"); }
RAW void fence_after_sync() { asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory"); }

RAW void sync_with_fences() {
  fence_before_sync();
  __syncthreads();
  fence_after_sync();
}

RAW void fill(stage& factor) {
  for (unsigned i = threadIdx.x; i < sizeof factor / sizeof(int); i += blockDim.x) factor.words[i] = 0;
}

#undef RAW

}  // namespace raw
