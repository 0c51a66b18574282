// Locks, in whichever order their threads come.
#include "scenario.hpp"

using scenario::zeros;

namespace {

__device__ __forceinline__ void take(int* lock, bool fences = true) {
  while (atomicCAS(lock, 0, 1) != 0) continue;
  if (fences) __threadfence();
}

__device__ __forceinline__ void give_back(int* lock, bool fences = true) {
  if (fences) __threadfence();
  atomicExch(lock, 0);
}

/// Makes block 1 come second, by what orders no memory.
__device__ void wait_for_turn(int* turn) {
  while (atomicAdd(turn, 0) != static_cast<int>(blockIdx.x)) continue;
}

struct state {
  int lock, other_lock, turn, word, is_ready;
};

/// The turn is passed on before any fence.
__device__ void take_in_turn(state* s, bool fences = true) {
  wait_for_turn(&s->turn);
  while (atomicCAS(&s->lock, 0, 1) != 0) continue;
  atomicExch(&s->turn, 1);
  if (fences) __threadfence();
}

__global__ void two_locks(state* s, bool same) {
  int* lock = same || blockIdx.x == 0 ? &s->lock : &s->other_lock;
  take(lock);
  // SITE different_locks
  s->word = static_cast<int>(blockIdx.x);
  give_back(lock);
}

// FINDING data-race: two writes
// HARM
SCENARIO(different_locks) { two_locks<<<2, 1>>>(zeros<state>(1), fixed); }

__global__ void write_beside_lock(state* s, bool inside) {
  take_in_turn(s);
  // SITE write_after_unlock
  if (blockIdx.x == 0 || inside) s->word = 1;
  give_back(&s->lock);
  // SITE write_after_unlock
  if (blockIdx.x == 1 && !inside) s->word = 2;
}

// FINDING lock-race: hold no lock in common
// ADVICE hold the same lock
SCENARIO(write_after_unlock) { write_beside_lock<<<2, 1>>>(zeros<state>(1), fixed); }

__global__ void read_then_write(state* s, int* out, bool inside) {
  take_in_turn(s);
  // SITE read_locked_write_not
  out[blockIdx.x] = s->word;
  if (blockIdx.x == 1 && inside) s->word = 1;
  give_back(&s->lock);
  // SITE read_locked_write_not
  if (blockIdx.x == 1 && !inside) s->word = 2;
}

// FINDING lock-race: a read and a write .* hold no lock in common
SCENARIO(read_locked_write_not) { read_then_write<<<2, 1>>>(zeros<state>(1), zeros(2), fixed); }

__global__ void first_does_not_acquire(state* s, bool acquires) {
  take_in_turn(s, acquires || blockIdx.x == 1);
  // SITE lock_without_acquire
  s->word += 1;
  give_back(&s->lock);
}

// FINDING lock-race: no acquire of device scope follows its taking
// ADVICE take the lock with an acquire, or before a fence
SCENARIO(lock_without_acquire) { first_does_not_acquire<<<2, 1>>>(zeros<state>(1), fixed); }

__global__ void last_does_not_release(state* s, bool releases) {
  take_in_turn(s);
  // SITE lock_without_release
  s->word += 1;
  // SITE lock_without_release
  give_back(&s->lock, releases || blockIdx.x == 0);
}

// FINDING lock-race: no release of device scope
// ADVICE give it back with a release, or after a fence
SCENARIO(lock_without_release) { last_does_not_release<<<2, 1>>>(zeros<state>(1), fixed); }

__global__ void hand_over_under_lock(state* s, int* out) {
  if (blockIdx.x == 0) s->word = 42;
  for (bool is_ready = false; !is_ready;) {
    take(&s->lock);
    if (blockIdx.x == 0) s->is_ready = 1;
    is_ready = s->is_ready != 0;
    give_back(&s->lock);
  }
  out[blockIdx.x] = s->word;
}

__global__ void close_then_read(state* s, int* out) {
  take(&s->lock);
  if (blockIdx.x == 0) s->is_ready = 1;
  if (blockIdx.x != 0 && s->is_ready == 0) s->word += 1;
  give_back(&s->lock);
  if (blockIdx.x == 0) *out = s->word;
}

/// The first holder has the lock before the barrier, so the other can only come after it.
__global__ void wait_by_lock(state* s, int* out) {
  if (threadIdx.x == 0) take(&s->lock);
  __syncthreads();
  if (threadIdx.x == 0) s->word = 42;
  if (threadIdx.x == 32) take(&s->lock);
  if (threadIdx.x % 32 == 0) give_back(&s->lock);
  if (threadIdx.x == 32) *out = s->word;
}

__global__ void block_holds_lock(state* s, int* sums) {
  if (threadIdx.x == 0) take(&s->lock);
  __syncthreads();
  sums[(threadIdx.x + blockIdx.x) % 64] += 1;
  __syncthreads();
  if (threadIdx.x == 0) give_back(&s->lock);
}

__global__ void each_thread_locks(state* s) {
  take(&s->lock);
  s->word += 1;
  give_back(&s->lock);
}

SCENARIO(right_hand_overs) {
  hand_over_under_lock<<<4, 1>>>(zeros<state>(1), zeros(4));
  close_then_read<<<6, 1>>>(zeros<state>(1), zeros(1));
  wait_by_lock<<<1, 64>>>(zeros<state>(1), zeros(1));
  block_holds_lock<<<5, 64>>>(zeros<state>(1), zeros(64));
  each_thread_locks<<<2, 40>>>(zeros<state>(1));
}

}  // namespace
