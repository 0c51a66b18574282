// Cluster launch control. A request in a grid of one cluster always fails.
#include "../scenario.hpp"
#include "launch_control.cuh"

using scenario::zeros;

namespace {

/// With this many, some request succeeds on every seed.
constexpr int many_blocks = 64;

struct request_slot {
  raw::answer answer;
  raw::barrier bar;
};

__device__ __forceinline__ void ask(request_slot& slot) {
  raw::arrive_with_bytes(&slot.bar, sizeof slot.answer);
  raw::try_cancel(&slot.answer, &slot.bar);
}

enum class waiting { late, acquiring, relaxed, relaxed_then_sync };

__global__ void ask_once(int* out, waiting how) {
  __shared__ request_slot slot;
  raw::init(&slot.bar, 1);
  // SITE answer_read_before_wait answer_read_after_relaxed_wait
  ask(slot);
  if (how == waiting::acquiring) raw::wait(&slot.bar, 0);
  if (how >= waiting::relaxed) {
    asm volatile(
        "{ .reg .pred p; again: mbarrier.try_wait.parity.relaxed.cta.shared.b64 p, [%0], 0; @!p bra again; "
        "}" ::"r"(raw::shared(&slot.bar))
        : "memory");
  }
  if (how == waiting::relaxed_then_sync) __syncthreads();
  // SITE answer_read_before_wait answer_read_after_relaxed_wait
  *out = raw::has_cancelled(raw::load_answer(&slot.answer)) ? 1 : 0;
  if (how == waiting::late) raw::wait(&slot.bar, 0);
}

// FINDING missing-wait: a launch-control answer may still be on its way
// ADVICE wait for that phase
SCENARIO(answer_read_before_wait) {
  ask_once<<<1, 1>>>(zeros(1), fixed ? waiting::acquiring : waiting::late);
}

// The fixed form is libcu++'s.
// FINDING missing-wait: a launch-control answer may still be on its way
// ALSO copy-in-flight
SCENARIO(answer_read_after_relaxed_wait) {
  ask_once<<<1, 1>>>(zeros(1), fixed ? waiting::relaxed_then_sync : waiting::relaxed);
}

enum class slip { none, skips_first_answer, skips_last_answer, ignores_failure, trusts_index, no_fence };

/// A block takes over at most two others.
__global__ void ask_twice(int* done, slip made) {
  __shared__ request_slot slot;
  raw::init(&slot.bar, 1);
  ++done[blockIdx.x];
  for (int round = 0; round < 2; ++round) {
    // SITE answer_overwritten_unread answer_never_read request_after_failure answer_overwritten_without_fence
    ask(slot);
    raw::wait(&slot.bar, round);
    if (made == (round == 0 ? slip::skips_first_answer : slip::skips_last_answer)) continue;
    // SITE answer_overwritten_without_fence
    const raw::answer got = raw::load_answer(&slot.answer);
    if (made != slip::no_fence) raw::fence_shared_proxy();
    // SITE request_after_failure
    const bool has_more = raw::has_cancelled(got);
    // SITE index_of_failed_request
    const unsigned index = raw::first_block(got);
    // SITE index_of_failed_request
    if (has_more || made == slip::trusts_index) ++done[index];
    if (!has_more && made != slip::ignores_failure) return;
  }
}

void ask_twice(bool fixed, int blocks, slip made) {
  ask_twice<<<blocks, 1>>>(zeros(blocks), fixed ? slip::none : made);
}

// FINDING launch-control-misuse: is overwritten before it is read, so nobody does the work of the block
// ADVICE wait for each answer and read it
SCENARIO(answer_overwritten_unread) { ask_twice(fixed, many_blocks, slip::skips_first_answer); }

// FINDING launch-control-misuse: is never read
SCENARIO(answer_never_read) { ask_twice(fixed, many_blocks, slip::skips_last_answer); }

// FINDING launch-control-misuse: after it has seen such a request fail
// ADVICE no more requests
SCENARIO(request_after_failure) { ask_twice(fixed, 1, slip::ignores_failure); }

// The fixed form reads the index too, as CuTe DSL does, but does not use it.
// FINDING launch-control-misuse: a request that cancelled nothing
// ADVICE ask is_canceled first
SCENARIO(index_of_failed_request) { ask_twice(fixed, 1, slip::trusts_index); }

// FINDING missing-proxy-fence: a launch-control answer overwrites an ordinary access
// ADVICE after reading an answer
SCENARIO(answer_overwritten_without_fence) { ask_twice(fixed, many_blocks, slip::no_fence); }

/// The loop of the PTX manual's example, with a thread in each block.
__global__ __cluster_dims__(2) void take_over_pairs(int* done, bool releases) {
  __shared__ request_slot slot;
  const unsigned rank = blockIdx.x % 2;
  raw::init(&slot.bar, 1);
  raw::sync_cluster();
  unsigned index = blockIdx.x;
  for (int parity = 0;; parity ^= 1) {
    raw::arrive_with_bytes(&slot.bar, sizeof slot.answer);
    // SITE answer_overwritten_under_reader
    if (rank == 0) raw::try_cancel_for_cluster(&slot.answer, &slot.bar);
    ++done[index];
    raw::wait(&slot.bar, parity);
    // SITE answer_overwritten_under_reader
    const raw::answer got = raw::load_answer(&slot.answer);
    if (!raw::has_cancelled(got)) return;
    index = raw::first_block(got) + rank;
    if (releases) raw::release_to_async_proxy();
    raw::sync_cluster_relaxed();
    raw::acquire_for_async_proxy();
  }
}

// FINDING data-race: a read and a write .* they are in different blocks
// ADVICE sync the cluster
SCENARIO(answer_overwritten_under_reader) { take_over_pairs<<<many_blocks, 1>>>(zeros(many_blocks), fixed); }

__global__ __cluster_dims__(2) void ask_for_both(bool both_wait) {
  __shared__ request_slot slot;
  raw::init(&slot.bar, 1);
  raw::arrive_with_bytes(&slot.bar, sizeof slot.answer);
  raw::sync_cluster();
  // SITE multicast_answer_to_block_that_left
  if (blockIdx.x == 0) raw::try_cancel_for_cluster(&slot.answer, &slot.bar);
  if (blockIdx.x == 0 || both_wait) raw::wait(&slot.bar, 0);
}

// FINDING copy-in-flight: the block of rank 1 may have exited when the answer
// ADVICE let every block that gets an answer wait
// ALSO absent-block
SCENARIO(multicast_answer_to_block_that_left) { ask_for_both<<<2, 1>>>(fixed); }

__global__ void write_one_place(int* done, bool is_atomic) {
  __shared__ request_slot slot;
  raw::init(&slot.bar, 1);
  for (int parity = 0;; parity ^= 1) {
    ask(slot);
    // SITE race_between_taken_over_blocks
    is_atomic ? atomicAdd(done, 1) : ++*done;
    raw::wait(&slot.bar, parity);
    if (!raw::has_cancelled(raw::load_answer(&slot.answer))) return;
    raw::fence_shared_proxy();
  }
}

// One block must not get all the work, which would hide the race.
// FINDING data-race: they are in different blocks
SCENARIO(race_between_taken_over_blocks) { write_one_place<<<many_blocks, 1>>>(zeros(1), fixed); }

}  // namespace
