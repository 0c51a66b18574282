// Kernels on four devices that wait for each other. Advice that made one wait longer for another would deadlock them.
#include <cuda/atomic>

#include "scenario.hpp"

using scenario::check;
using scenario::zeros;

namespace {

constexpr int devices = 4;

struct share {
  int value, sum, arrivals;
};

struct peers {
  share* of[devices];
};

__device__ void meet(const peers& all, int rank, int& meetings) {
  using counter = cuda::atomic_ref<int, cuda::thread_scope_system>;
  for (share* each : all.of) counter(each->arrivals).fetch_add(1, cuda::memory_order_release);
  ++meetings;
  while (counter(all.of[rank]->arrivals).load(cuda::memory_order_acquire) < meetings * devices) continue;
}

__global__ void reduce_twice(peers all, int rank, bool meets_before_reading, bool meets_after_reading) {
  int meetings = 0;
#pragma unroll 1
  for (int round = 0; round < 2; ++round) {
    // SITE all_reduce_reads_too_soon all_reduce_overwrites_too_soon
    all.of[rank]->value = rank + round;
    if (meets_before_reading) meet(all, rank, meetings);
    // SITE all_reduce_reads_too_soon all_reduce_overwrites_too_soon
    for (const share* each : all.of) all.of[rank]->sum += each->value;
    if (meets_after_reading) meet(all, rank, meetings);
  }
}

void all_reduce(bool meets_before_reading, bool meets_after_reading) {
  peers all{};
  for (int rank = 0; rank < devices; ++rank) {
    check(cudaSetDevice(rank));
    all.of[rank] = zeros<share>(1);
    for (int peer = 1; peer < devices; ++peer) check(cudaDeviceEnablePeerAccess((rank + peer) % devices, 0));
  }
  for (int rank = 0; rank < devices; ++rank) {
    check(cudaSetDevice(rank));
    reduce_twice<<<1, 1>>>(all, rank, meets_before_reading, meets_after_reading);
  }
}

// FINDING data-race: a read and a write
// NEVER fix: (use one stream|sync all)|(reads|writes) it(?! \(device \d, default stream, launch \d\))
// OPTIONS --devices 4
SCENARIO(all_reduce_reads_too_soon) { all_reduce(fixed, true); }

// FINDING data-race: a read and a write
// ADVICE none
// NEVER fix:
// RARE
// OPTIONS --devices 4
SCENARIO(all_reduce_overwrites_too_soon) { all_reduce(true, fixed); }

}  // namespace
