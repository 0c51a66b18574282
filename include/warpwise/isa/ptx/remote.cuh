// Messages to other blocks and devices.
#pragma once

#include <warpwise/core/ordering.cuh>
#include <warpwise/core/vec.cuh>
#include <warpwise/isa/ptx/address.cuh>

namespace warpwise::isa {

/// mapa
WARPWISE_DEVICE detail::uint32_t address_in_block(const void* shared, int rank) {
  detail::uint32_t far;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(far) : "r"(shared_address(shared)), "r"(rank));
  return far;
}

/// An arrival at another block's barrier that announces `bytes`, and releases the caller's accesses to its own shared memory. Where
/// the toolkit has no fence for those alone, it releases all, which waits for the SM's stores to global memory.
template <bool Announces>
WARPWISE_DEVICE void arrive_after_shared(detail::uint32_t barrier, [[maybe_unused]] int bytes = 0) {
  // clang-format off
#define WARPWISE_ARRIVE(order) { \
  if constexpr (Announces) asm volatile("mbarrier.arrive.expect_tx" order ".shared::cluster.b64 _, [%0], %1;" : : "r"(barrier), "r"(bytes) : "memory"); \
  else asm volatile("mbarrier.arrive" order ".shared::cluster.b64 _, [%0];" : : "r"(barrier) : "memory"); }
  if constexpr (target::has_one_way_fence) {
    asm volatile("fence.release.sync_restrict::shared::cta.cluster;" : : : "memory");
    WARPWISE_ARRIVE(".relaxed.cluster")
  } else WARPWISE_ARRIVE(".release.cluster")
#undef WARPWISE_ARRIVE
  // clang-format on
}

/// An arrival at another block's barrier that announces `bytes`, and releases nothing, where the toolkit has that form.
template <class Caller = void>
WARPWISE_DEVICE void announce_bytes(detail::uint32_t barrier, int bytes) {
  if constexpr (target::has_one_way_fence) {
    asm volatile("mbarrier.arrive.expect_tx.relaxed.cluster.shared::cluster.b64 _, [%0], %1;"
                 :
                 : "r"(barrier), "r"(bytes)
                 : "memory");
  } else {
    arrive_after_shared<true>(barrier, bytes);
  }
}

/// mbarrier.try_wait that acquires nothing.
template <class Caller = void>
WARPWISE_DEVICE bool has_phase_ended(void* barrier, unsigned parity) {
  int over;
  asm volatile(
      "{ .reg .pred p; mbarrier.try_wait.parity.relaxed.cluster.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, "
      "p; }"
      : "=r"(over)
      : "r"(shared_address(barrier)), "r"(parity)
      : "memory");
  return over != 0;
}

/// A fence that acquires only the cluster's shared memory, and so leaves L1 as it is.
template <class Caller = void>
WARPWISE_DEVICE void acquire_shared() {
  asm volatile("fence.acquire.sync_restrict::shared::cluster.cluster;" : : : "memory");
}

/// st.async
template <int Count>
WARPWISE_DEVICE void store_async(detail::uint32_t to, const vec<detail::uint32_t, Count>& r,
                                 detail::uint32_t barrier) {
  // clang-format off
#define WARPWISE_STORE(form, values, ...) asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes" form ".b32 [%0], " values ", [%1];" \
  : : "r"(to), "r"(barrier), __VA_ARGS__ : "memory")
  if constexpr (Count == 1) WARPWISE_STORE("", "%2", "r"(r[0]));
  if constexpr (Count == 2) WARPWISE_STORE(".v2", "{%2, %3}", "r"(r[0]), "r"(r[1]));
  if constexpr (Count == 4) WARPWISE_STORE(".v4", "{%2, %3, %4, %5}", "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3]));
#undef WARPWISE_STORE
  // clang-format on
}

// clang-format off
#define WARPWISE_SCOPED(emit) { if constexpr (Scope == scope::system) { emit(".sys"); } else { emit(".gpu"); } }

