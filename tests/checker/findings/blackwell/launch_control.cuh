// Cluster launch control, one instruction at a time.
#pragma once

#include "../raw.cuh"

namespace raw {

using answer = ulonglong2;

#define RAW __device__ __forceinline__

RAW void try_cancel(answer* to, barrier* bar) {
  asm volatile(
      "clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128 [%0], [%1];" ::"r"(
          shared(to)),
      "r"(shared(bar))
      : "memory");
}

RAW void try_cancel_for_cluster(answer* to, barrier* bar) {
  asm volatile(
      "clusterlaunchcontrol.try_cancel.async.mbarrier::complete_tx::bytes.multicast::cluster::all.b128 [%0], "
      "[%1];" ::"l"(to),
      "l"(bar)
      : "memory");
}

RAW answer load_answer(const answer* from) {
  answer got;
  asm volatile("ld.shared.v2.b64 {%0, %1}, [%2];" : "=l"(got.x), "=l"(got.y) : "r"(shared(from)) : "memory");
  return got;
}

RAW bool has_cancelled(answer got) {
  int yes;
  asm volatile(
      "{ .reg .pred p; .reg .b128 a; mov.b128 a, {%1, %2}; "
      "clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 p, a; "
      "selp.b32 %0, 1, 0, p; }"
      : "=r"(yes)
      : "l"(got.x), "l"(got.y));
  return yes != 0;
}

RAW unsigned first_block(answer got) {
  unsigned x;
  asm volatile(
      "{ .reg .b128 a; mov.b128 a, {%1, %2}; clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 "
      "%0, a; }"
      : "=r"(x)
      : "l"(got.x), "l"(got.y));
  return x;
}

RAW uint3 first_block_of_three_dimensions(answer got) {
  uint3 index;
  asm volatile(
      "{ .reg .b128 a; mov.b128 a, {%3, %4}; clusterlaunchcontrol.query_cancel.get_first_ctaid.v4.b32.b128 "
      "{%0, %1, %2, _}, a; }"
      : "=r"(index.x), "=r"(index.y), "=r"(index.z)
      : "l"(got.x), "l"(got.y));
  return index;
}

RAW void release_to_async_proxy() {
  asm volatile("fence.proxy.async::generic.release.sync_restrict::shared::cta.cluster;" ::: "memory");
}
RAW void acquire_for_async_proxy() {
  asm volatile("fence.proxy.async::generic.acquire.sync_restrict::shared::cluster.cluster;" ::: "memory");
}

#undef RAW

}  // namespace raw
