// ld and st with a state space and cache qualifiers.
//
// An asm template must be a string literal, so each macro below appends one qualifier to its first argument
// inside an `if constexpr` and hands the rest on. "n" operands paste the digits of widths and prefetch sizes.
// `Access` is a type with the members of detail::access_options.
//
// A global address is the same number as its generic one, and is passed as the pointer that it is: through a
// conversion, the compiler no longer simplifies the arithmetic of a run of addresses.
#pragma once

#include <warpwise/core/options.cuh>
#include <warpwise/isa/ptx/address.cuh>

namespace warpwise::isa {

/// The most bytes that one instruction moves in a space.
template <detail::address_space Space>
inline constexpr int widest_access =
    target::has_256_bit_access && Space != detail::address_space::shared ? 32 : 16;

/// Makes the compiler finish computing a value here. It would otherwise sink the arithmetic into a following
/// `if`, which ptxas then finds too long to predicate. Touches no memory.
WARPWISE_DEVICE void compute_now(const void* pointer) { asm volatile("" : : "l"(pointer)); }
WARPWISE_DEVICE void compute_now(detail::uint32_t value) { asm volatile("" : : "r"(value)); }
WARPWISE_DEVICE void compute_now(detail::uint64_t value) { asm volatile("" : : "l"(value)); }

/// createpolicy (sm_80). A pure function of constants, so that the compiler keeps one per kernel.
template <detail::l2_eviction Eviction>
WARPWISE_DEVICE detail::uint64_t eviction_policy() {
  detail::uint64_t policy;
  if constexpr (Eviction == detail::l2_eviction::first) {
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  } else {
    asm("createpolicy.fractional.L2::evict_last.b64 %0, 1.0;" : "=l"(policy));
  }
  return policy;
}

template <class Access>
inline constexpr bool uses_policy = target::has_l2_eviction && Access::eviction != detail::l2_eviction::none;

template <class Access>
inline constexpr int prefetch_bytes =
    (Access::prefetch == 256 ? target::has_l2_prefetch_256 : target::has_l2_prefetch) ? Access::prefetch : 0;

// clang-format off
#define WARPWISE_LIST(...) __VA_ARGS__
#define WARPWISE_PARTS_16(mode) mode "h"(static_cast<detail::uint16_t>(r[0]))
#define WARPWISE_PARTS_1(mode) mode "r"(r[0])
#define WARPWISE_PARTS_2(mode) mode "r"(r[0]), mode "r"(r[1])
#define WARPWISE_PARTS_64(mode) mode "l"(r[0])
#define WARPWISE_PARTS_4(mode) mode "r"(r[0]), mode "r"(r[1]), mode "r"(r[2]), mode "r"(r[3])
#define WARPWISE_PARTS_8(mode) \
  WARPWISE_PARTS_4(mode), mode "r"(r[4]), mode "r"(r[5]), mode "r"(r[6]), mode "r"(r[7])
#define WARPWISE_GUARD(operand) "{ .reg .pred p; setp.ne.b32 p, " operand ", 0; @p "

#define WARPWISE_CACHE_CASE(policy, qualifier, next, text, ...) \
  if constexpr (Access::cache == detail::cache_policy::policy) { next(text qualifier, __VA_ARGS__) } else
#define WARPWISE_L1_CASE(policy, next, text, ...) \
  if constexpr (Access::l1 == detail::l1_policy::policy) { next(text ".L1::" #policy, __VA_ARGS__) } else
#define WARPWISE_CACHE(next, ...)                          \
  WARPWISE_CACHE_CASE(l2, ".cg", next, __VA_ARGS__)        \
  WARPWISE_CACHE_CASE(streaming, ".cs", next, __VA_ARGS__) \
  WARPWISE_L1_CASE(no_allocate, next, __VA_ARGS__)         \
  WARPWISE_L1_CASE(evict_first, next, __VA_ARGS__)         \
  WARPWISE_L1_CASE(evict_last, next, __VA_ARGS__)          \
  { next(__VA_ARGS__) }

#define WARPWISE_LD_PREFETCH(text, clobber, operands, size, outputs, ...)                              \
  if constexpr (prefetch == 0) { asm volatile(text operands : WARPWISE_LIST outputs : __VA_ARGS__ : clobber); } \
  else { asm volatile(text ".L2::" size "B" operands : WARPWISE_LIST outputs : __VA_ARGS__ : clobber); }
#define WARPWISE_LD_POLICY(text, clobber, operands, end, size, policy, outputs, ...)                   \
  if constexpr (uses_policy<Access>) {                                                                 \
    WARPWISE_LD_PREFETCH(text ".L2::cache_hint", clobber, operands ", " policy end, size, outputs,     \
                         "l"(pointer), __VA_ARGS__, "l"(eviction_policy<Access::eviction>()))          \
  } else { WARPWISE_LD_PREFETCH(text, clobber, operands end, size, outputs, "l"(pointer), __VA_ARGS__) }
// Read-only data cannot change, so its loads need no clobber. They stay volatile, so that they are neither
// speculated nor moved above a wait for the launch that wrote the data.
#define WARPWISE_LD_GLOBAL(text, ...)                                                                  \
  if constexpr (Access::read_only) {                                                                   \
    WARPWISE_CACHE_CASE(all, ".ca", WARPWISE_LD_POLICY, text ".nc", , __VA_ARGS__)                     \
    WARPWISE_CACHE(WARPWISE_LD_POLICY, text ".nc", , __VA_ARGS__)                                      \
  } else {                                                                                             \
    WARPWISE_CACHE_CASE(all, ".ca", WARPWISE_LD_POLICY, text, "memory", __VA_ARGS__)                   \
    WARPWISE_CACHE_CASE(last_use, ".lu", WARPWISE_LD_POLICY, text, "memory", __VA_ARGS__)              \
    WARPWISE_CACHE(WARPWISE_LD_POLICY, text, "memory", __VA_ARGS__)                                    \
  }
#define WARPWISE_LD_SPACE(text, operands, end, size, policy, outputs, ...)                             \
  if constexpr (Access::space == detail::address_space::shared) {                                      \
    asm volatile(text ".shared" operands end                                                           \
                 : WARPWISE_LIST outputs : "r"(shared_address(pointer)), __VA_ARGS__ : "memory");      \
  } else {                                                                                             \
    WARPWISE_LD_GLOBAL(text ".global", operands, end, size, policy, outputs, __VA_ARGS__)              \
  }
// The inputs follow the outputs, so each shape passes their numbers.
#define WARPWISE_LD(parts, operands, size, guard, policy)                                              \
  if constexpr (Guarded) {                                                                             \
    WARPWISE_LD_SPACE(WARPWISE_GUARD(guard) "ld", operands, "; }", size, policy, (parts("+")),        \
                      "n"(bits), "n"(prefetch), "r"(static_cast<int>(enabled)))                        \
  } else {                                                                                             \
    WARPWISE_LD_SPACE("ld", operands, ";", size, policy, (parts("=")), "n"(bits), "n"(prefetch), "n"(1)) \
  }

#define WARPWISE_ST_POLICY(text, operands, end, policy, ...)                                           \
  if constexpr (uses_policy<Access>) {                                                                 \
    asm volatile(text ".L2::cache_hint" operands ", " policy end                                       \
                 : : "l"(pointer), __VA_ARGS__, "l"(eviction_policy<Access::eviction>()) : "memory");  \
  } else { asm volatile(text operands end : : "l"(pointer), __VA_ARGS__ : "memory"); }
#define WARPWISE_ST_SPACE(text, operands, end, policy, ...)                                            \
  if constexpr (Access::space == detail::address_space::shared) {                                      \
    asm volatile(text ".shared" operands end : : "r"(shared_address(pointer)), __VA_ARGS__ : "memory"); \
  } else {                                                                                             \
    WARPWISE_CACHE_CASE(write_back, ".wb", WARPWISE_ST_POLICY, text ".global", operands, end, policy, __VA_ARGS__)    \
    WARPWISE_CACHE_CASE(write_through, ".wt", WARPWISE_ST_POLICY, text ".global", operands, end, policy, __VA_ARGS__) \
    WARPWISE_CACHE(WARPWISE_ST_POLICY, text ".global", operands, end, policy, __VA_ARGS__)             \
  }
#define WARPWISE_ST(parts, operands, policy)                                                           \
  if constexpr (Guarded) {                                                                             \
    WARPWISE_ST_SPACE(WARPWISE_GUARD("%2") "st", operands, "; }", policy,                              \
                      "n"(bits), "r"(static_cast<int>(enabled)), parts())                           \
  } else { WARPWISE_ST_SPACE("st", operands, ";", policy, "n"(bits), "n"(1), parts()) }
// clang-format on

/// ld.shared or ld.global. If Guarded, it is predicated on `enabled`, and leaves `value` as it was when false.
template <class Access, bool Guarded, int Bytes>
WARPWISE_DEVICE void load([[maybe_unused]] word<Bytes>& value, [[maybe_unused]] const void* pointer,
                          [[maybe_unused]] bool enabled) {
#if WARPWISE_DEVICE_PASS  // Parsing the tree is most of this library's compile time, so do it once.
  constexpr int count = word<Bytes>::part_count;
  constexpr int bits = 8 * Bytes / count;
  constexpr int prefetch = prefetch_bytes<Access>;
  register_of<Bytes> r[count];
  if constexpr (Guarded) {
    WARPWISE_UNROLL
    for (int i = 0; i < count; ++i) r[i] = value.parts[i];
  }
  if constexpr (Bytes <= 4) {
    WARPWISE_LD(WARPWISE_PARTS_1, ".b%2 %0, [%1]", "%3", "%4", "%5")
  } else if constexpr (Bytes == 8) {
#if WARPWISE_DETAIL_SM >= 100
    WARPWISE_LD(WARPWISE_PARTS_64, ".b64 %0, [%1]", "%3", "%4", "%5")
#else
    WARPWISE_LD(WARPWISE_PARTS_2, ".v2.b32 {%0, %1}, [%2]", "%4", "%5", "%6")
#endif
  } else if constexpr (Bytes == 16) {
    WARPWISE_LD(WARPWISE_PARTS_4, ".v4.b32 {%0, %1, %2, %3}, [%4]", "%6", "%7", "%8")
  } else {
    WARPWISE_LD(WARPWISE_PARTS_8, ".v8.b32 {%0, %1, %2, %3, %4, %5, %6, %7}, [%8]", "%10", "%11", "%12")
  }
  WARPWISE_UNROLL
  for (int i = 0; i < count; ++i) value.parts[i] = static_cast<typename word<Bytes>::part>(r[i]);
#endif
}

/// st.shared or st.global. If Guarded, it is predicated on `enabled`.
template <class Access, bool Guarded, int Bytes>
WARPWISE_DEVICE void store([[maybe_unused]] void* pointer, [[maybe_unused]] const word<Bytes>& value,
                           [[maybe_unused]] bool enabled) {
#if WARPWISE_DEVICE_PASS
  constexpr int count = word<Bytes>::part_count;
  constexpr int bits = 8 * Bytes / count;
  register_of<Bytes> r[count];
  WARPWISE_UNROLL
  for (int i = 0; i < count; ++i) r[i] = value.parts[i];
  if constexpr (Bytes == 2) {  // A wider register would cost an instruction to clear its top.
    WARPWISE_ST(WARPWISE_PARTS_16, ".b16 [%0], %3", "%4")
  } else if constexpr (Bytes <= 4) {
    WARPWISE_ST(WARPWISE_PARTS_1, ".b%1 [%0], %3", "%4")
  } else if constexpr (Bytes == 8) {
#if WARPWISE_DETAIL_SM >= 100
    WARPWISE_ST(WARPWISE_PARTS_64, ".b64 [%0], %3", "%4")
#else
    WARPWISE_ST(WARPWISE_PARTS_2, ".v2.b32 [%0], {%3, %4}", "%5")
#endif
  } else if constexpr (Bytes == 16) {
    WARPWISE_ST(WARPWISE_PARTS_4, ".v4.b32 [%0], {%3, %4, %5, %6}", "%7")
  } else {
    WARPWISE_ST(WARPWISE_PARTS_8, ".v8.b32 [%0], {%3, %4, %5, %6, %7, %8, %9, %10}", "%11")
  }
#endif
}

#undef WARPWISE_LIST
#undef WARPWISE_PARTS_16
#undef WARPWISE_PARTS_1
#undef WARPWISE_PARTS_2
#undef WARPWISE_PARTS_64
#undef WARPWISE_PARTS_4
#undef WARPWISE_PARTS_8
#undef WARPWISE_GUARD
#undef WARPWISE_CACHE_CASE
#undef WARPWISE_L1_CASE
#undef WARPWISE_CACHE
#undef WARPWISE_LD_PREFETCH
#undef WARPWISE_LD_POLICY
#undef WARPWISE_LD_GLOBAL
#undef WARPWISE_LD_SPACE
#undef WARPWISE_LD
#undef WARPWISE_ST_POLICY
#undef WARPWISE_ST_SPACE
#undef WARPWISE_ST

}  // namespace warpwise::isa
