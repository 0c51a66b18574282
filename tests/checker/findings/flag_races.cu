// Races between blocks, launches and devices, and the flags that fail to prevent them.
#include "raw.cuh"
#include "scenario.hpp"

using scenario::check;
using scenario::zeros;

namespace {

struct message {
  int payload;
  int flag;
  int received;
};

enum how { relaxed, block, device, system, fenced_block, fenced_device };

__global__ void talk(message* m, unsigned sender, how send, how receive, bool non_coherent = false) {
  if (blockIdx.x == sender) {
    // SITE relaxed_write relaxed_read narrow_release narrow_acquire narrow_fence two_devices stale_load
    m->payload = 42;
    if (send == fenced_block) __threadfence_block();
    if (send == fenced_device) __threadfence();
    if (send == relaxed || send >= fenced_block) RAW_STORE("relaxed.sys", &m->flag, 1);
    if (send == block) RAW_STORE("release.cta", &m->flag, 1);
    if (send == device) RAW_STORE("release.gpu", &m->flag, 1);
    if (send == system) RAW_STORE("release.sys", &m->flag, 1);
    return;
  }
  if (receive == relaxed || receive == fenced_device) RAW_AWAIT("relaxed.sys", &m->flag, 1);
  if (receive == block) RAW_AWAIT("acquire.cta", &m->flag, 1);
  if (receive == device) RAW_AWAIT("acquire.gpu", &m->flag, 1);
  if (receive == system) RAW_AWAIT("acquire.sys", &m->flag, 1);
  if (receive == fenced_device) __threadfence();
  if (non_coherent) {
    // SITE stale_load
    m->received = __ldg(&m->payload);
  } else {
    // SITE relaxed_write relaxed_read narrow_release narrow_acquire narrow_fence two_devices
    m->received = m->payload + 1;
  }
}

// vllm#57059
// FINDING data-race: the order falls short: the flag's write at flag_races.cu:\d+ is relaxed
// HARM
SCENARIO(relaxed_write) { talk<<<2, 1>>>(zeros<message>(1), 0, fixed ? fenced_device : relaxed, device); }

// FINDING data-race: the order falls short: the flag's read at flag_races.cu:\d+ is relaxed
SCENARIO(relaxed_read) { talk<<<2, 1>>>(zeros<message>(1), 1, device, fixed ? fenced_device : relaxed); }

// FINDING data-race: the scope falls short: the release at .* has block scope, and the reader is in another block
// ADVICE both at device scope
SCENARIO(narrow_release) { talk<<<2, 1>>>(zeros<message>(1), 0, fixed ? device : block, device); }

// FINDING data-race: the scope falls short: the acquire at .* has block scope
SCENARIO(narrow_acquire) { talk<<<2, 1>>>(zeros<message>(1), 0, system, fixed ? device : block); }

// FINDING data-race: the scope falls short: the release at .* has block scope
// HARM
SCENARIO(narrow_fence) {
  talk<<<2, 1>>>(zeros<message>(1), 0, fixed ? fenced_device : fenced_block, fenced_device);
}

// FINDING data-race: the scope falls short: the release at .* has device scope, and the reader is on another device
// OPTIONS --devices 2
// ADVICE both at system scope
SCENARIO(two_devices) {
  auto* m = zeros<message>(1);
  talk<<<1, 1>>>(m, 1, fixed ? system : device, fixed ? system : device);
  check(cudaSetDevice(1));
  check(cudaDeviceEnablePeerAccess(0, 0));
  talk<<<1, 1>>>(m, 0, fixed ? system : device, fixed ? system : device);
}

// DeepEP#136
// FINDING non-coherent-load: written while the load's kernel may run
// ADVICE an ordinary load
SCENARIO(stale_load) { talk<<<2, 1>>>(zeros<message>(1), 0, device, device, !fixed); }

__global__ void sum_behind_counter(int* values, int* counter, bool sync_writers, bool sync_readers) {
  if (blockIdx.x == 0) {
    // SITE release_without_barrier acquire_without_barrier
    values[threadIdx.x] = 1;
    if (sync_writers) __syncthreads();
    if (threadIdx.x == 0) asm volatile("red.release.gpu.add.u32 [%0], 1;" ::"l"(counter) : "memory");
    return;
  }
  if (threadIdx.x == 0) RAW_AWAIT("acquire.gpu", counter, 1);
  if (sync_readers) __syncthreads();
  if (!sync_readers) RAW_AWAIT("relaxed.gpu", counter, 1);
  // SITE release_without_barrier acquire_without_barrier
  values[64 + threadIdx.x] = values[threadIdx.x];
}

// flashinfer#5251
// FINDING data-race: .
// ADVICE only then release
// HARM
SCENARIO(release_without_barrier) { sum_behind_counter<<<2, 64>>>(zeros(128), zeros(1), fixed, true); }

// FINDING data-race: .
// ADVICE sync with the acquiring thread|read it with an acquire
SCENARIO(acquire_without_barrier) { sum_behind_counter<<<2, 64>>>(zeros(128), zeros(1), true, fixed); }

/// The last block to take a ticket adds up the others' parts, and resets the counter with a plain store.
__global__ void last_block_sums(int* parts, unsigned* tickets, bool fence) {
  __shared__ bool is_last;
  if (threadIdx.x == 0) {
    // SITE chain_of_tickets
    parts[blockIdx.x] = 1;
    if (fence) __threadfence();
    is_last = atomicAdd(tickets, 1) == gridDim.x - 1;
    __threadfence();
  }
  __syncthreads();
  if (is_last && threadIdx.x == 1) *tickets = 0;
  // SITE chain_of_tickets
  if (is_last && threadIdx.x < gridDim.x) parts[gridDim.x + threadIdx.x] = parts[threadIdx.x];
}

// FINDING data-race: the order falls short
SCENARIO(chain_of_tickets) { last_block_sums<<<40, 64>>>(zeros(80), zeros<unsigned>(1), fixed); }

/// A third thread passes the flag on, by adding to it or by storing to it.
__global__ void relay(message* m, bool by_adding) {
  if (blockIdx.x == 0) {
    // SITE store_ends_the_chain
    m->payload = 1;
    RAW_STORE("release.gpu", &m->flag, 1);
  } else if (blockIdx.x == 1) {
    RAW_AWAIT("relaxed.gpu", &m->flag, 1);
    by_adding ? atomicAdd(&m->flag, 1) : static_cast<volatile int&>(m->flag) = 2;
  } else {
    while (static_cast<volatile int&>(m->flag) != 2) continue;
    RAW_AWAIT("acquire.gpu", &m->flag, 2);
    // SITE store_ends_the_chain
    m->received = m->payload;
  }
}

// FINDING data-race: .
SCENARIO(store_ends_the_chain) { relay<<<3, 1>>>(zeros<message>(1), fixed); }

/// The last to arrive resets the counter, as a barrier does. Its own data is still released; the other's only if it acquired that.
__global__ void arrive_and_reset(message* m, int* own, bool acquires) {
  if (blockIdx.x == 0) {
    // SITE own_store_ends_the_chain
    m->payload = 1;
    RAW_STORE("release.gpu", &m->flag, 1);
  } else if (blockIdx.x == 1) {
    RAW_AWAIT("relaxed.gpu", &m->flag, 1);
    *own = 1;
    if (acquires) __threadfence();
    asm volatile("red.release.gpu.add.s32 [%0], 1;" ::"l"(&m->flag) : "memory");
    RAW_STORE("relaxed.gpu", &m->flag, 3);
  } else {
    // Only after the store, so that it never sees the sum.
    RAW_AWAIT("relaxed.gpu", &m->flag, 3);
    RAW_AWAIT("acquire.gpu", &m->flag, 3);
    // SITE own_store_ends_the_chain
    m->received = m->payload + *own;
  }
}

// FINDING data-race: .
SCENARIO(own_store_ends_the_chain) { arrive_and_reset<<<3, 1>>>(zeros<message>(1), zeros(1), fixed); }

/// Block 0 releases a flag, block 1 overwrites that, and block 0 writes it again, relaxed. Only then does block 2 look.
__global__ void write_again(message* m, int* other_flag, bool by_adding, bool released_this_flag) {
  int* const released = released_this_flag ? &m->flag : other_flag;
  if (blockIdx.x == 0) {
    // SITE release_of_other_flag release_of_other_flag_then_add
    m->payload = 1;
    RAW_STORE("release.gpu", released, 1);
    RAW_AWAIT("relaxed.gpu", &m->flag, 2);
    by_adding ? atomicAdd(&m->flag, 1) : static_cast<volatile int&>(m->flag) = 3;
  } else if (blockIdx.x == 1) {
    RAW_AWAIT("relaxed.gpu", released, 1);
    RAW_STORE("relaxed.gpu", &m->flag, 2);
  } else {
    RAW_AWAIT("relaxed.gpu", &m->flag, 3);
    RAW_AWAIT("acquire.gpu", &m->flag, 3);
    // SITE release_of_other_flag release_of_other_flag_then_add
    m->received = m->payload;
  }
}

// FINDING data-race: .
SCENARIO(release_of_other_flag) { write_again<<<3, 1>>>(zeros<message>(1), zeros(1), false, fixed); }

// FINDING data-race: .
SCENARIO(release_of_other_flag_then_add) { write_again<<<3, 1>>>(zeros<message>(1), zeros(1), true, fixed); }

__global__ void count(int* total, bool block_scope) {
  if (block_scope) {
    // SITE narrow_atomics
    atomicAdd_block(total, 1);
  } else {
    atomicAdd(total, 1);
  }
}

// FINDING data-race: both are atomic, but the one at .* has block scope, and the other thread is in another block
// ADVICE give both device scope
SCENARIO(narrow_atomics) { count<<<2, 64>>>(zeros(1), !fixed); }

__global__ void peek_at_counter(int* values, bool atomically) {
  // SITE plain_read_of_atomic
  if (blockIdx.x == 0) atomicAdd(values, 1);
  // SITE plain_read_of_atomic
  if (blockIdx.x == 1 && !atomically) values[1] = *values;
  if (blockIdx.x == 1 && atomically) values[1] = atomicOr(values, 0);
}

// FINDING data-race: different blocks
// ADVICE use atomics
SCENARIO(plain_read_of_atomic) { peek_at_counter<<<2, 1>>>(zeros(2), fixed); }

/// Many blocks read, and have long gone when one writes.
__global__ void read_then_one_writes(int* values, int target) {
  // SITE reader_long_gone
  values[2 + blockIdx.x] = values[0];
  // SITE reader_long_gone
  if (blockIdx.x == gridDim.x - 1) values[target] = 1;
}

// FINDING data-race: different blocks
SCENARIO(reader_long_gone) { read_then_one_writes<<<2000, 1>>>(zeros(2002), fixed ? 1 : 0); }

// SITE two_streams copy_in_other_stream
__global__ void produce(int* value) { *value = 1; }

// SITE two_streams
__global__ void consume(const int* value, int* out) { *out = *value; }

void order(cudaStream_t first, cudaStream_t second) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event));
  check(cudaEventRecord(event, first));
  check(cudaStreamWaitEvent(second, event));
}

