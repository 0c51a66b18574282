// A one-shot all-reduce on packets: each rank sends its values to all, and sums what it receives, with no fence and no barrier.
//
// Four ranks are spread over the devices. Each replays a captured graph, through a wrap of the round's number. Then one stays away, and
// the others give up and name it.
#include <warpwise/exchange.cuh>
#include <warpwise/float_formats.cuh>

#include "host_tools.hpp"

namespace ww = warpwise;
using example::check;

namespace {

constexpr int ranks = 4, threads = 64, pieces = 2 * threads;
using piece = ww::vec<float, 4>;

struct team {
  /// Each rank's has a place for every piece of every rank.
  ww::packet_buffer<piece> inboxes[ranks];
  int rank;
  /// One for each piece, so that a piece is sent in every round that it counts, whatever the launches' sizes.
  ww::packet_round* rounds;
  /// Gets a bit for each rank that does not answer.
  unsigned* missing;
  long long timeout_ns;
};

__global__ void all_reduce(const __grid_constant__ team t, piece* values, int count) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (i >= count) return;
  constexpr auto order = ww::relaxed<ww::scope::system>;
  const ww::packet_round round = t.rounds[i].advance();
  const piece own = values[i];
  for (int to = 0; to < ranks; ++to) {
    if (to != t.rank) ww::send_packet(t.inboxes[to], t.rank * pieces + i, own, round, order);
  }
  // All ranks add in the same order, and so get the same bits.
  piece sum{};
  for (int from = 0; from < ranks; ++from) {
    const auto theirs = from == t.rank ? ww::wait_result<piece>{ww::wait_status::ready, own}
                                       : ww::receive_packet(t.inboxes[t.rank], from * pieces + i, round,
                                                            order, ww::timeout_ns(t.timeout_ns));
    if (!theirs) return ww::update(t.missing, 1U << from, ww::op::bit_or, ww::relaxed<ww::scope::device>);
    sum = sum + theirs.value;
  }
  values[i] = sum;
}

template <class T>
T* on_device(const std::vector<T>& values) {
  T* memory = example::allocate<T>(static_cast<std::int64_t>(values.size()));
  check(cudaMemcpy(memory, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  return memory;
}

float input(int rank, int step, int i) { return static_cast<float>((rank + 1) * (i + 7 * step)); }

struct member {
  int device = 0;
  team peers{};
  piece* values = nullptr;
  cudaStream_t stream = nullptr;
  cudaGraphExec_t graph = nullptr;

  void allocate(int rank, int on) {
    check(cudaSetDevice(device = on));
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    peers = {{},
             rank,
             on_device(std::vector(pieces, ww::packet_round{0U - 3})),
             on_device(std::vector{0U}),
             500'000'000};
    const std::vector<char> zeros(ww::packet_buffer<piece>::bytes_for(ranks * pieces));
    peers.inboxes[rank] = {on_device(zeros), ranks * pieces};
    values = example::allocate<piece>(pieces);
    check(cudaDeviceSynchronize());
  }

  void capture() {
    cudaGraph_t captured = nullptr;
    check(cudaSetDevice(device));
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    all_reduce<<<pieces / threads, threads, 0, stream>>>(peers, values, pieces);
    check(cudaStreamEndCapture(stream, &captured));
    check(cudaGraphInstantiate(&graph, captured, 0));
  }

  void start(int step) const {
    std::vector<float> own(pieces * piece::size());
    for (std::size_t i = 0; i < own.size(); ++i) own[i] = input(peers.rank, step, static_cast<int>(i));
    check(cudaSetDevice(device));
    check(cudaMemcpyAsync(values, own.data(), pieces * sizeof(piece), cudaMemcpyHostToDevice, stream));
    check(cudaGraphLaunch(graph, stream));
  }

  /// Whether it has the sums, or has missed exactly the `absent`.
  bool finish(int step, unsigned absent) const {
    std::vector<float> sums(pieces * piece::size());
    unsigned missing = 0;
    check(cudaSetDevice(device));
    check(cudaMemcpyAsync(sums.data(), values, pieces * sizeof(piece), cudaMemcpyDeviceToHost, stream));
    check(cudaMemcpyAsync(&missing, peers.missing, sizeof missing, cudaMemcpyDeviceToHost, stream));
    check(cudaStreamSynchronize(stream));
    bool is_right = missing == absent;
    for (std::size_t i = 0; i < sums.size() && absent == 0; ++i) {
      for (int rank = 0; rank < ranks; ++rank) sums[i] -= input(rank, step, static_cast<int>(i));
      is_right = is_right && sums[i] == 0;
    }
    return is_right;
  }
};

}  // namespace

int main() {
  example::find_device();
  int devices = 0;
  check(cudaGetDeviceCount(&devices));
  devices = std::min(devices, ranks);
  member all[ranks];
  for (int rank = 0; rank < ranks; ++rank) all[rank].allocate(rank, rank % devices);
  for (int i = 0; i < devices * devices; ++i) {
    check(cudaSetDevice(i / devices));
    if (i / devices != i % devices) check(cudaDeviceEnablePeerAccess(i % devices, 0));
  }
  for (member& each : all) {
    for (int rank = 0; rank < ranks; ++rank) each.peers.inboxes[rank] = all[rank].peers.inboxes[rank];
    each.capture();
  }

  constexpr int full_steps = 5;
  bool is_right = true;
  for (int step = 0; step <= full_steps; ++step) {
    const int present = step < full_steps ? ranks : ranks - 1;
    for (int rank = 0; rank < present; ++rank) all[rank].start(step);
    for (int rank = 0; rank < present; ++rank)
      is_right &= all[rank].finish(step, present < ranks ? 1U << present : 0);
  }
  std::printf("%d ranks on %d devices: %s\n", ranks, devices,
              is_right ? "every sum is right, and the rank that stayed away was named" : "WRONG");
  return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
