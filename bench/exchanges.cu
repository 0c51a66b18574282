// The latency of a cluster's sum, and of handing values from one block to another.
#include <algorithm>

#include <warpwise/exchange.cuh>
#include <warpwise/host.cuh>
#include <warpwise/warpwise.cuh>

#include "benchmarks.hpp"
#include "device.hpp"
#include "timing.hpp"

namespace ww = warpwise;

namespace bench {
namespace {

constexpr int threads = 256, blocks = 8, steps = 2048;

struct by_messages {
  template <class Run>
  __device__ static void with(Run run) {
    __shared__ ww::cluster_scratch<float> storage;
    auto team = ww::with_scratch<threads>(ww::cluster{}, storage);
    run([&](float x) { return ww::reduce(team, x, ww::op::sum); });
  }
};

struct by_scratch {
  template <class Run>
  __device__ static void with(Run run) {
    __shared__ ww::scratch<float> storage;
    run([&](float x) { return ww::reduce(ww::cluster{}, x, ww::op::sum, storage); });
  }
};

/// The least that a cluster's barrier allows: each block writes its total to all, in halves that take turns, and they sync once.
struct by_one_barrier {
  template <class Run>
  __device__ static void with(Run run) {
    __shared__ ww::scratch<float> storage;
    __shared__ ww::vec<float, blocks> totals[2];
    auto team = ww::with_scratch(ww::block<threads>{}, storage);
    int turn = 0;
    ww::cluster::sync<Run>();
    run([&](float x) {
      x = ww::reduce(team, x, ww::op::sum);
      turn ^= 1;
      if (threadIdx.x < blocks)
        *ww::cluster::in_block(&totals[turn][ww::cluster::block_rank<Run>()], static_cast<int>(threadIdx.x)) =
            x;
      ww::cluster::sync<Run>();
      const auto all = totals[turn];
      return ((all[0] + all[1]) + (all[2] + all[3])) + ((all[4] + all[5]) + (all[6] + all[7]));
    });
  }
};

/// Each step adds one to the mean, exactly. Every thread adds another offset, so a sum of only some of them is wrong.
template <class Way>
__global__ void sum_often(float* means) {
  if constexpr (ww::target::has_cluster) {
    Way::with([&](auto sum) {
      const int rank = static_cast<int>(blockIdx.x * threads + threadIdx.x);
      const auto offset = static_cast<float>(2 * rank + 2 - threads * blocks);
      float mean = 0;
      for (int i = 0; i < steps; ++i) mean = sum(mean + offset) * (1.0F / (threads * blocks));
      means[blockIdx.x * threads + threadIdx.x] = mean;
    });
  }
}

template <class Way>
double time_sum() {
  const device_array<float> means(std::vector<float>(std::size_t{threads} * blocks));
  const double time = nanoseconds_per_call(1, [&](int, cudaStream_t stream) {
    check(ww::launch({blocks, threads, 0, stream, false, blocks}, sum_often<Way>, means.data()));
  });
  const std::vector<float> seen = means.to_host();
  if (std::count(seen.begin(), seen.end(), steps) != threads * blocks)
    throw std::runtime_error("a cluster's sum is wrong");
  return time / steps;
}

using payload = ww::vec<unsigned, 2>;

/// What each of two blocks receives, and the rounds that it has counted.
struct mailbox {
  alignas(128) char packets[ww::packet_buffer<payload>::bytes_for(ww::warp_size)];
  alignas(128) payload values[ww::warp_size];
  alignas(128) unsigned flag;
  alignas(128) ww::packet_round round;
};

struct by_packets {
  __device__ static void send(mailbox& to, payload value, ww::packet_round round) {
    ww::send_packet(ww::packet_buffer<payload>(to.packets, ww::warp_size), ww::lane_id(), value, round,
                    ww::relaxed<ww::scope::device>);
  }
  __device__ static payload receive(mailbox& own, ww::packet_round round) {
    return ww::receive_packet(ww::packet_buffer<payload>(own.packets, ww::warp_size), ww::lane_id(), round,
                              ww::relaxed<ww::scope::device>)
        .value;
  }
};

struct by_flag {
  __device__ static void send(mailbox& to, payload value, ww::packet_round round) {
    to.values[ww::lane_id()] = value;
    ww::signal_store(ww::warp{}, &to.flag, round.number, ww::release<ww::scope::device>, ww::space::global);
  }
  __device__ static payload receive(mailbox& own, ww::packet_round round) {
    ww::wait_until(
        &own.flag, [&](unsigned seen) { return seen == round.number; }, ww::acquire<ww::scope::device>,
        ww::space::global);
    return own.values[ww::lane_id()];
  }
};

/// A warp's values go to and fro, and each block adds to them.
template <class Way>
__global__ void hand_over_often(mailbox* boxes, payload* results) {
  mailbox &own = boxes[blockIdx.x], &other = boxes[1 - blockIdx.x];
  ww::packet_round round = own.round;
  payload value{threadIdx.x, 0};
  for (int i = 0; i < steps / 2; ++i) {
    round.advance();
    if (blockIdx.x == 1) value = Way::receive(own, round);
    Way::send(other, {value[0] + 1, value[1] + threadIdx.x}, round);
    if (blockIdx.x == 0) value = Way::receive(own, round);
  }
  ww::sync(ww::warp{});
  if (threadIdx.x == 0) own.round = round;
  if (blockIdx.x == 0) results[threadIdx.x] = value;
}

template <class Way>
double time_handoff() {
  const device_array<mailbox> boxes(std::vector<mailbox>(2));
  const device_array<payload> results(ww::warp_size);
  const double time = nanoseconds_per_call(1, [&](int, cudaStream_t stream) {
    check(ww::launch({2, ww::warp_size, 0, stream, false, 1, true}, hand_over_often<Way>, boxes.data(),
                     results.data()));
  });
  unsigned lane = 0;
  for (const payload& each : results.to_host()) {
    if (each[0] != lane + steps || each[1] != lane * steps)
      throw std::runtime_error("a value was handed over wrongly");
    ++lane;
  }
  return time / steps;
}

}  // namespace

void cluster_sum(results& table) {
  int major = 0;
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
  if (major < 9) return;
  table.add_case({{"cluster_sum", "latency", "warpwise", time_sum<by_messages>()},
                  {"cluster_sum", "latency", "cluster_barrier", time_sum<by_one_barrier>()},
                  {"cluster_sum", "latency", "warpwise_by_scratch", time_sum<by_scratch>()}});
}

void packet_handoff(results& table) {
  table.add_case({{"packet_handoff", "latency", "warpwise", time_handoff<by_packets>()},
                  {"packet_handoff", "latency", "released_flag", time_handoff<by_flag>()}});
}

}  // namespace bench
