// Tensor maps (sm_90). `at` has five coordinates, the innermost first, of which Rank count.
#pragma once

#include <warpwise/core/ordering.cuh>
#include <warpwise/isa/ptx/access.cuh>

namespace warpwise::isa {

/// isspacep.local
WARPWISE_DEVICE bool is_local(const void* pointer) { return __isLocal(pointer) != 0; }

// clang-format off
#define WARPWISE_EMIT(text, policy) asm volatile(text ";" : : "l"(map), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]), \
  "r"(shared), "r"(barrier), "h"(blocks), "l"(policy) : "memory");
#define WARPWISE_HINTED(opcode, before, box, after) \
  if constexpr (Eviction == detail::l2_eviction::none) { WARPWISE_EMIT(opcode " " before box after, 0ULL) } \
  else { WARPWISE_EMIT(opcode ".L2::cache_hint " before box after ", %9", eviction_policy<Eviction>()) }
#define WARPWISE_TENSOR(name, form, before, after) { \
  if constexpr (Rank == 1) { WARPWISE_HINTED(name ".tensor.1d" form, before, "[%0, {%1}]", after) } \
  if constexpr (Rank == 2) { WARPWISE_HINTED(name ".tensor.2d" form, before, "[%0, {%1, %2}]", after) } \
  if constexpr (Rank == 3) { WARPWISE_HINTED(name ".tensor.3d" form, before, "[%0, {%1, %2, %3}]", after) } \
  if constexpr (Rank == 4) { WARPWISE_HINTED(name ".tensor.4d" form, before, "[%0, {%1, %2, %3, %4}]", after) } \
  if constexpr (Rank == 5) { WARPWISE_HINTED(name ".tensor.5d" form, before, "[%0, {%1, %2, %3, %4, %5}]", after) } }
#define WARPWISE_LOAD(space, form, after) \
  WARPWISE_TENSOR("cp.async.bulk", space ".global.mbarrier::complete_tx::bytes" form, "[%6], ", ", [%7]" after)
#define WARPWISE_REDUCE(code, form) \
  if constexpr (Operation == detail::operation::code) WARPWISE_TENSOR("cp.reduce.async.bulk", ".global.shared::cta" form ".bulk_group", "", ", [%6]")

enum class destination { own_block, any_block, several_blocks };

/// cp.async.bulk.tensor to shared memory; for several, to the same place in each of the `blocks`.
template <int Rank, detail::l2_eviction Eviction, destination To>
WARPWISE_DEVICE void load_tensor(detail::uint32_t shared, const void* map, const int (&at)[5], detail::uint32_t barrier,
                                 detail::uint16_t blocks) {
  if constexpr (To == destination::several_blocks) WARPWISE_LOAD(".shared::cluster", ".multicast::cluster", ", %8")
  // There ptxas makes a call of a load that may go to another block.
  else if constexpr (To == destination::own_block && target::sm >= 120) WARPWISE_LOAD(".shared::cta", "", "")
  else WARPWISE_LOAD(".shared::cluster", "", "")
}

/// cp.async.bulk.tensor to global memory.
template <int Rank, detail::l2_eviction Eviction>
WARPWISE_DEVICE void store_tensor(const void* map, const int (&at)[5], const void* from) {
  const detail::uint32_t shared = shared_address(from), barrier = 0;
  const detail::uint16_t blocks = 0;
  WARPWISE_TENSOR("cp.async.bulk", ".global.shared::cta.bulk_group", "", ", [%6]")
}

/// cp.reduce.async.bulk.tensor
template <int Rank, detail::l2_eviction Eviction, detail::operation Operation>
WARPWISE_DEVICE void reduce_tensor(const void* map, const int (&at)[5], const void* from) {
  const detail::uint32_t shared = shared_address(from), barrier = 0;
  const detail::uint16_t blocks = 0;
  WARPWISE_REDUCE(sum, ".add") WARPWISE_REDUCE(min, ".min") WARPWISE_REDUCE(max, ".max")
  WARPWISE_REDUCE(bit_and, ".and") WARPWISE_REDUCE(bit_or, ".or") WARPWISE_REDUCE(bit_xor, ".xor")
}

/// cp.async.bulk.prefetch.tensor
template <int Rank, detail::l2_eviction Eviction>
WARPWISE_DEVICE void prefetch_tensor(const void* map, const int (&at)[5]) {
  const detail::uint32_t shared = 0, barrier = 0;
  const detail::uint16_t blocks = 0;
  WARPWISE_TENSOR("cp.async.bulk.prefetch", ".L2.global", "", "")
}
// clang-format on

#undef WARPWISE_EMIT
#undef WARPWISE_HINTED
#undef WARPWISE_TENSOR
#undef WARPWISE_LOAD
#undef WARPWISE_REDUCE

/// prefetch.tensormap
WARPWISE_DEVICE void prefetch_map(const void* map) { asm volatile("prefetch.tensormap [%0];" : : "l"(map)); }

/// tensormap.replace, of the address in a map in global memory.
WARPWISE_DEVICE void replace_address(void* map, const void* address) {
  asm volatile("tensormap.replace.tile.global_address.global.b1024.b64 [%0], %1;"
               :
               : "l"(global_address(map)), "l"(address)
               : "memory");
}

/// tensormap.replace, of a dimension's size and, unless it is the innermost, its stride.
template <int Dimension>
WARPWISE_DEVICE void replace_extent(void* map, detail::uint32_t size,
                                    [[maybe_unused]] detail::uint64_t stride_bytes) {
  asm volatile("tensormap.replace.tile.global_dim.global.b1024.b32 [%0], %1, %2;"
               :
               : "l"(global_address(map)), "n"(Dimension), "r"(size)
               : "memory");
  // Before CUDA 12.5, ptxas took the stride in units of 16 bytes.
  constexpr int shift = WARPWISE_DETAIL_TOOLKIT < 12050 ? 4 : 0;
  if constexpr (Dimension != 0)
    asm volatile("tensormap.replace.tile.global_stride.global.b1024.b64 [%0], %1, %2;"
                 :
                 : "l"(global_address(map)), "n"(Dimension - 1), "l"(stride_bytes >> shift)
                 : "memory");
}

/// fence.proxy.tensormap, the writer's half.
WARPWISE_DEVICE void fence_map_release() {
  asm volatile("fence.proxy.tensormap::generic.release.gpu;" : : : "memory");
}

/// The user's half, at the scope that a map from the host needs.
WARPWISE_DEVICE void fence_map_acquire(const void* map) {
  asm volatile("fence.proxy.tensormap::generic.acquire.sys [%0], 128;" : : "l"(map) : "memory");
}

}  // namespace warpwise::isa
