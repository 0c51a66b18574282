// Barriers that are used against their rules.
#include "raw.cuh"
#include "scenario.hpp"

using scenario::zeros;

namespace {

__global__ void init_and_meet(unsigned initialisers, bool sync, int count) {
  __shared__ raw::barrier bar;
  // SITE no_sync_after_init all_initialise
  if (threadIdx.x < initialisers) raw::init(&bar, count);
  if (sync) __syncthreads();
  // SITE no_sync_after_init never_initialised count_too_low count_far_too_low
  raw::arrive(&bar);
  // SITE count_too_high
  raw::wait(&bar, 0);
}

// Fuser#1552
// FINDING barrier-misuse: the shared variable bar.*(its init is not ordered with this use|it is used before its init)
// ALSO deadlock
// ADVICE between the init and their first use
SCENARIO(no_sync_after_init) { init_and_meet<<<1, 64>>>(1, fixed, 64); }

// FINDING barrier-misuse: two threads initialise it
// NEVER cannot count
// ADVICE let one thread initialise
SCENARIO(all_initialise) { init_and_meet<<<1, 64>>>(fixed ? 1 : 64, true, 64); }

// FINDING barrier-misuse: it is used, but is not initialised
// ALSO deadlock
SCENARIO(never_initialised) { init_and_meet<<<1, 64>>>(fixed ? 1 : 0, true, 64); }

// FINDING barrier-misuse: arrives in phase 1 without knowing that anyone has waited for phase 0
// ALSO deadlock
// ADVICE the number of arrivals
SCENARIO(count_too_low) { init_and_meet<<<1, 64>>>(1, true, fixed ? 64 : 32); }

// FINDING barrier-misuse: 32 more arrive in phase 0, which lacks only 2 of its 2 arrivals
// ALSO deadlock
// ADVICE the number of arrivals
SCENARIO(count_far_too_low) { init_and_meet<<<1, 64>>>(1, true, fixed ? 64 : 2); }

// FINDING deadlock: .
SCENARIO(count_too_high) { init_and_meet<<<1, 64>>>(1, true, fixed ? 64 : 65); }

__global__ void reuse_bytes(std::uint64_t* out, bool invalidate) {
  __shared__ raw::barrier bar;
  // SITE reused_while_live
  raw::init(&bar, 1);
  if (invalidate) raw::invalidate(&bar);
  // SITE reused_while_live
  static_cast<volatile raw::barrier&>(bar) = *out;
}

// FINDING barrier-misuse: an ordinary access to the mbarrier
// ADVICE invalidate the barrier before
SCENARIO(reused_while_live) { reuse_bytes<<<1, 1>>>(zeros<std::uint64_t>(1), fixed); }

__global__ void second_life(bool init_again, bool arrive) {
  __shared__ raw::barrier bar;
  raw::init(&bar, 1);
  // SITE used_after_invalidation invalidated_twice
  raw::invalidate(&bar);
  if (init_again) raw::init(&bar, 1);
  // SITE used_after_invalidation
  if (arrive) raw::arrive(&bar);
  // SITE invalidated_twice
  raw::invalidate(&bar);
}

// FINDING barrier-misuse: it is used after it was invalidated
// ADVICE initialise it again
SCENARIO(used_after_invalidation) { second_life<<<1, 1>>>(fixed, true); }

// FINDING barrier-misuse: it is invalidated twice
SCENARIO(invalidated_twice) { second_life<<<1, 1>>>(fixed, false); }

/// The producer hears nothing from the consumer, so it can run two phases ahead.
__global__ void run_ahead(bool hear_back) {
  __shared__ raw::barrier bar;
  raw::init_for_block(&bar, 1);
  for (int i = 0; i < 2; ++i) {
    // SITE waiter_overtaken
    if (threadIdx.x == 0) raw::arrive(&bar);
    // SITE waiter_overtaken
    if (threadIdx.x % 32 == 0) raw::wait(&bar, i);
    if (hear_back) __syncthreads();
  }
}

// FINDING barrier-misuse: phase 1 can complete before this wait
// ALSO deadlock
// ADVICE arrived again
SCENARIO(waiter_overtaken) { run_ahead<<<1, 64>>>(fixed); }

__global__ void meet_in_pairs(int first_id, int second_id, int first_count, int second_count) {
  const bool is_first = threadIdx.x < 64;
  if (!is_first && second_id < 0) return;
  // SITE barrier_16 count_of_48 shared_id unequal_counts others_exited
  raw::sync_named(is_first ? first_id : second_id, threadIdx.x < 32 ? first_count : second_count);
}

// TransformerEngine#2554
// FINDING barrier-misuse: a block has no barrier 16
// ADVICE ids from 1 to 15
SCENARIO(barrier_16) { meet_in_pairs<<<1, 128>>>(1, fixed ? 15 : 16, 64, 64); }

// FINDING barrier-misuse: a count of 48 threads
// ADVICE count whole warps
SCENARIO(count_of_48) { meet_in_pairs<<<1, 64>>>(1, 2, fixed ? 64 : 48, fixed ? 64 : 48); }

// FINDING barrier-misuse: without knowing that its last round is over
// ADVICE an id of its own
SCENARIO(shared_id) { meet_in_pairs<<<1, 128>>>(1, fixed ? 2 : 1, 64, 64); }

// FINDING barrier-misuse: counts of (64 and 96|96 and 64) threads in one round
// ALSO deadlock
// ADVICE the same count
SCENARIO(unequal_counts) { meet_in_pairs<<<1, 64>>>(1, 2, fixed ? 64 : 96, 64); }

// FINDING barrier-misuse: counts 96 threads, but only 2 warps came
// ADVICE count only the warps
SCENARIO(others_exited) { meet_in_pairs<<<1, 96>>>(1, fixed ? 1 : -1, 96, 96); }

__global__ void sync_in_branches(int* out, unsigned split) {
  if (threadIdx.x < split) {
    out[threadIdx.x] = 1;
    // SITE lanes_diverge warps_diverge
    __syncthreads();
    out[64 + threadIdx.x] = 3;
  } else {
    // SITE lanes_diverge warps_diverge
    __syncthreads();
    atomicAdd(out + 128, 1);
  }
}

// FINDING barrier-misuse: from different places
// ADVICE out of the branch
SCENARIO(lanes_diverge) { sync_in_branches<<<1, 32>>>(zeros(129), fixed ? 32 : 16); }

// FINDING barrier-misuse: from different places
SCENARIO(warps_diverge) { sync_in_branches<<<1, 64>>>(zeros(129), fixed ? 0 : 32); }

/// Two warps take turns through two barriers, as attention kernels do.
__global__ void ping_pong(int* value, bool hear_back) {
  for (int i = 0; i < 4; ++i) {
    if (threadIdx.x < 32) {
      // SITE arrive_twice
      raw::arrive_named(1, 64);
      if (hear_back) raw::sync_named(2, 64);
    } else {
      raw::sync_named(1, 64);
      if (hear_back) raw::arrive_named(2, 64);
    }
  }
  if (threadIdx.x == 0) *value = 1;
}

// FINDING barrier-misuse: without knowing that its last round is over
// ALSO deadlock
// ADVICE hear back
SCENARIO(arrive_twice) { ping_pong<<<1, 64>>>(zeros(1), fixed); }

/// Every warp arrives, and the first then waits for them all, as in FlashAttention's epilogue.
__global__ void arrive_then_wait(int* values, int* total, int threads, bool arrives_first) {
  values[threadIdx.x] = 1;
  // SITE arrive_then_wait_in_one_round own_arrival_ends_the_round
  if (threadIdx.x >= 32 || arrives_first) raw::arrive_named(1, threads);
  if (threadIdx.x >= 32) return;
  // SITE arrive_then_wait_in_one_round own_arrival_ends_the_round
  raw::sync_named(1, threads);
  total[threadIdx.x] = values[threadIdx.x + 32];
}

// FINDING barrier-misuse: and then waits at it in the same round
// NOTE counts the warp twice
SCENARIO(arrive_then_wait_in_one_round) {
  arrive_then_wait<<<1, 64>>>(zeros(64), zeros(32), fixed ? 64 : 96, !fixed);
}

// FINDING barrier-misuse: without knowing that its last round is over
// ALSO data-race deadlock
SCENARIO(own_arrival_ends_the_round) { arrive_then_wait<<<1, 64>>>(zeros(64), zeros(32), 64, !fixed); }

__global__ void pass_the_turn(int* value) {
  const int own = threadIdx.x / 32;
  if (own == 1) raw::sync_named(2, 64);
  if (threadIdx.x % 32 == 0) ++*value;
  raw::arrive_named(2 - own, 64);
}

SCENARIO(last_arrival_is_never_awaited) { pass_the_turn<<<1, 64>>>(zeros(1)); }

}  // namespace
