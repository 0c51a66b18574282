// A warp's matrices: their product, their way between shared memory and registers, and the registers' number.
#pragma once

#include <warpwise/core/vec.cuh>
#include <warpwise/isa/ptx/address.cuh>

namespace warpwise::isa {

// clang-format off
#define WARPWISE_EITHER_WAY(emit, count, ...) \
  if constexpr (Count == count) { if constexpr (Transposed) emit(#count ".trans", __VA_ARGS__); else emit(#count, __VA_ARGS__); }
#define WARPWISE_LOAD(form, operands, ...) \
  asm volatile("ldmatrix.sync.aligned.m8n8.x" form ".shared.b16 " operands ";" : __VA_ARGS__ : "r"(shared_address(row)) : "memory")
#define WARPWISE_STORE(form, operands, ...) \
  asm volatile("stmatrix.sync.aligned.m8n8.x" form ".shared.b16 [%0], " operands ";" : : "r"(shared_address(row)), __VA_ARGS__ : "memory")

/// ldmatrix
template <int Count, bool Transposed>
WARPWISE_DEVICE vec<detail::uint32_t, Count> load_matrices(const void* row) {
  vec<detail::uint32_t, Count> r;
  WARPWISE_EITHER_WAY(WARPWISE_LOAD, 1, "{%0}, [%1]", "=r"(r[0]))
  WARPWISE_EITHER_WAY(WARPWISE_LOAD, 2, "{%0, %1}, [%2]", "=r"(r[0]), "=r"(r[1]))
  WARPWISE_EITHER_WAY(WARPWISE_LOAD, 4, "{%0, %1, %2, %3}, [%4]", "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]))
  return r;
}

/// stmatrix
template <int Count, bool Transposed>
WARPWISE_DEVICE void store_matrices(void* row, const vec<detail::uint32_t, Count>& r) {
  WARPWISE_EITHER_WAY(WARPWISE_STORE, 1, "{%1}", "r"(r[0]))
  WARPWISE_EITHER_WAY(WARPWISE_STORE, 2, "{%1, %2}", "r"(r[0]), "r"(r[1]))
  WARPWISE_EITHER_WAY(WARPWISE_STORE, 4, "{%1, %2, %3, %4}", "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3]))
}
// clang-format on

#undef WARPWISE_EITHER_WAY
#undef WARPWISE_LOAD
#undef WARPWISE_STORE

/// mma.m16n8k16 (sm_80). It is volatile only because all lanes must reach it together.
template <bool IsBf16>
WARPWISE_DEVICE void multiply_add(vec<float, 4>& c, const vec<detail::uint32_t, 4>& a,
                                  const vec<detail::uint32_t, 2>& b) {
  // clang-format off
#define WARPWISE_MMA(type) \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (IsBf16) WARPWISE_MMA("bf16"); else WARPWISE_MMA("f16");
#undef WARPWISE_MMA
  // clang-format on
}

/// setmaxnreg
template <int Count, bool Grows>
WARPWISE_DEVICE void set_register_count() {
  if constexpr (Grows) {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" : : "n"(Count) : "memory");
  } else {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" : : "n"(Count) : "memory");
  }
}

}  // namespace warpwise::isa