/// ld.relaxed of two 64-bit words, each of which is atomic.
template <scope Scope>
WARPWISE_DEVICE vec<detail::uint64_t, 2> load_two_words(const void* from) {
  vec<detail::uint64_t, 2> r;
#define WARPWISE_LOAD(reach) asm volatile("ld.relaxed" reach ".global.v2.b64 {%0, %1}, [%2];" : "=l"(r[0]), "=l"(r[1]) : "l"(global_address(from)) : "memory")
  WARPWISE_SCOPED(WARPWISE_LOAD)
  return r;
}

/// st.relaxed of the same.
template <scope Scope>
WARPWISE_DEVICE void store_two_words(void* to, const vec<detail::uint64_t, 2>& r) {
#define WARPWISE_STORE(reach) asm volatile("st.relaxed" reach ".global.v2.b64 [%0], {%1, %2};" : : "l"(global_address(to)), "l"(r[0]), "l"(r[1]) : "memory")
  WARPWISE_SCOPED(WARPWISE_STORE)
}

#define WARPWISE_IF(operands) "{ .reg .pred p; setp.ne.b32 p, " operands "; }"
#define WARPWISE_TO "l"(to), "r"(static_cast<int>(enabled))
#define WARPWISE_FROM "l"(from), "r"(static_cast<int>(enabled))

/// ld.relaxed of one, two or four 32-bit words, each of which is atomic. Unless `enabled`, they keep their values.
template <scope Scope, int N>
WARPWISE_DEVICE void load_words(bool enabled, const void* from, vec<detail::uint32_t, N>& r) {
#define WARPWISE_LOAD_WORDS(reach)                                                                                                          \
  if constexpr (N == 1) {                                                                                                                   \
    asm volatile(WARPWISE_IF("%2, 0; @p ld.relaxed" reach ".global.b32 %0, [%1]") : "+r"(r[0]) : WARPWISE_FROM : "memory");               \
  } else if constexpr (N == 2) {                                                                                                            \
    asm volatile(WARPWISE_IF("%3, 0; @p ld.relaxed" reach ".global.v2.b32 {%0, %1}, [%2]") : "+r"(r[0]), "+r"(r[1]) : WARPWISE_FROM : "memory"); \
  } else {                                                                                                                                  \
    asm volatile(WARPWISE_IF("%5, 0; @p ld.relaxed" reach ".global.v4.b32 {%0, %1, %2, %3}, [%4]")                                         \
                 : "+r"(r[0]), "+r"(r[1]), "+r"(r[2]), "+r"(r[3]) : WARPWISE_FROM : "memory");                                             \
  }
  WARPWISE_SCOPED(WARPWISE_LOAD_WORDS)
}

/// st.relaxed of the same, if `enabled`.
template <scope Scope, int N>
WARPWISE_DEVICE void store_words(bool enabled, void* to, const vec<detail::uint32_t, N>& r) {
#define WARPWISE_STORE_WORDS(reach)                                                                                                         \
  if constexpr (N == 1) {                                                                                                                   \
    asm volatile(WARPWISE_IF("%1, 0; @p st.relaxed" reach ".global.b32 [%0], %2") : : WARPWISE_TO, "r"(r[0]) : "memory");                  \
  } else if constexpr (N == 2) {                                                                                                            \
    asm volatile(WARPWISE_IF("%1, 0; @p st.relaxed" reach ".global.v2.b32 [%0], {%2, %3}") : : WARPWISE_TO, "r"(r[0]), "r"(r[1]) : "memory"); \
  } else {                                                                                                                                  \
    asm volatile(WARPWISE_IF("%1, 0; @p st.relaxed" reach ".global.v4.b32 [%0], {%2, %3, %4, %5}")                                         \
                 : : WARPWISE_TO, "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3]) : "memory");                                                   \
  }
  WARPWISE_SCOPED(WARPWISE_STORE_WORDS)
}
// clang-format on

#undef WARPWISE_SCOPED
#undef WARPWISE_IF
#undef WARPWISE_FROM
#undef WARPWISE_TO
#undef WARPWISE_LOAD_WORDS
#undef WARPWISE_STORE_WORDS
#undef WARPWISE_LOAD
#undef WARPWISE_STORE

}  // namespace warpwise::isa
