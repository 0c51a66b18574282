// ld and st of 2, 4, 8 or 16 bytes with at most a cache operator, straight from and to an array of registers.
//
// access.cuh emits the same instructions, but the compiler then makes slightly different choices round them, and a few
// kernels in a hundred come out longer. The drop-in for DeepSpeed uses these, so that none of its kernels does.
#pragma once

#include <warpwise/core/options.cuh>
#include <warpwise/isa/ptx/address.cuh>

namespace warpwise::isa {

template <int Bytes>
using bare_registers = detail::conditional<Bytes == 2, detail::uint16_t, detail::uint32_t>[(Bytes + 3) / 4];

// clang-format off
#define WARPWISE_CASE(policy, next, text) if constexpr (Access::cache == detail::cache_policy::policy) next(text, "l"(pointer)) else
#define WARPWISE_PLACE(next, opcode, policy, qualifier) \
  if constexpr (Access::space == detail::address_space::shared) next(opcode ".shared", "r"(shared_address(pointer))) else \
  WARPWISE_CASE(l2, next, opcode ".global.cg") WARPWISE_CASE(streaming, next, opcode ".global.cs") \
  WARPWISE_CASE(policy, next, opcode ".global" qualifier) next(opcode ".global", "l"(pointer))

#define WARPWISE_LD(guard, zeros, load, address, ...) { \
  if constexpr (Guarded) asm volatile("{ .reg .pred p; setp.ne.b32 p, " guard ", 0; " zeros " @p " load "; }" \
                                      : __VA_ARGS__ : address, "r"(static_cast<int>(enabled)) : "memory"); \
  else asm volatile(load ";" : __VA_ARGS__ : address : "memory"); }
#define WARPWISE_LD_SHAPE(text, address) { \
  if constexpr (Bytes == 2) WARPWISE_LD("%2", "mov.b16 %0, 0;", text ".b16 %0, [%1]", address, "=h"(r[0])) \
  else if constexpr (Bytes == 4) WARPWISE_LD("%2", "mov.b32 %0, 0;", text ".b32 %0, [%1]", address, "=r"(r[0])) \
  else if constexpr (Bytes == 8) WARPWISE_LD("%3", "mov.b32 %0, 0; mov.b32 %1, 0;", text ".v2.b32 {%0, %1}, [%2]", address, \
                                             "=r"(r[0]), "=r"(r[1])) \
  else WARPWISE_LD("%5", "mov.b32 %0, 0; mov.b32 %1, 0; mov.b32 %2, 0; mov.b32 %3, 0;", text ".v4.b32 {%0, %1, %2, %3}, [%4]", \
                   address, "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])) }

#define WARPWISE_ST(text, ...) asm volatile(text ";" : : __VA_ARGS__ : "memory");
#define WARPWISE_ST_SHAPE(text, address) { \
  if constexpr (Bytes == 2) WARPWISE_ST(text ".b16 [%0], %1", address, "h"(r[0])) \
  else if constexpr (Bytes == 4) WARPWISE_ST(text ".b32 [%0], %1", address, "r"(r[0])) \
  else if constexpr (Bytes == 8) WARPWISE_ST(text ".v2.b32 [%0], {%1, %2}", address, "r"(r[0]), "r"(r[1])) \
  else WARPWISE_ST(text ".v4.b32 [%0], {%1, %2, %3, %4}", address, "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3])) }
// clang-format on

/// If Guarded, it gives zeros unless `enabled`.
template <class Access, bool Guarded, int Bytes>
WARPWISE_DEVICE void load_bare(void* value, const void* pointer, [[maybe_unused]] bool enabled) {
  bare_registers<Bytes> r;
  WARPWISE_PLACE(WARPWISE_LD_SHAPE, "ld", all, ".ca");
  WARPWISE_DETAIL_MEMCPY(value, r, Bytes);
}

template <class Access, int Bytes>
WARPWISE_DEVICE void store_bare(void* pointer, const void* value) {
  bare_registers<Bytes> r;
  WARPWISE_DETAIL_MEMCPY(r, value, Bytes);
  WARPWISE_PLACE(WARPWISE_ST_SHAPE, "st", write_back, ".wb");
}

#undef WARPWISE_CASE
#undef WARPWISE_PLACE
#undef WARPWISE_LD
#undef WARPWISE_LD_SHAPE
#undef WARPWISE_ST
#undef WARPWISE_ST_SHAPE

}  // namespace warpwise::isa
