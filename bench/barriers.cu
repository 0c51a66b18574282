// Barriers, one phase after another, beside libcu++'s and cooperative groups'.
#include <algorithm>

#include <cooperative_groups.h>
#include <cuda/barrier>

#include <warpwise/host.cuh>
#include <warpwise/warpwise.cuh>

#include "benchmarks.hpp"
#include "device.hpp"
#include "timing.hpp"

namespace ww = warpwise;

namespace bench {
namespace {

constexpr int threads = 256;

/// Memory for a barrier of any kind, since libcu++'s cannot be a __shared__ variable under every compiler.
template <class Barrier>
__device__ Barrier& shared_barrier() {
  __shared__ std::uint64_t bytes;
  return reinterpret_cast<Barrier&>(bytes);
}

struct our_barrier {
  ww::barrier<ww::scope::block>& bar = shared_barrier<ww::barrier<ww::scope::block>>();
  __device__ explicit our_barrier(void*) { ww::init(ww::block<threads>{}, bar, threads); }
  __device__ void operator()() { bar.arrive_and_wait(); }
};

struct our_barrier_by_phase : our_barrier {
  using our_barrier::our_barrier;
  ww::phase next;
  __device__ void operator()() {
    bar.arrive();
    bar.wait(next);
  }
};

struct their_barrier {
  cuda::barrier<cuda::thread_scope_block>& bar = shared_barrier<cuda::barrier<cuda::thread_scope_block>>();
  __device__ explicit their_barrier(void*) {
    if (threadIdx.x == 0) init(&bar, threads);
    __syncthreads();
  }
  __device__ void operator()() { bar.arrive_and_wait(); }
};

struct our_grid {
  ww::grid group;
  __device__ explicit our_grid(void* state) : group(static_cast<ww::grid_state*>(state)) {}
  __device__ void operator()() { ww::sync(group); }
};

struct their_grid {
  cooperative_groups::grid_group group = cooperative_groups::this_grid();
  __device__ explicit their_grid(void*) {}
  __device__ void operator()() { group.sync(); }
};

using device_barrier = cuda::barrier<cuda::thread_scope_device>;

struct their_device_barrier {
  device_barrier* bar;
  __device__ explicit their_device_barrier(void* state) : bar(static_cast<device_barrier*>(state)) {}
  __device__ void operator()() {
    __syncthreads();
    if (threadIdx.x == 0) bar->arrive_and_wait();
    __syncthreads();
  }
};

__global__ void prepare(device_barrier* bar, int blocks) { init(bar, blocks); }

/// The last phase passes a value from each thread to one that is far away. The thread of rank `late`, if there is one, writes its
/// value long after the others.
template <class Meet>
__global__ void meet_often(void* state, int phases, int late, int* values) {
  constexpr long long delay_cycles = 200'000;
  Meet meet(state);
  const int rank = static_cast<int>(blockIdx.x * threads + threadIdx.x),
            size = static_cast<int>(gridDim.x * threads);
  for (int i = 1; i < phases; ++i) meet();
  for (const long long start = clock64(); rank == late && clock64() - start < delay_cycles;) {
  }
  values[rank] += 1;
  meet();
  values[size + rank] = values[size - 1 - rank];
}

template <class Meet>
double time_phase(int blocks, int phases) {
  const device_array<std::uint64_t> state(std::vector<std::uint64_t>(2));
  const device_array<int> values(std::vector<int>(2 * blocks * threads));
  if (std::is_same_v<Meet, their_device_barrier>)
    prepare<<<1, 1>>>(reinterpret_cast<device_barrier*>(state.data()), blocks);
  const auto launch = [&](int late, cudaStream_t stream) {
    ww::launch_config config{static_cast<unsigned>(blocks), threads, 0, stream};
    config.cooperative = blocks > 1;
    check(
        ww::launch(config, meet_often<Meet>, static_cast<void*>(state.data()), phases, late, values.data()));
  };
  const auto verify = [&] {
    const std::vector<int> seen = values.to_host();
    if (seen[0] == 0 || std::count(seen.begin(), seen.end(), seen[0]) != 2 * blocks * threads)
      throw std::runtime_error("a barrier let a thread through early");
  };
  const double time = nanoseconds_per_call(1, [&](int, cudaStream_t stream) { launch(-1, stream); });
  verify();
  // Threads that run in step would pass with no barrier at all, so warps take turns to be late.
  for (int late = 0; late < blocks * threads; late += blocks * ww::warp_size + 1) {
    launch(late, nullptr);
    verify();
  }
  return time / phases;
}

}  // namespace

void barrier(results& table) {
  constexpr int phases = 16384;
  table.add_case({{"barrier", "latency", "warpwise", time_phase<our_barrier>(1, phases)},
                  {"barrier", "latency", "warpwise_by_phase", time_phase<our_barrier_by_phase>(1, phases)},
                  {"barrier", "latency", "cuda::barrier", time_phase<their_barrier>(1, phases)}});
}

void grid_sync(results& table) {
  constexpr int phases = 1024;
  table.add_case(
      {{"grid_sync", "latency", "warpwise", time_phase<our_grid>(sm_count(), phases)},
       {"grid_sync", "latency", "cooperative_groups", time_phase<their_grid>(sm_count(), phases)},
       {"grid_sync", "latency", "cuda::barrier", time_phase<their_device_barrier>(sm_count(), phases)}});
}

}  // namespace bench
