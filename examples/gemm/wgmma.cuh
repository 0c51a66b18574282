// The one tensor-core instruction that the example uses, and its fences. It needs sm_90a.
#pragma once

#include <cstdint>

#include <warpwise/float_formats.cuh>
#include <warpwise/tile.cuh>

namespace gemm::wgmma {

inline constexpr int rows = 64, columns = 256, depth = 16;
inline constexpr int threads = 128;

/// A thread's share of the results. Each eight are 16 columns of its warp's 16 rows, as `store_matrices` takes them.
using accumulator = float[rows * columns / threads];

/// Where the tensor cores find `depth` columns of a tile whose rows are swizzled over 128 bytes.
template <class Tile>
__device__ std::uint64_t describe(const Tile& tile, int column) {
  static_assert(Tile::swizzle_bytes == 128 && Tile::panel_columns == Tile::columns);
  constexpr std::uint64_t eight_rows = 8 * Tile::swizzle_bytes, swizzle_128 = 1;
  const auto start = static_cast<std::uint32_t>(__cvta_generic_to_shared(tile.data() + column));
  return (start & 0x3ffff) / 16 | eight_rows / 16 << 32 | swizzle_128 << 62;
}

/// Keeps the compiler from moving a use of the accumulator across this point.
__device__ inline void pin(accumulator& sums) {
#pragma unroll
  for (float& each : sums) asm volatile("" : "+f"(each) : : "memory");
}

__device__ inline void fence() { asm volatile("wgmma.fence.sync.aligned;" : : : "memory"); }
__device__ inline void commit() { asm volatile("wgmma.commit_group.sync.aligned;" : : : "memory"); }

template <int Pending>
__device__ void wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" : : "n"(Pending) : "memory");
}

/// Starts `d = a * transpose(b)`, or if it `adds`, `d += a * transpose(b)`.
__device__ inline void multiply(accumulator& d, std::uint64_t a, std::uint64_t b, bool adds) {
  // clang-format off
#define TEN(tens) "%" #tens "0, %" #tens "1, %" #tens "2, %" #tens "3, %" #tens "4, %" #tens "5, %" #tens "6, %" #tens "7, %" #tens "8, %" #tens "9, "
#define FOUR(i) "+f"(d[i]), "+f"(d[(i) + 1]), "+f"(d[(i) + 2]), "+f"(d[(i) + 3])
#define MANY(i) FOUR(i), FOUR((i) + 4), FOUR((i) + 8), FOUR((i) + 12), FOUR((i) + 16), FOUR((i) + 20), FOUR((i) + 24), FOUR((i) + 28)
  asm volatile("{ .reg .pred adds; setp.ne.b32 adds, %130, 0; wgmma.mma_async.sync.aligned.m64n256k16.f32.bf16.bf16 {"
               TEN() TEN(1) TEN(2) TEN(3) TEN(4) TEN(5) TEN(6) TEN(7) TEN(8) TEN(9) TEN(10) TEN(11)
               "%120, %121, %122, %123, %124, %125, %126, %127}, %128, %129, adds, 1, 1, 0, 0; }"
               : MANY(0), MANY(32), MANY(64), MANY(96) : "l"(a), "l"(b), "r"(static_cast<int>(adds)) : "memory");
#undef TEN
#undef FOUR
#undef MANY
  // clang-format on
}

}  // namespace gemm::wgmma
