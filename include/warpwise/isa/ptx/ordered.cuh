// ld, st, atom, red and fence with an order and a scope. `Access` is a type with the members of detail::ordered_options.
//
// Values of 32 bits also pass in 64, so that one statement serves both sizes; ptxas drops the conversions.
#pragma once

#include <warpwise/core/ordering.cuh>
#include <warpwise/isa/ptx/address.cuh>

namespace warpwise::isa {

/// Before sm_90 the next wider scope stands in for the cluster's, as the block's always does for the thread's.
template <scope Scope>
inline constexpr scope hardware_scope = Scope == scope::thread                            ? scope::block
                                        : Scope == scope::cluster && !target::has_cluster ? scope::device
                                                                                          : Scope;

// clang-format off
#define WARPWISE_EMIT(text, ...) asm volatile("{ .reg .b%4 x, y; cvt.u%4.u64 x, %2; cvt.u%4.u64 y, %3; " text " cvt.u64.u%4 %0, x; }" \
  : "=l"(result) : "l"(address_in<Access::space>(pointer)), "l"(a), "l"(b), __VA_ARGS__ : "memory");

#if WARPWISE_HAS_STRING_OPERANDS  // A sixtieth of the tree below, which would double the library's compile time.
template <auto Qualifier> struct text_of { static constexpr char value[] = ""; };
#define WARPWISE_TEXT(qualifier, text) template <> struct text_of<qualifier> { static constexpr char value[] = text; };
WARPWISE_TEXT(detail::order::relaxed, ".relaxed") WARPWISE_TEXT(detail::order::acquire, ".acquire")
WARPWISE_TEXT(detail::order::release, ".release") WARPWISE_TEXT(detail::order::acq_rel, ".acq_rel")
WARPWISE_TEXT(scope::block, ".cta") WARPWISE_TEXT(scope::cluster, ".cluster")
WARPWISE_TEXT(scope::device, ".gpu") WARPWISE_TEXT(scope::system, ".sys")
WARPWISE_TEXT(detail::address_space::global, ".global") WARPWISE_TEXT(detail::address_space::shared, ".shared")
#undef WARPWISE_TEXT
#define WARPWISE_ORDERED(opcode, rest) { WARPWISE_EMIT(opcode "%5%6%7" rest, "n"(8 * Bytes), "C"(text_of<Order>::value), \
  "C"(text_of<hardware_scope<Access::reach>>::value), "C"(text_of<Access::space>::value)) }
#else
#define WARPWISE_SPACE(text, rest) \
  if constexpr (Access::space == detail::address_space::global) { WARPWISE_EMIT(text ".global" rest, "n"(8 * Bytes)) } else \
  if constexpr (Access::space == detail::address_space::shared) { WARPWISE_EMIT(text ".shared" rest, "n"(8 * Bytes)) } else \
  { WARPWISE_EMIT(text rest, "n"(8 * Bytes)) }
#define WARPWISE_SCOPE(text, rest) \
  if constexpr (hardware_scope<Access::reach> == scope::block) { WARPWISE_SPACE(text ".cta", rest) } else \
  if constexpr (hardware_scope<Access::reach> == scope::cluster) { WARPWISE_SPACE(text ".cluster", rest) } else \
  if constexpr (hardware_scope<Access::reach> == scope::device) { WARPWISE_SPACE(text ".gpu", rest) } else \
  { WARPWISE_SPACE(text ".sys", rest) }
#define WARPWISE_ORDERED(opcode, rest) { \
  if constexpr (Order == detail::order::relaxed) { WARPWISE_SCOPE(opcode ".relaxed", rest) } else \
  if constexpr (Order == detail::order::acquire) { WARPWISE_SCOPE(opcode ".acquire", rest) } else \
  if constexpr (Order == detail::order::release) { WARPWISE_SCOPE(opcode ".release", rest) } else \
  { WARPWISE_SCOPE(opcode ".acq_rel", rest) } }
#endif

#define WARPWISE_MODIFY(condition, form) \
  if constexpr (condition) { \
    if constexpr (Returns) WARPWISE_ORDERED("atom", form "%4 x, [%1], x;") else WARPWISE_ORDERED("red", form "%4 [%1], x;") }

template <detail::address_space Space>
WARPWISE_DEVICE detail::uint64_t address_in(const void* pointer) {
  if constexpr (Space == detail::address_space::global) return global_address(pointer);
  if constexpr (Space == detail::address_space::shared) return shared_address(pointer);
  return reinterpret_cast<detail::uint64_t>(pointer);
}
// clang-format on