// FINDING data-race: different streams
// ADVICE an event between
// HARM
SCENARIO(two_streams) {
  int* values = zeros(2);
  cudaStream_t first = scenario::new_stream(), second = scenario::new_stream();
  produce<<<1, 1, 0, first>>>(values);
  if (fixed) order(first, second);
  consume<<<1, 1, 0, second>>>(values, values + 1);
}

// FINDING data-race: different streams
// ADVICE or synchronise
SCENARIO(copy_in_other_stream) {
  int* values = zeros(1);
  cudaStream_t side = scenario::new_stream();
  produce<<<1, 1, 0, side>>>(values);
  if (fixed) check(cudaStreamSynchronize(side));
  int seen = 0;
  check(cudaMemcpy(&seen, values, 4, cudaMemcpyDeviceToHost));
}

/// What one launch learns by a flag, the next in its stream knows too.
SCENARIO(flag_then_stream) {
  auto* m = zeros<message>(1);
  int* values = zeros(2);
  cudaStream_t first = scenario::new_stream(), second = scenario::new_stream();
  produce<<<1, 1, 0, first>>>(values);
  talk<<<1, 1, 0, first>>>(m, 0, device, device);
  talk<<<1, 1, 0, second>>>(m, 1, device, fixed ? device : relaxed);
  consume<<<1, 1, 0, second>>>(values, values + 1);
}

