// Runs the exchange and checks every value: two steps with all ranks, then one in which the last rank never answers.
//
//   warpwise-moe                  four ranks in one process, spread over the devices
//   warpwise-moe --processes [N]  from 2 to 8 processes, or else 2, that share their inboxes through CUDA IPC
#include <cmath>
#include <cstdio>
#include <deque>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "exchange.cuh"
#include "processes.hpp"

namespace {

using namespace moe;

constexpr int full_steps = 2;
/// The counters wrap in the second step.
constexpr unsigned first_count = 0U - tokens - 5;

void check(ww::status status) {
  if (!status.ok()) throw std::runtime_error(status.message());
}

template <class T>
T* allocate_zeros(std::size_t count = 1) {
  T* memory = nullptr;
  check(cudaMalloc(&memory, count * sizeof(T)));
  check(cudaMemset(memory, 0, count * sizeof(T)));
  return memory;
}

class rank {
 public:
  rank(int number, int ranks, int device) : device_(device), random_(number) {
    check(cudaSetDevice(device));
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    peers = {{}, ranks, number, allocate_zeros<progress>(), 300'000'000};
    inbox* own = peers.inboxes[number] = allocate_zeros<inbox>();
    for (unsigned* counter : counters(own))
      check(cudaMemcpy(counter, &first_count, sizeof first_count, cudaMemcpyHostToDevice));
    input_ = allocate_zeros<row>(tokens);
    output_ = allocate_zeros<row>(tokens);
    routes_ = allocate_zeros<route>(tokens);
    check(cudaDeviceSynchronize());
  }

  team peers{};

  /// Once `peers` has every inbox.
  void capture() {
    cudaGraph_t graph = nullptr;
    check(cudaSetDevice(device_));
    check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal));
    check(step(peers, output_, input_, routes_, stream_));
    check(cudaStreamEndCapture(stream_, &graph));
    check(cudaGraphInstantiate(&replay_, graph, 0));
  }

  void choose_inputs() {
    for (element& each : values_) each = __float2bfloat16(static_cast<float>(random_() % 512) / 256 - 1);
    for (route& r : chosen_) {
      for (int k = 0; k < top_k; ++k) {
        r.experts[k] = static_cast<int>(random_() % (peers.ranks * experts_per_rank));
        r.weights[k] = static_cast<float>(random_() % 16 + 1) / 64;
      }
    }
    check(cudaMemcpyAsync(input_, values_.data(), tokens * sizeof(row), cudaMemcpyHostToDevice, stream_));
    check(cudaMemcpyAsync(routes_, chosen_.data(), tokens * sizeof(route), cudaMemcpyHostToDevice, stream_));
    check(cudaStreamSynchronize(stream_));
  }

  void start() const {
    check(cudaSetDevice(device_));
    check(cudaGraphLaunch(replay_, stream_));
  }

  /// Throws unless the output is whole for the first `answering` ranks, and the others are reported.
  void verify(int answering) const {
    std::vector<element> results(values_.size());
    progress state{};
    check(cudaMemcpyAsync(results.data(), output_, tokens * sizeof(row), cudaMemcpyDeviceToHost, stream_));
    check(cudaMemcpyAsync(&state, peers.state, sizeof state, cudaMemcpyDeviceToHost, stream_));
    check(cudaStreamSynchronize(stream_));
    if (state.missing_ranks != (1U << peers.ranks) - (1U << answering))
      throw std::runtime_error("the wrong ranks were reported missing");
    for (int token = 0; token < tokens; ++token) {
      const route& r = chosen_[token];
      float gain = 0;
      for (int k = 0; k < top_k; ++k)
        gain += r.experts[k] / experts_per_rank < answering ? r.weights[k] * expert_gain(r.experts[k]) : 0;
      for (int i = token * hidden; i < (token + 1) * hidden; ++i) {
        const float expected = gain * __bfloat162float(values_[i]);
        if (!(std::fabs(__bfloat162float(results[i]) - expected) <= std::fabs(expected) / 100))
          throw std::runtime_error("a result is wrong");
      }
    }
    std::printf("rank %d: %d tokens verified; missing ranks %#x\n", peers.own_rank, tokens,
                state.missing_ranks);
  }

 private:
  std::vector<unsigned*> counters(inbox* own) const {
    std::vector<unsigned*> all{&peers.state->tokens_done};
    for (inbox::from_rank& each : own->from) all.insert(all.end(), {&each.dispatched, &each.returned});
    return all;
  }

  int device_;
  std::mt19937 random_;
  cudaStream_t stream_ = nullptr;
  cudaGraphExec_t replay_ = nullptr;
  row* input_;
  row* output_;
  route* routes_;
  std::vector<element> values_ = std::vector<element>(tokens * hidden);
  std::vector<route> chosen_ = std::vector<route>(tokens);
};

/// `meet` returns once every process has called it.
template <class Meet>
void run_steps(std::deque<rank>& own, int ranks, Meet meet) {
  for (rank& each : own) each.capture();
  for (int i = 0; i <= full_steps; ++i) {
    const int answering = i < full_steps ? ranks : ranks - 1;
    if (own.back().peers.own_rank >= answering) own.pop_back();
    for (rank& each : own) each.choose_inputs();
    meet();
    for (const rank& each : own) each.start();
    for (const rank& each : own) each.verify(answering);
  }
  meet();
}

void run_in_one_process() {
  constexpr int ranks = 4;
  int devices = 0;
  check(cudaGetDeviceCount(&devices));
  devices = std::min(devices, ranks);
  std::deque<rank> all;
  for (int i = 0; i < ranks; ++i) all.emplace_back(i, ranks, i % devices);
  for (int i = 0; i < devices * devices; ++i) {
    check(cudaSetDevice(i / devices));
    if (i / devices != i % devices) check(cudaDeviceEnablePeerAccess(i % devices, 0));
  }
  for (rank& each : all) {
    for (int i = 0; i < ranks; ++i) each.peers.inboxes[i] = all[i].peers.inboxes[i];
  }
  run_steps(all, ranks, [] {});
}

void run_in_processes(int ranks) {
  const processes all(ranks);
  int devices = 0;
  check(cudaGetDeviceCount(&devices));
  std::deque<rank> own;
  team& peers = own.emplace_back(all.own_rank(), ranks, all.own_rank() % devices).peers;
  cudaIpcMemHandle_t handle{};
  check(cudaIpcGetMemHandle(&handle, peers.inboxes[all.own_rank()]));
  const std::vector<cudaIpcMemHandle_t> handles = all.gather(handle);
  for (int i = 0; i < ranks; ++i) {
    if (i == all.own_rank()) continue;
    check(cudaIpcOpenMemHandle(reinterpret_cast<void**>(&peers.inboxes[i]), handles[i],
                               cudaIpcMemLazyEnablePeerAccess));
  }
  run_steps(own, ranks, [&] { all.gather('m'); });
  all.finish();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string count = argc == 3 ? argv[2] : "2";
  const int ranks = count.size() == 1 ? count[0] - '0' : 0;
  if (argc > 3 || (argc > 1 && argv[1] != std::string("--processes")) || ranks < 2 || ranks > max_ranks)
    throw std::runtime_error("usage: warpwise-moe [--processes [N]], where N is from 2 to 8");
  argc > 1 ? run_in_processes(ranks) : run_in_one_process();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "warpwise-moe: %s\n", error.what());
  return 1;
}
