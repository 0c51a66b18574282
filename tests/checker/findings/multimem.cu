// Multicast memory.
#include "../../support/multicast.hpp"
#include "raw.cuh"
#include "scenario.hpp"

using scenario::check;

namespace {

__global__ void broadcast(int* all, bool releases) {
  // SITE broadcast_with_relaxed_flag multimem_on_ordinary_memory
  asm volatile("multimem.st.b32 [%0], 7;" ::"l"(all + 1) : "memory");
  if (releases) asm volatile("fence.acq_rel.sys;" ::: "memory");
  asm volatile("multimem.red.relaxed.sys.add.u32 [%0], 1;" ::"l"(all) : "memory");
}

__global__ void receive(int* own) {
  // SITE ordinary_access_to_multicast
  RAW_AWAIT("acquire.sys", own, 1);
  // SITE broadcast_with_relaxed_flag
  own[2] = own[1];
}

void hand_over(bool releases, bool sends_to_all, bool receives_own) {
  const test::multicast_memory memory;
  broadcast<<<1, 1>>>(static_cast<int*>(sends_to_all ? memory.all : memory.copies[0]), releases);
  check(cudaSetDevice(1));
  receive<<<1, 1>>>(static_cast<int*>(receives_own ? memory.copies[1] : memory.all));
}

// OPTIONS --devices 2
// FINDING data-race: the order falls short
SCENARIO(broadcast_with_relaxed_flag) { hand_over(fixed, true, true); }

// OPTIONS --devices 2
// FINDING out-of-bounds: that is not multicast memory
// ADVICE multicast object
SCENARIO(multimem_on_ordinary_memory) { hand_over(true, fixed, true); }

// OPTIONS --devices 2
// FINDING out-of-bounds: only for multimem instructions
SCENARIO(ordinary_access_to_multicast) { hand_over(true, true, fixed); }

}  // namespace