__global__ void produce_after_trigger(int* values) {
  cudaTriggerProgrammaticLaunchCompletion();
  // SITE read_before_wait one_warp_waits stale_load_after_wait early_index_kept early_index_tested
  values[threadIdx.x] = 1;
}

__global__ void consume_dependent(int* values, unsigned waiting_threads, bool non_coherent) {
  if (threadIdx.x < waiting_threads) cudaGridDependencySynchronize();
  if (non_coherent) {
    // SITE stale_load_after_wait
    values[64 + threadIdx.x] = __ldg(values + threadIdx.x);
  } else {
    // SITE read_before_wait one_warp_waits
    values[64 + threadIdx.x] = values[threadIdx.x] + 1;
  }
}

template <class... Arguments>
void launch_after_producer(void (*kernel)(int*, Arguments...), Arguments... arguments) {
  int* values = zeros(128);
  produce_after_trigger<<<1, 64>>>(values);
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{1, 64, 0, nullptr, &overlap, 1};
  check(cudaLaunchKernelEx(&config, kernel, values, arguments...));
}

void launch_dependent(unsigned waiting_threads, bool non_coherent) {
  launch_after_producer(consume_dependent, waiting_threads, non_coherent);
}

enum class early_index { prefetched, kept, tested };

template <early_index Use>
__global__ void prefetch_before_wait(int* values) {
  int index = 0;
  // SITE early_index_kept early_index_tested
  asm volatile("ld.relaxed.gpu.b32 %0, [%1];" : "=r"(index) : "l"(values + threadIdx.x));
  asm volatile("prefetch.L2 [%0];" ::"l"(values + (index & 63)));
  cudaGridDependencySynchronize();
  if (Use != early_index::tested || index == 1)
    values[64 + threadIdx.x] = Use == early_index::kept ? index + 1 : 1;
}