/// ld; st of `a`; atom.exch with `a`; or atom.cas from `a` to `b`.
template <ordered_access Kind, class Access, detail::order Order, int Bytes>
WARPWISE_DEVICE detail::uint64_t access([[maybe_unused]] const void* pointer,
                                        [[maybe_unused]] detail::uint64_t a = 0,
                                        [[maybe_unused]] detail::uint64_t b = 0) {
  detail::uint64_t result = 0;
#if WARPWISE_DEVICE_PASS
  constexpr bool allocates = Access::l1 == detail::l1_policy::none;
  // clang-format off
  if constexpr (Kind == ordered_access::load && allocates) WARPWISE_ORDERED("ld", ".b%4 x, [%1];")
  if constexpr (Kind == ordered_access::load && !allocates) WARPWISE_ORDERED("ld", ".L1::no_allocate.b%4 x, [%1];")
  if constexpr (Kind == ordered_access::store && allocates) WARPWISE_ORDERED("st", ".b%4 [%1], x;")
  if constexpr (Kind == ordered_access::store && !allocates) WARPWISE_ORDERED("st", ".L1::no_allocate.b%4 [%1], x;")
  if constexpr (Kind == ordered_access::exchange) WARPWISE_ORDERED("atom", ".exch.b%4 x, [%1], x;")
  if constexpr (Kind == ordered_access::compare_exchange) WARPWISE_ORDERED("atom", ".cas.b%4 x, [%1], x, y;")
  // clang-format on
#endif
  return result;
}

/// atom, or unless it Returns, red, on the bits of a T.
template <detail::operation Operation, class T, bool Returns, class Access, detail::order Order>
WARPWISE_DEVICE detail::uint64_t modify([[maybe_unused]] void* pointer, [[maybe_unused]] detail::uint64_t a) {
  detail::uint64_t result = 0;
#if WARPWISE_DEVICE_PASS
  using detail::operation;
  constexpr int Bytes = sizeof(T);  // NOLINT(readability-identifier-naming): as the macros name it
  constexpr detail::uint64_t b = 0;
  // clang-format off
  WARPWISE_MODIFY(Operation == operation::sum && detail::is_integer<T>, ".add.u")
  WARPWISE_MODIFY(Operation == operation::sum && !detail::is_integer<T>, ".add.f")
  WARPWISE_MODIFY(Operation == operation::min && detail::is_signed<T>, ".min.s")
  WARPWISE_MODIFY(Operation == operation::max && detail::is_signed<T>, ".max.s")
  WARPWISE_MODIFY(Operation == operation::min && !detail::is_signed<T>, ".min.u")
  WARPWISE_MODIFY(Operation == operation::max && !detail::is_signed<T>, ".max.u")
  WARPWISE_MODIFY(Operation == operation::bit_and, ".and.b")
  WARPWISE_MODIFY(Operation == operation::bit_or, ".or.b")
  WARPWISE_MODIFY(Operation == operation::bit_xor, ".xor.b")
  // clang-format on
#endif
  return result;
}

#undef WARPWISE_EMIT
#undef WARPWISE_SPACE
#undef WARPWISE_SCOPE
#undef WARPWISE_ORDERED
#undef WARPWISE_MODIFY

/// fence. Where the target has no one-way fences, acq_rel stands in.
template <detail::order Order, scope Scope>
WARPWISE_DEVICE void fence() {
  constexpr scope reach = hardware_scope<Scope>;
  // clang-format off
#define WARPWISE_FENCE(text) { \
  if constexpr (reach == scope::block) asm volatile(text ".cta;" : : : "memory"); \
  if constexpr (reach == scope::cluster) asm volatile(text ".cluster;" : : : "memory"); \
  if constexpr (reach == scope::device) asm volatile(text ".gpu;" : : : "memory"); \
  if constexpr (reach == scope::system) asm volatile(text ".sys;" : : : "memory"); }
  if constexpr (Order == detail::order::seq_cst) WARPWISE_FENCE("fence.sc")
  else if constexpr (Order == detail::order::acquire && target::has_one_way_fence) WARPWISE_FENCE("fence.acquire")
  else if constexpr (Order == detail::order::release && target::has_one_way_fence) WARPWISE_FENCE("fence.release")
  else WARPWISE_FENCE("fence.acq_rel")
#undef WARPWISE_FENCE
  // clang-format on
}

}  // namespace warpwise::isa
