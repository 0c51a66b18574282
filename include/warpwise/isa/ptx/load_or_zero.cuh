// A predicated load that writes its own zeros. It is what `load_or` does with a fill of 0, but ptxas allocates registers a
// little differently for it, and DeepSpeed's kernels were tuned on this form.
#pragma once

#include <warpwise/core/options.cuh>
#include <warpwise/isa/ptx/address.cuh>

namespace warpwise::isa {

/// ld.shared, or ld.global with no cache operator, .cg or .cs, of 2, 4, 8 or 16 bytes.
template <class Access, int Bytes>
WARPWISE_DEVICE void load_or_zero(void* value, const void* pointer, bool enabled) {
  detail::conditional<Bytes == 2, detail::uint16_t, detail::uint32_t> r[(Bytes + 3) / 4];
  // clang-format off
#define WARPWISE_EMIT(guard, zeros, load, address, ...) asm volatile("{ .reg .pred p; setp.ne.b32 p, " guard ", 0; " zeros " @p " load "; }" \
  : __VA_ARGS__ : address, "r"(static_cast<int>(enabled)) : "memory");
#define WARPWISE_SHAPE(text, address) { \
  if constexpr (Bytes == 2) WARPWISE_EMIT("%2", "mov.b16 %0, 0;", text ".b16 %0, [%1]", address, "=h"(r[0])) \
  else if constexpr (Bytes == 4) WARPWISE_EMIT("%2", "mov.b32 %0, 0;", text ".b32 %0, [%1]", address, "=r"(r[0])) \
  else if constexpr (Bytes == 8) WARPWISE_EMIT("%3", "mov.b32 %0, 0; mov.b32 %1, 0;", text ".v2.b32 {%0, %1}, [%2]", address, \
                                               "=r"(r[0]), "=r"(r[1])) \
  else WARPWISE_EMIT("%5", "mov.b32 %0, 0; mov.b32 %1, 0; mov.b32 %2, 0; mov.b32 %3, 0;", text ".v4.b32 {%0, %1, %2, %3}, [%4]", \
                     address, "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])) }
  if constexpr (Access::space == detail::address_space::shared) WARPWISE_SHAPE("ld.shared", "r"(shared_address(pointer)))
  else if constexpr (Access::cache == detail::cache_policy::l2) WARPWISE_SHAPE("ld.global.cg", "l"(pointer))
  else if constexpr (Access::cache == detail::cache_policy::streaming) WARPWISE_SHAPE("ld.global.cs", "l"(pointer))
  else WARPWISE_SHAPE("ld.global", "l"(pointer))
#undef WARPWISE_EMIT
#undef WARPWISE_SHAPE
  // clang-format on
  WARPWISE_DETAIL_MEMCPY(value, r, Bytes);
}

}  // namespace warpwise::isa