// FINDING data-race: the launches may overlap
SCENARIO(early_index_kept) {
  launch_after_producer(fixed ? prefetch_before_wait<early_index::prefetched>
                              : prefetch_before_wait<early_index::kept>);
}

// FINDING data-race: the launches may overlap
SCENARIO(early_index_tested) {
  launch_after_producer(fixed ? prefetch_before_wait<early_index::prefetched>
                              : prefetch_before_wait<early_index::tested>);
}

// llama.cpp#24030
// FINDING data-race: the launches may overlap, and this thread has not waited
// ADVICE cudaGridDependencySynchronize
// HARM
SCENARIO(read_before_wait) { launch_dependent(fixed ? 64 : 0, false); }

// FINDING data-race: the launches may overlap
SCENARIO(one_warp_waits) { launch_dependent(fixed ? 64 : 32, false); }

// FINDING non-coherent-load: .
SCENARIO(stale_load_after_wait) { launch_dependent(64, !fixed); }

__global__ void __cluster_dims__(2)
    swap_between_blocks(int* out, int first_sync, bool middle_sync, int last_sync) {
  __shared__ int inbox;
  inbox = 0;
  if (first_sync == 2) raw::sync_cluster();
  __shared__ int outbox;
  if (first_sync == 1) raw::sync_cluster_relaxed();
  // SITE block_not_started cluster_race
  *raw::in_block(&outbox, 1 - blockIdx.x) = 1;
  middle_sync ? raw::sync_cluster() : raw::sync_cluster_relaxed();
  // SITE cluster_race
  out[blockIdx.x] = outbox;
  // SITE block_has_left
  if (middle_sync) out[2 + blockIdx.x] = *raw::in_block(&inbox, 1 - blockIdx.x);
  if (last_sync != 0) raw::sync_cluster_relaxed();
}

// FINDING absent-block: may not have started
// ADVICE sync the cluster before
SCENARIO(block_not_started) { swap_between_blocks<<<2, 1>>>(zeros(4), fixed ? 1 : 0, true, 1); }

// FINDING absent-block: may have left
// ADVICE sync the cluster after
SCENARIO(block_has_left) { swap_between_blocks<<<2, 1>>>(zeros(4), 2, true, fixed ? 1 : 0); }

// FINDING data-race: the shared variable outbox.*different blocks
// ADVICE sync the cluster
// HARM
SCENARIO(cluster_race) { swap_between_blocks<<<2, 1>>>(zeros(4), 2, fixed, 1); }

}  // namespace
