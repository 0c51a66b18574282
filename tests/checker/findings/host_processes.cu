// Two processes, each with a device of its own, that share memory by CUDA IPC.
#include <array>
#include <csignal>
#include <functional>

#include "../../support/multicast.hpp"
#include "../../support/processes.hpp"
#include "raw.cuh"
#include "scenario.hpp"

using scenario::check;

namespace {

struct mailbox {
  int data, is_full, is_read, result, replays;
};

/// Rank 1 ends with it, and rank 0 waits for that.
struct rank_pair : test::two_processes {
  /// `prepare` runs before anything is shared. `visible` has each rank's CUDA_VISIBLE_DEVICES.
  explicit rank_pair(const std::function<void(int rank, mailbox* own)>& prepare = {},
                     std::array<const char*, 2> visible = {"0,1", "1,0"}) {
    // As torchrun does.
    setenv("RANK", rank() == 0 ? "0" : "1", 1);
    setenv("CUDA_VISIBLE_DEVICES", visible[rank()], 1);
    own = scenario::zeros<mailbox>(1);
    if (prepare) prepare(rank(), own);
    cudaIpcMemHandle_t handle{};
    check(cudaIpcGetMemHandle(&handle, own));
    check(cudaIpcOpenMemHandle(reinterpret_cast<void**>(&others), trade(handle),
                               cudaIpcMemLazyEnablePeerAccess));
  }
  rank_pair(const rank_pair&) = delete;
  rank_pair& operator=(const rank_pair&) = delete;

  ~rank_pair() {
    if (rank() == 1) std::exit(EXIT_SUCCESS);
    if (awaits_other && !has_other_succeeded()) std::exit(EXIT_FAILURE);
  }

  void finish_and_meet() const {
    check(cudaDeviceSynchronize());
    meet();
  }

  /// However it ends.
  void await_end_of_other() {
    has_other_succeeded();
    awaits_other = false;
  }

  mailbox* own = nullptr;
  mailbox* others = nullptr;
  bool awaits_other = true;
};

__device__ void put(mailbox* box, int value) {
  // SITE flag_at_device_scope_between_ranks buffer_refilled_while_a_peer_reads flag_left_from_the_last_replay
  // SITE message_before_the_work_is_done event_of_another_process_not_awaited two_mappings_of_one_memory
  // SITE use_after_the_owners_free use_after_the_owners_exit use_after_the_owner_is_killed free_while_a_peer_writes
  // SITE work_from_before_the_export each_rank_sees_only_its_device
  box->data = value;
}

__device__ void take(mailbox* box) {
  // SITE flag_at_device_scope_between_ranks buffer_refilled_while_a_peer_reads flag_left_from_the_last_replay
  // SITE message_before_the_work_is_done event_of_another_process_not_awaited two_mappings_of_one_memory
  // SITE work_from_before_the_export each_rank_sees_only_its_device
  box->result += box->data;
}

__global__ void only_put(mailbox* box) { put(box, 7); }
__global__ void only_take(mailbox* box) { take(box); }

__global__ void send_to(mailbox* box, int round, bool is_for_system) {
  put(box, 7 + round);
  if (is_for_system) RAW_STORE("release.sys", &box->is_full, round);
  if (!is_for_system) RAW_STORE("release.gpu", &box->is_full, round);
}

__global__ void receive_from(mailbox* box, int round) {
  // SITE ranks_wait_for_different_rounds rank_dies_before_its_flag
  RAW_AWAIT("acquire.sys", &box->is_full, round);
  take(box);
}

// OPTIONS --devices 2
// FINDING data-race: the scope falls short
// ADVICE system scope
SCENARIO(flag_at_device_scope_between_ranks) {
  const rank_pair ranks;
  if (ranks.rank() == 0) send_to<<<1, 1>>>(ranks.others, 1, fixed);
  if (ranks.rank() == 1) receive_from<<<1, 1>>>(ranks.own, 1);
  ranks.finish_and_meet();
}

// OPTIONS --devices 2
// FINDING data-race: the scope falls short
SCENARIO(each_rank_sees_only_its_device) {
  const rank_pair ranks({}, {"1", fixed ? "1" : "0"});
  if (ranks.rank() == 0) send_to<<<1, 1>>>(ranks.others, 1, false);
  if (ranks.rank() == 1) receive_from<<<1, 1>>>(ranks.own, 1);
  ranks.finish_and_meet();
}

__global__ void confirm(mailbox* box) { RAW_STORE("release.sys", &box->is_read, 1); }
__global__ void await_confirmation(mailbox* box) { RAW_AWAIT("acquire.sys", &box->is_read, 1); }

// OPTIONS --devices 2
// FINDING data-race: different processes
SCENARIO(buffer_refilled_while_a_peer_reads) {
  const rank_pair ranks;
  if (ranks.rank() == 0) {
    send_to<<<1, 1>>>(ranks.own, 1, true);
    if (fixed) await_confirmation<<<1, 1>>>(ranks.own);
    only_put<<<1, 1>>>(ranks.own);
  } else {
    receive_from<<<1, 1>>>(ranks.others, 1);
    confirm<<<1, 1>>>(ranks.others);
  }
  ranks.finish_and_meet();
}

/// The wrong form has its round as a constant of the graph.
__global__ void exchange(mailbox* own, mailbox* others, bool counts_replays) {
  const int replay = ++own->replays, round = counts_replays ? replay : 1;
  put(others, 7 + replay);
  RAW_STORE("release.sys", &others->is_full, round);
  RAW_AWAIT("acquire.sys", &own->is_full, round);
  take(own);
}

// OPTIONS --devices 2
// FINDING data-race: different processes
SCENARIO(flag_left_from_the_last_replay) {
  const rank_pair ranks;
  cudaStream_t stream = scenario::new_stream();
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  exchange<<<1, 1, 0, stream>>>(ranks.own, ranks.others, fixed);
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&replay, graph, 0));
  for (int i = 0; i < 2; ++i) {
    check(cudaGraphLaunch(replay, stream));
    ranks.finish_and_meet();
  }
}

