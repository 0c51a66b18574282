// The ready all-reduce, with its residual and its norm, from one process.
//
// Four ranks are spread over the devices, and each replays a captured graph. Then one rank stays away, and the others give up and name it.
#include <cmath>

#include <warpwise/kernels/all_reduce.cuh>

#include "host_tools.hpp"

namespace ww = warpwise;
using example::check;

namespace {

constexpr int ranks = 4, rows = 2, columns = 256, count = rows * columns;
constexpr float epsilon = 1e-6F;
constexpr std::size_t workspace_bytes = ww::all_reduce_workspace_bytes<float>(ranks, rows, columns);
using floats = std::vector<float>;

template <class T>
T* zeros(std::int64_t size) {
  T* memory = example::allocate<T>(size);
  check(cudaMemset(memory, 0, size * sizeof(T)));
  return memory;
}

float input(int rank, int step, int i) { return static_cast<float>((rank + 1) * (i + 7 * step)); }

bool is_norm_of(const floats& results, const floats& residual) {
  for (int first = 0; first < count; first += columns) {
    double squares = 0;
    for (int i = first; i < first + columns; ++i) squares += 1.0 * residual[i] * residual[i];
    for (int i = first; i < first + columns; ++i)
      if (!(std::abs(results[i] - residual[i] / std::sqrt(squares / columns + epsilon)) < 1e-5)) return false;
  }
  return true;
}

struct member {
  int device = 0;
  void* workspace = nullptr;
  ww::matrix<float> values, residual;
  cudaStream_t stream = nullptr;
  cudaGraphExec_t graph = nullptr;

  void allocate(int on) {
    check(cudaSetDevice(device = on));
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    workspace = zeros<char>(workspace_bytes);
    values = {zeros<float>(count), rows, columns};
    residual = {zeros<float>(count), rows, columns};
    // No rank may send before every workspace is zero.
    check(cudaDeviceSynchronize());
  }

  void capture(const ww::peer_workspaces& peers) {
    ww::all_reduce_options options;
    options.timeout_ns = 500'000'000;
    cudaGraph_t captured = nullptr;
    check(cudaSetDevice(device));
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    check(ww::all_reduce_add_rms_norm(values, residual, values, ww::no_weights, epsilon, peers, stream,
                                      options));
    check(cudaStreamEndCapture(stream, &captured));
    check(cudaGraphInstantiate(&graph, captured, 0));
  }

  void start(int rank, int step) const {
    floats own(count);
    for (int i = 0; i < count; ++i) own[i] = input(rank, step, i);
    check(cudaSetDevice(device));
    check(cudaMemcpyAsync(values.data, own.data(), count * sizeof(float), cudaMemcpyHostToDevice, stream));
    check(cudaGraphLaunch(graph, stream));
  }

  /// Whether it has the norm of that residual, or has missed exactly the `absent`.
  bool finish(const floats& expected_residual, unsigned absent) const {
    floats results(count);
    ww::all_reduce_faults faults{};
    check(cudaSetDevice(device));
    check(
        cudaMemcpyAsync(results.data(), values.data, count * sizeof(float), cudaMemcpyDeviceToHost, stream));
    check(cudaMemcpyAsync(&faults, workspace, sizeof faults, cudaMemcpyDeviceToHost, stream));
    check(cudaStreamSynchronize(stream));
    return faults.missing == absent && (absent != 0 || is_norm_of(results, expected_residual));
  }
};

}  // namespace

int main() {
  example::find_device();
  int devices = 0;
  check(cudaGetDeviceCount(&devices));
  devices = std::min(devices, ranks);
  member all[ranks];
  ww::peer_workspaces peers{{}, workspace_bytes, ranks};
  for (int rank = 0; rank < ranks; ++rank) {
    all[rank].allocate(rank % devices);
    peers.of_rank[rank] = all[rank].workspace;
  }
  for (int i = 0; i < devices * devices; ++i) {
    check(cudaSetDevice(i / devices));
    if (i / devices != i % devices) check(cudaDeviceEnablePeerAccess(i % devices, 0));
  }
  for (peers.rank = 0; peers.rank < ranks; ++peers.rank) all[peers.rank].capture(peers);

  constexpr int full_steps = 5;
  floats residual(count);
  bool is_right = true;
  for (int step = 0; step <= full_steps; ++step) {
    const int present = step < full_steps ? ranks : ranks - 1;
    for (int rank = 0; rank < present; ++rank) {
      all[rank].start(rank, step);
      for (int i = 0; i < count; ++i) residual[i] += input(rank, step, i);
    }
    for (int rank = 0; rank < present; ++rank)
      is_right &= all[rank].finish(residual, present < ranks ? 1U << present : 0);
  }
  std::printf("%d ranks on %d devices: %s\n", ranks, devices,
              is_right ? "every result is right, and the rank that stayed away was named" : "WRONG");
  return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
