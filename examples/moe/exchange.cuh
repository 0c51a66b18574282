// Mixture-of-experts dispatch and combine between ranks, over flags in each other's memory.
//
// Each rank owns an `inbox`, and is given a pointer to every rank's. They may come from CUDA IPC, NCCL, NVSHMEM,
// PyTorch's symmetric memory, or peer access in one process.
#pragma once

#include <warpwise/float_formats.cuh>
#include <warpwise/host.cuh>
#include <warpwise/warpwise.cuh>

namespace moe {

namespace ww = warpwise;

constexpr int tokens = 128;
constexpr int hidden = 7168;
constexpr int top_k = 8;
constexpr int experts_per_rank = 32;
constexpr int max_ranks = 8;

using element = __nv_bfloat16;
using row = element[hidden];

struct route {
  int experts[top_k];
  float weights[top_k];
};

/// What other ranks write. Zero it once, before any of them starts.
struct inbox {
  struct from_rank {
    alignas(16) row tokens_in[tokens];
    alignas(16) row results[tokens];
    route routes[tokens];
    /// Counts of tokens over all steps. They only grow, and wrap, so nothing is ever reset.
    unsigned dispatched;
    unsigned returned;
  };
  from_rank from[max_ranks];
};

/// What only its own rank uses. Zero it once.
struct progress {
  /// In device memory, so that a replayed graph waits for new counts.
  unsigned tokens_done;
  /// One bit for each rank that has not answered in time. Its experts are left out from then on.
  unsigned missing_ranks;
};

struct team {
  inbox* inboxes[max_ranks];
  int ranks;
  int own_rank;
  progress* state;
  long long timeout_ns;
};

/// Stands in for an expert's network.
__host__ __device__ inline float expert_gain(int expert) { return 1.0F + static_cast<float>(expert % 7) / 8; }

constexpr int threads = 128;
constexpr int per_thread = 8;
using block = ww::block<threads>;

__device__ inline bool goes_to(const route& r, int rank) {
  bool found = false;
  for (const int expert : r.experts) found = found || expert / experts_per_rank == rank;
  return found;
}

/// Waits until `counter` covers this step. One timeout is enough to tell all the other blocks.
__device__ inline bool hear_from(const team& t, int rank, const unsigned* counter, long long timeout_ns) {
  const unsigned goal = t.state->tokens_done + tokens;
  const auto is_missing = [&] {
    return (ww::load(&t.state->missing_ranks, ww::relaxed<ww::scope::device>) >> rank & 1) != 0;
  };
  const auto result = ww::wait_until(
      block{}, counter, [&](unsigned count) { return static_cast<int>(count - goal) >= 0; },
      ww::acquire<ww::scope::system>, ww::timeout_ns(timeout_ns), ww::cancel_if(is_missing));
  if (!result && threadIdx.x == 0)
    ww::update(&t.state->missing_ranks, 1U << rank, ww::op::bit_or, ww::relaxed<ww::scope::device>);
  return static_cast<bool>(result);
}

/// A token goes once to each rank that has one of its experts; its route goes to all.
static __global__ void dispatch(team t, const row* input, const route* routes) {
  for (int token = blockIdx.x; token < tokens; token += gridDim.x) {
    const auto values = ww::load_bytes(block{}, input[token], ww::bytes<sizeof(row)>, ww::aligned<16>);
    for (int rank = 0; rank < t.ranks; ++rank) {
      inbox::from_rank& there = t.inboxes[rank]->from[t.own_rank];
      if (goes_to(routes[token], rank)) ww::store_bytes(block{}, there.tokens_in[token], values);
      if (threadIdx.x == 0) there.routes[token] = routes[token];
      ww::signal_add(block{}, &there.dispatched, 1, ww::release<ww::scope::system>);
    }
  }
}

static __global__ void run_experts(team t) {
  for (int rank = 0; rank < t.ranks; ++rank) {
    const inbox::from_rank& here = t.inboxes[t.own_rank]->from[rank];
    inbox::from_rank& there = t.inboxes[rank]->from[t.own_rank];
    if (!hear_from(t, rank, &here.dispatched, t.timeout_ns)) continue;
    for (int token = blockIdx.x; token < tokens; token += gridDim.x) {
      const route r = here.routes[token];
      float gain = 0;
      for (int k = 0; k < top_k; ++k)
        gain += r.experts[k] / experts_per_rank == t.own_rank ? r.weights[k] * expert_gain(r.experts[k]) : 0;
      for (int i = threadIdx.x * per_thread; i < hidden && goes_to(r, t.own_rank);
           i += threads * per_thread) {
        auto values = ww::convert<float>(ww::load_vec<per_thread>(&here.tokens_in[token][i]));
        for (float& each : values) each *= gain;
        ww::store(&there.results[token][i], ww::convert<element>(values));
      }
      ww::signal_add(block{}, &there.returned, 1, ww::release<ww::scope::system>);
    }
  }
}

static __global__ void combine(team t, row* output, const route* routes) {
  const inbox& own = *t.inboxes[t.own_rank];
  unsigned answered = 0;
  for (int rank = 0; rank < t.ranks; ++rank) {
    // A rank that is alive may itself have waited out each of the others.
    if (hear_from(t, rank, &own.from[rank].returned, (t.ranks + 1) * t.timeout_ns)) answered |= 1U << rank;
  }
  for (int token = blockIdx.x; token < tokens; token += gridDim.x) {
    for (int i = threadIdx.x * per_thread; i < hidden; i += threads * per_thread) {
      ww::vec<float, per_thread> sums{};
      for (int rank = 0; rank < t.ranks; ++rank) {
        if ((answered >> rank & 1) != 0 && goes_to(routes[token], rank))
          ww::accumulate(sums, ww::load_vec<per_thread>(&own.from[rank].results[token][i]));
      }
      ww::store(&output[token][i], ww::convert<element>(sums));
    }
  }
}

static __global__ void finish_step(progress* state) { state->tokens_done += tokens; }

/// Queues one step, which can be captured in a graph. Few blocks wait, so ranks may share a GPU.
inline ww::status step(const team& t, row* output, const row* input, const route* routes,
                       cudaStream_t stream) {
  const ww::launch_config config{32, threads, 0, stream};
  ww::status result = ww::launch(config, dispatch, t, input, routes);
  if (result.ok()) result = ww::launch(config, run_experts, t);
  if (result.ok()) result = ww::launch(config, combine, t, output, routes);
  return result.ok() ? ww::launch({1, 1, 0, stream}, finish_step, t.state) : result;
}

}  // namespace moe