// OPTIONS --devices 2
// FINDING data-race: different processes
SCENARIO(message_before_the_work_is_done) {
  const rank_pair ranks;
  if (ranks.rank() == 0) only_put<<<1, 1>>>(ranks.others);
  if (fixed) check(cudaDeviceSynchronize());
  ranks.meet();
  if (ranks.rank() == 1) only_take<<<1, 1>>>(ranks.own);
  ranks.finish_and_meet();
}

// OPTIONS --devices 2
// FINDING data-race: different processes
SCENARIO(work_from_before_the_export) {
  const rank_pair ranks([fixed](int rank, mailbox* own) {
    if (rank == 0) only_put<<<1, 1>>>(own);
    if (fixed) check(cudaDeviceSynchronize());
  });
  if (ranks.rank() == 1) only_take<<<1, 1>>>(ranks.others);
  ranks.finish_and_meet();
}

// OPTIONS --devices 2
// FINDING data-race: different processes
SCENARIO(event_of_another_process_not_awaited) {
  const rank_pair ranks;
  cudaEvent_t own = nullptr, others = nullptr;
  cudaIpcEventHandle_t handle{};
  check(cudaEventCreateWithFlags(&own, cudaEventInterprocess | cudaEventDisableTiming));
  check(cudaIpcGetEventHandle(&handle, own));
  check(cudaIpcOpenEventHandle(&others, ranks.trade(handle)));
  if (ranks.rank() == 0) only_put<<<1, 1>>>(ranks.others);
  check(cudaEventRecord(own));
  ranks.meet();
  if (fixed) check(cudaStreamWaitEvent(nullptr, others));
  if (ranks.rank() == 1) only_take<<<1, 1>>>(ranks.own);
  ranks.finish_and_meet();
}

void free_own(const rank_pair& ranks) {
  // SITE use_after_the_owners_free free_while_a_peer_writes
  check(cudaFree(ranks.own));
}

// OPTIONS --devices 2
// FINDING use-after-free: its owner has freed that memory, or has ended
SCENARIO(use_after_the_owners_free) {
  const rank_pair ranks;
  if (ranks.rank() == 1 && !fixed) free_own(ranks);
  ranks.meet();
  if (ranks.rank() == 0) only_put<<<1, 1>>>(ranks.others);
  ranks.finish_and_meet();
  if (ranks.rank() == 1 && fixed) free_own(ranks);
}

// OPTIONS --devices 2
// FINDING use-after-free: its owner
SCENARIO(free_while_a_peer_writes) {
  const rank_pair ranks;
  if (ranks.rank() == 0) only_put<<<1, 1>>>(ranks.others);
  if (fixed) check(cudaDeviceSynchronize());
  ranks.meet();
  if (ranks.rank() == 1) free_own(ranks);
  ranks.finish_and_meet();
}

