// Barriers in shared memory (sm_80). Cluster scope, byte counts and remote arrivals need sm_90.
#pragma once

#include <warpwise/isa/ptx/address.cuh>

namespace warpwise::isa {

/// mbarrier.init
WARPWISE_DEVICE void init_mbarrier(void* barrier, int count) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" : : "r"(shared_address(barrier)), "r"(count) : "memory");
}

/// mbarrier.inval
WARPWISE_DEVICE void invalidate_mbarrier(void* barrier) {
  asm volatile("mbarrier.inval.shared.b64 [%0];" : : "r"(shared_address(barrier)) : "memory");
}

// clang-format off
#define WARPWISE_ARRIVE(form, operand) \
  asm volatile("mbarrier." form ".shared.b64 %0, [%1]" operand ";" : "=l"(token) : "r"(shared_address(barrier)), "r"(amount) : "memory")
// clang-format on

/// mbarrier.arrive, `amount` times. With Drop, mbarrier.arrive_drop, once.
template <bool ClusterScope, bool Drop = false>
WARPWISE_DEVICE detail::uint64_t arrive(void* barrier, int amount = 1) {
  detail::uint64_t token;
  if constexpr (ClusterScope && Drop) {
    WARPWISE_ARRIVE("arrive_drop.release.cluster", "");
  } else if constexpr (Drop) {
    WARPWISE_ARRIVE("arrive_drop", "");
  } else if constexpr (ClusterScope) {
    WARPWISE_ARRIVE("arrive.release.cluster", ", %2");
  } else if constexpr (target::sm >= 90) {
    WARPWISE_ARRIVE("arrive", ", %2");
  } else {
    // Here only an arrival that cannot complete the phase takes a count.
    if (--amount > 0) WARPWISE_ARRIVE("arrive.noComplete", ", %2");
    WARPWISE_ARRIVE("arrive", "");
  }
  return token;
}

/// mbarrier.arrive.expect_tx
template <bool ClusterScope>
WARPWISE_DEVICE detail::uint64_t arrive_expecting(void* barrier, int amount) {
  detail::uint64_t token;
  if constexpr (ClusterScope) {
    WARPWISE_ARRIVE("arrive.expect_tx.release.cluster", ", %2");
  } else {
    WARPWISE_ARRIVE("arrive.expect_tx", ", %2");
  }
  return token;
}

#undef WARPWISE_ARRIVE

/// mapa, then mbarrier.arrive on another block's barrier.
WARPWISE_DEVICE void arrive_in_block(void* barrier, int rank, int count) {
  asm volatile(
      "{ .reg .b32 far; mapa.shared::cluster.u32 far, %0, %1; "
      "mbarrier.arrive.release.cluster.shared::cluster.b64 _, [far], %2; }"
      :
      : "r"(shared_address(barrier)), "r"(rank), "r"(count)
      : "memory");
}

/// fence.mbarrier_init: with a relaxed arrival at the cluster's barrier, it publishes the caller's inits and nothing else.
WARPWISE_DEVICE void fence_mbarrier_init() {
  asm volatile("fence.mbarrier_init.release.cluster;" : : : "memory");
}

/// mapa, then st.async: four words to the same place in a block of the cluster, which count on the same barrier there.
WARPWISE_DEVICE void store_in_block(void* place, void* barrier, int rank,
                                    const detail::uint32_t (&words)[4]) {
  asm volatile(
      "{ .reg .b32 far, bar; mapa.shared::cluster.u32 far, %0, %2; mapa.shared::cluster.u32 bar, %1, %2; "
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [far], {%3, %4, %5, %6}, [bar]; }"
      :
      : "r"(shared_address(place)), "r"(shared_address(barrier)), "r"(rank), "r"(words[0]), "r"(words[1]),
        "r"(words[2]), "r"(words[3])
      : "memory");
}

/// mbarrier.expect_tx
WARPWISE_DEVICE void expect_bytes(void* barrier, int bytes) {
  asm volatile("mbarrier.expect_tx.shared.b64 [%0], %1;"
               :
               : "r"(shared_address(barrier)), "r"(bytes)
               : "memory");
}

/// Whether a phase, named by a 64-bit token or a 32-bit parity, is over. With MaySleep, mbarrier.try_wait where
/// the target has it, else mbarrier.test_wait.
template <bool ClusterScope, bool MaySleep, class Name>
WARPWISE_DEVICE bool is_phase_over(void* barrier, Name phase) {
  int over;
  // clang-format off
#define WARPWISE_TEST(form, constraint) asm volatile("{ .reg .pred p; mbarrier." form ".shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }" \
  : "=r"(over) : "r"(shared_address(barrier)), constraint(phase) : "memory");
#define WARPWISE_SCOPED(form, constraint) \
  { if constexpr (ClusterScope) WARPWISE_TEST(form ".acquire.cluster", constraint) else WARPWISE_TEST(form, constraint) }
#define WARPWISE_NAMED(form) { if constexpr (sizeof(Name) == 8) WARPWISE_SCOPED(form, "l") else WARPWISE_SCOPED(form ".parity", "r") }
  if constexpr (MaySleep && target::sm >= 90) WARPWISE_NAMED("try_wait") else WARPWISE_NAMED("test_wait")
#undef WARPWISE_TEST
#undef WARPWISE_SCOPED
#undef WARPWISE_NAMED
  return over != 0;
  // clang-format on
}

}  // namespace warpwise::isa
