// cp.async (sm_80). `Access` is a type with the members of detail::access_options.
#pragma once

#include <warpwise/isa/ptx/access.cuh>

namespace warpwise::isa {

/// Before CUDA 13.4, ptxas can make an illegal instruction of a cp.async that has a cache policy.
inline constexpr bool copies_take_policies = WARPWISE_DETAIL_TOOLKIT >= 13040;

/// Starts a copy of 4, 8 or 16 bytes.
template <class Access, int Bytes, bool MaySkip, bool MayZero>
WARPWISE_DEVICE void copy_async([[maybe_unused]] void* to, [[maybe_unused]] const void* from,
                                [[maybe_unused]] copy_condition<MaySkip, MayZero> when) {
#if WARPWISE_DEVICE_PASS
  // clang-format off
#define WARPWISE_ASM(text, ...) asm volatile(text : : "r"(shared_address(to)), "l"(global_address(from)), "n"(Bytes), \
  "r"(when.reads ? Bytes : 0), "n"(prefetch_bytes<Access>), __VA_ARGS__ : "memory");
#define WARPWISE_EMIT(text, policy) { \
  if constexpr (MaySkip) WARPWISE_ASM("{ .reg .pred p; setp.ne.b32 p, %6, 0; @p " text "; }", policy, "r"(static_cast<int>(when.enabled))) \
  else WARPWISE_ASM(text ";", policy) }
#define WARPWISE_SIZE(text, end, ...) \
  { if constexpr (MayZero) WARPWISE_EMIT(text " [%0], [%1], %2, %3" end, __VA_ARGS__) else WARPWISE_EMIT(text " [%0], [%1], %2" end, __VA_ARGS__) }
#define WARPWISE_PREFETCH(text, ...) \
  { if constexpr (prefetch_bytes<Access> != 0) WARPWISE_SIZE(text ".L2::%4B", __VA_ARGS__) else WARPWISE_SIZE(text, __VA_ARGS__) }
#define WARPWISE_POLICY(text) { \
  if constexpr (uses_policy<Access> && copies_take_policies) WARPWISE_PREFETCH(text ".L2::cache_hint", ", %5", "l"(eviction_policy<Access::eviction>())) \
  else WARPWISE_PREFETCH(text, "", "n"(0)) }
  // Only 16 bytes can pass L1 by.
  if constexpr (Bytes == 16 && Access::cache != detail::cache_policy::all) WARPWISE_POLICY("cp.async.cg.shared.global")
  else WARPWISE_POLICY("cp.async.ca.shared.global")
#undef WARPWISE_ASM
#undef WARPWISE_EMIT
#undef WARPWISE_SIZE
#undef WARPWISE_PREFETCH
#undef WARPWISE_POLICY
  // clang-format on
#endif
}

/// cp.async.commit_group
WARPWISE_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" : : : "memory"); }

/// cp.async.wait_group
template <int Pending>
WARPWISE_DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" : : "n"(Pending) : "memory");
}

/// cp.async.mbarrier.arrive: the phase waits for the caller's copies, and gains no net arrival.
WARPWISE_DEVICE void tie_copies_to(void* barrier) {
  asm volatile("cp.async.mbarrier.arrive.shared.b64 [%0];" : : "r"(shared_address(barrier)) : "memory");
}

}  // namespace warpwise::isa