void use_when_owner_has_ended(bool is_in_time, bool is_killed) {
  rank_pair ranks;
  if (ranks.rank() == 0 && is_in_time) only_put<<<1, 1>>>(ranks.others);
  ranks.finish_and_meet();
  if (ranks.rank() == 1 && is_killed) std::raise(SIGKILL);
  if (ranks.rank() == 1) return;
  ranks.await_end_of_other();
  if (!is_in_time) only_put<<<1, 1>>>(ranks.others);
}

// OPTIONS --devices 2
// FINDING use-after-free: its owner has freed that memory, or has ended
SCENARIO(use_after_the_owners_exit) { use_when_owner_has_ended(fixed, false); }

// OPTIONS --devices 2
// FINDING use-after-free: its owner has freed that memory, or has ended
SCENARIO(use_after_the_owner_is_killed) { use_when_owner_has_ended(fixed, !fixed); }

// OPTIONS --devices 2 --host-wait 0
// FINDING deadlock: the work of rank 0, rank 1 cannot go on
SCENARIO(ranks_wait_for_different_rounds) {
  const rank_pair ranks;
  send_to<<<1, 1>>>(ranks.others, 1, true);
  receive_from<<<1, 1>>>(ranks.own, fixed ? 1 : 2);
  ranks.meet();
  ranks.finish_and_meet();
}

// OPTIONS --devices 2 --host-wait 0
// FINDING deadlock: the work of rank 0 cannot go on; rank 1 has died
SCENARIO(rank_dies_before_its_flag) {
  rank_pair ranks;
  ranks.meet();
  if (ranks.rank() == 1) {
    if (!fixed) std::raise(SIGKILL);
    send_to<<<1, 1>>>(ranks.others, 1, true);
    return check(cudaDeviceSynchronize());
  }
  receive_from<<<1, 1>>>(ranks.own, 1);
  ranks.await_end_of_other();
}

__global__ void await_for_a_minute(mailbox* box) {
  const auto now = [] {
    long long nanoseconds = 0;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return nanoseconds;
  };
  for (const long long start = now(); atomicAdd_system(&box->is_full, 0) == 0; __nanosleep(1000)) {
    if (now() - start > 60'000'000'000) __trap();
  }
}

// OPTIONS --devices 2 --host-wait 0
SCENARIO(timeout_outlasts_a_sleeping_rank) {
  const rank_pair ranks;
  if (ranks.rank() == 0) {
    await_for_a_minute<<<1, 1>>>(ranks.own);
  } else {
    usleep(200'000);
    send_to<<<1, 1>>>(ranks.others, 1, true);
  }
  ranks.finish_and_meet();
}

__global__ void take_ticket(mailbox* counter, mailbox* own) {
  own->result = (own->result * 31 + atomicAdd_system(&counter->data, 1)) % 1'000'003;
}

// Its result shows the order in which the ranks ran.
// OPTIONS --devices 2
SCENARIO(ranks_take_tickets) {
  const rank_pair ranks;
  for (int i = 0; i < 100; ++i)
    take_ticket<<<1, 1>>>(ranks.rank() == 0 ? ranks.own : ranks.others, ranks.own);
  ranks.finish_and_meet();
}

// FINDING data-race: different streams
SCENARIO(two_mappings_of_one_memory) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  constexpr std::size_t bytes = 2 << 20;
  CUmemGenericAllocationHandle memory = 0;
  CUdeviceptr range = 0;
  check(cudaSetDevice(0));
  CALL_DRIVER(cuMemCreate, &memory, bytes, &properties, 0);
  CALL_DRIVER(cuMemAddressReserve, &range, 2 * bytes, 0, 0, 0);
  for (const CUdeviceptr start : {range, range + bytes}) CALL_DRIVER(cuMemMap, start, bytes, 0, memory, 0);
  CALL_DRIVER(cuMemSetAccess, range, 2 * bytes, &access, 1);
  // NOLINTBEGIN(performance-no-int-to-ptr): the driver's addresses are integers.
  auto* const first = reinterpret_cast<mailbox*>(range);
  auto* const second = reinterpret_cast<mailbox*>(range + bytes);
  // NOLINTEND(performance-no-int-to-ptr)
  check(cudaMemset(first, 0, sizeof(mailbox)));
  check(cudaDeviceSynchronize());
  only_put<<<1, 1>>>(first);
  only_take<<<1, 1, 0, fixed ? nullptr : scenario::new_stream()>>>(second);
}

}  // namespace
