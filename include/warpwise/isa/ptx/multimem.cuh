// Accesses to every device's copy of multicast memory (sm_90). An order is at system scope, and `none` is a weak access.
#pragma once

#include <warpwise/core/ordering.cuh>
#include <warpwise/core/vec.cuh>
#include <warpwise/isa/ptx/address.cuh>

namespace warpwise::isa {

enum class multimem_access { load, store, update };

/// multimem.ld_reduce, st or red of a value of Bytes, which is one T or several floats. The words go in, or come out.
template <multimem_access Kind, class T, int Bytes, detail::operation Operation, detail::order Order>
WARPWISE_DEVICE void multimem([[maybe_unused]] const void* pointer,
                              [[maybe_unused]] vec<detail::uint32_t, 4>& r) {
#if WARPWISE_DEVICE_PASS
  using detail::operation;
  using detail::order;
  // clang-format off
#define WARPWISE_EMIT(text) asm volatile("{ .reg .b64 wide; mov.b64 wide, {%0, %1}; multimem." text "; }" \
  : "+r"(r[0]), "+r"(r[1]), "+r"(r[2]), "+r"(r[3]) : "l"(global_address(pointer)) : "memory");
#define WARPWISE_LOAD(form, value, after) { \
  if constexpr (Order == order::none) WARPWISE_EMIT("ld_reduce.weak.global" form " " value ", [%4]" after) \
  if constexpr (Order == order::relaxed) WARPWISE_EMIT("ld_reduce.relaxed.sys.global" form " " value ", [%4]" after) \
  if constexpr (Order == order::acquire) WARPWISE_EMIT("ld_reduce.acquire.sys.global" form " " value ", [%4]" after) }
#define WARPWISE_WRITE(opcode, form, value) { \
  if constexpr (Order == order::none) WARPWISE_EMIT(opcode ".weak.global" form " [%4], " value) \
  if constexpr (Order == order::relaxed) WARPWISE_EMIT(opcode ".relaxed.sys.global" form " [%4], " value) \
  if constexpr (Order == order::release) WARPWISE_EMIT(opcode ".release.sys.global" form " [%4], " value) }
#define WARPWISE_COMBINE(code, name, precision, type, value, after) if constexpr (Operation == operation::code) { \
  if constexpr (Kind == multimem_access::load) WARPWISE_LOAD(name precision type, value, after) else WARPWISE_WRITE("red", name type, value) }
#define WARPWISE_INTEGER(bits, value, after) { \
  WARPWISE_COMBINE(sum, ".add", "", ".u" bits, value, after) WARPWISE_COMBINE(bit_and, ".and", "", ".b" bits, value, after) \
  WARPWISE_COMBINE(bit_or, ".or", "", ".b" bits, value, after) WARPWISE_COMBINE(bit_xor, ".xor", "", ".b" bits, value, after) \
  if constexpr (detail::is_signed<T>) { WARPWISE_COMBINE(min, ".min", "", ".s" bits, value, after) WARPWISE_COMBINE(max, ".max", "", ".s" bits, value, after) } \
  else { WARPWISE_COMBINE(min, ".min", "", ".u" bits, value, after) WARPWISE_COMBINE(max, ".max", "", ".u" bits, value, after) } }
#define WARPWISE_SIZED(emit, ...) { \
  if constexpr (Bytes == 4) { emit("", "%0", __VA_ARGS__) } \
  if constexpr (Bytes == 8) { emit(".v2", "{%0, %1}", __VA_ARGS__) } \
  if constexpr (Bytes == 16) { emit(".v4", "{%0, %1, %2, %3}", __VA_ARGS__) } }
#define WARPWISE_SUM(length, value, precision, type) WARPWISE_COMBINE(sum, ".add", precision, length type, value, "")
#define WARPWISE_STORE(length, value, type) WARPWISE_WRITE("st", length type, value)
#define WARPWISE_UNPACK "; mov.b64 {%0, %1}, wide"
  if constexpr (Kind == multimem_access::store && sizeof(T) == 8) WARPWISE_WRITE("st", ".b64", "wide")
  else if constexpr (Kind == multimem_access::store) WARPWISE_SIZED(WARPWISE_STORE, ".f32")
  else if constexpr (detail::is_integer<T> && Bytes == 4) WARPWISE_INTEGER("32", "%0", "")
  else if constexpr (detail::is_integer<T>) WARPWISE_INTEGER("64", "wide", WARPWISE_UNPACK)
  else if constexpr (detail::is_same<T, double>) { WARPWISE_COMBINE(sum, ".add", "", ".f64", "wide", WARPWISE_UNPACK) }
  else if constexpr (detail::is_same<T, float>) WARPWISE_SIZED(WARPWISE_SUM, "", ".f32")
  else if constexpr (detail::is_same<T, __half>) WARPWISE_SIZED(WARPWISE_SUM, ".acc::f32", ".f16x2")
  else WARPWISE_SIZED(WARPWISE_SUM, ".acc::f32", ".bf16x2")
#undef WARPWISE_EMIT
#undef WARPWISE_LOAD
#undef WARPWISE_WRITE
#undef WARPWISE_COMBINE
#undef WARPWISE_INTEGER
#undef WARPWISE_SIZED
#undef WARPWISE_SUM
#undef WARPWISE_STORE
#undef WARPWISE_UNPACK
  // clang-format on
#endif
}

/// fence.proxy.alias
WARPWISE_DEVICE void fence_alias_proxy() { asm volatile("fence.proxy.alias;" : : : "memory"); }

}  // namespace warpwise::isa
