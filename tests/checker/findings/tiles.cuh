// Tensor maps and tensor cores, one instruction at a time.
#pragma once

#include <cuda.h>

#include "raw.cuh"
#include "scenario.hpp"

namespace raw {

/// Rows of 32 ints, in boxes of one row.
inline CUtensorMap map_of(int* tensor, cuuint64_t rows, cuuint64_t columns = 32) {
  void* entry = nullptr;
  scenario::check(
      cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &entry, 12000, cudaEnableDefault, nullptr));
  const cuuint64_t sizes[] = {columns, rows}, stride = 128;
  const cuuint32_t box[] = {32, 1}, steps[] = {1, 1};
  CUtensorMap map{};
  scenario::check(static_cast<cudaError_t>(reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(entry)(
      &map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, tensor, sizes, &stride, box, steps,
      CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE,
      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)));
  return map;
}

inline CUtensorMap* in_global(const CUtensorMap& map) {
  auto* copy = scenario::zeros<CUtensorMap>(1);
  scenario::check(cudaMemcpy(copy, &map, sizeof map, cudaMemcpyHostToDevice));
  return copy;
}

#define RAW __device__ __forceinline__

RAW void load_row(void* to, const CUtensorMap* map, int row, barrier* bar, int column = 0) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], "
      "[%4];" ::"r"(shared(to)),
      "l"(map), "r"(column), "r"(row), "r"(shared(bar))
      : "memory");
}

RAW void store_row(const CUtensorMap* map, int row, const void* from) {
  asm volatile(
      "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {0, %1}], [%2]; "
      "cp.async.bulk.commit_group;" ::"l"(map),
      "r"(row), "r"(shared(from))
      : "memory");
}

RAW void commit_bulk() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

RAW void replace_address(CUtensorMap* map, const void* address) {
  asm volatile("tensormap.replace.tile.global_address.b1024.b64 [%0], %1;" ::"l"(map), "l"(address)
               : "memory");
}
RAW void release_maps() { asm volatile("fence.proxy.tensormap::generic.release.gpu;" ::: "memory"); }
RAW void release_maps_to_block() { asm volatile("fence.proxy.tensormap::generic.release.cta;" ::: "memory"); }
RAW void acquire_map(const CUtensorMap* map) {
  asm volatile("fence.proxy.tensormap::generic.acquire.sys [%0], 128;" ::"l"(map) : "memory");
}

/// 8 rows of 32 bytes with no swizzle, as operand B of m64n8k32.
struct alignas(128) factor {
  unsigned words[64];
};
using sums = int[4];

RAW void pin(sums& d) { asm volatile("" : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])::"memory"); }
RAW void fence_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
RAW void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Pending>
RAW void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

/// Every register of A is `a`.
RAW void multiply(sums& d, unsigned a, const factor* b) {
  const std::uint64_t descriptor = (shared(b) & 0x3ffff) / 16 | std::uint64_t{128 / 16} << 16;
  asm volatile("wgmma.mma_async.sync.aligned.m64n8k32.s32.u8.u8 {%0, %1, %2, %3}, {%4, %4, %4, %4}, %5, 1;"
               : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
               : "r"(a), "l"(descriptor)
               : "memory");
}

RAW unsigned load_matrix(const void* row) {
  unsigned value;
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];"
               : "=r"(value)
               : "r"(shared(row))
               : "memory");
  return value;
}

RAW void store_matrix(void* row, unsigned value) {
  asm volatile("stmatrix.sync.aligned.m8n8.x1.shared.b16 [%0], {%1};" ::"r"(shared(row)), "r"(value)
               : "memory");
}

#undef RAW

}  // namespace raw
