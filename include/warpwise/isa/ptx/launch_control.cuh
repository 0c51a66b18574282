// Cluster launch control (sm_100).
#pragma once

#include <warpwise/core/vec.cuh>
#include <warpwise/isa/ptx/address.cuh>

namespace warpwise::isa {

/// clusterlaunchcontrol.try_cancel. The answer's 16 bytes count on the barrier.
WARPWISE_DEVICE void try_cancel(void* answer, void* barrier) {
  asm volatile(
      "clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128 [%0], [%1];"
      :
      : "r"(shared_address(answer)), "r"(shared_address(barrier))
      : "memory");
}

/// ld.shared, then clusterlaunchcontrol.query_cancel: the x, y and z of the first cancelled block, and then 1. All are 0 if the request failed.
WARPWISE_DEVICE vec<unsigned, 4> read_cancel_answer(const void* answer) {
  vec<unsigned, 4> r{};
  asm volatile(
      "{ .reg .pred p; .reg .b128 answer; ld.shared.b128 answer, [%4]; "
      "clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 p, answer; selp.b32 %3, 1, 0, p; "
      "@p clusterlaunchcontrol.query_cancel.get_first_ctaid.v4.b32.b128 {%0, %1, %2, _}, answer; }"
      : "+r"(r[0]), "+r"(r[1]), "+r"(r[2]), "=r"(r[3])
      : "r"(shared_address(answer))
      : "memory");
  return r;
}

/// %cluster_ctaid: the x, y and z of the caller's block within its cluster.
WARPWISE_DEVICE vec<unsigned, 4> block_index_in_cluster() {
  vec<unsigned, 4> r{};
  asm("mov.u32 %0, %%cluster_ctaid.x; mov.u32 %1, %%cluster_ctaid.y; mov.u32 %2, %%cluster_ctaid.z;"
      : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]));
  return r;
}

}  // namespace warpwise::isa
