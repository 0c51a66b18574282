#include <deque>

#include <warpwise/exchange.cuh>
#include <warpwise/host.cuh>

#include "support/device_buffer.hpp"
#include "support/runtime.hpp"

namespace ww = warpwise;
using test::check;
using test::device_buffer;

namespace {

constexpr int rounds = 7;
__global__ void nothing() {}
bool has_clusters() { return test::target_of(nothing) >= 90; }

/// x -> x * factor + term, in which the order matters.
struct line {
  unsigned short factor, term;
};
struct compose {
  __host__ __device__ line operator()(line a, line b) const {
    return {static_cast<unsigned short>(1U * a.factor * b.factor),
            static_cast<unsigned short>(1U * a.term * b.factor + b.term)};
  }
};
__host__ __device__ line line_of(int rank, unsigned short before) {
  return {static_cast<unsigned short>(2 * rank + 3), static_cast<unsigned short>(rank + before)};
}

__global__ void reduce_often(unsigned* out) {
  if constexpr (ww::target::has_cluster) {
    __shared__ ww::cluster_scratch<line> of_lines;
    __shared__ ww::cluster_scratch<ww::vec<double, 3>> of_sums;
    const ww::cluster all;
    auto lines = ww::with_scratch(all, of_lines);
    auto sums = ww::with_scratch(all, of_sums);
    line total{};
    for (int i = 0; i < rounds; ++i) total = ww::reduce(lines, line_of(all.rank(), total.term), compose{});
    const auto counts = ww::reduce(sums, {1, 2, static_cast<double>(all.rank())}, ww::op::sum);
    out[blockIdx.x * blockDim.x + threadIdx.x] =
        total.term + static_cast<unsigned>(counts[0] + counts[1] + counts[2]);
  }
}

TEST(cluster_reduction, goes_in_rank_order_round_after_round) {
  if (!has_clusters()) GTEST_SKIP();
  for (const auto& [blocks, threads] : {std::pair(1U, 64U), {2U, 96U}, {3U, 45U}, {4U, 32U}, {8U, 2U}}) {
    const int size = static_cast<int>(blocks * threads);
    const device_buffer<unsigned> out(2 * size);
    check(ww::launch({2 * blocks, threads, 0, nullptr, false, blocks}, reduce_often, out.data()));
    line total{};
    for (int i = 0; i < rounds; ++i) {
      const unsigned short before = total.term;
      for (int rank = 0; rank < size; ++rank)
        total = rank == 0 ? line_of(0, before) : compose{}(total, line_of(rank, before));
    }
    EXPECT_TRUE(test::same(out.read(),
                           std::vector<unsigned>(2 * size, total.term + 3 * size + size * (size - 1) / 2)));
  }
}

/// Each round uses the same place, which the other block has said that it has read.
template <int N, bool AsWarp>
__global__ void play_catch(int* out) {
  if constexpr (ww::target::has_cluster) {
    __shared__ ww::vec<int, N> places[32];
    __shared__ ww::barrier<ww::scope::cluster> bar;
    ww::init(ww::cluster{}, bar, AsWarp ? 1 : 32);
    ww::phase next;
    auto ball = ww::repeat<N>(static_cast<int>(threadIdx.x));
    for (int i = 0; i < rounds; ++i) {
      if (i % 2 == static_cast<int>(blockIdx.x)) {
        ball[i % N] += 100;
        const int other = 1 - static_cast<int>(blockIdx.x);
        if constexpr (AsWarp) {
          ww::send_to_block(ww::warp{}, other, &places[31 - threadIdx.x], ball, bar);
        } else {
          ww::send_to_block(other, &places[31 - threadIdx.x], ball, bar);
        }
      } else {
        i % 4 < 2 ? bar.wait(next) : ww::wait_for_messages(bar, next);
        ball = places[threadIdx.x];
      }
    }
    if (blockIdx.x == 1) ww::store(out + N * threadIdx.x, ball);
  }
}

template <int N, bool AsWarp = false>
void expect_caught() {
  const device_buffer<int> out(32 * N);
  check(ww::launch({2, 32, 0, nullptr, false, 2}, play_catch<N, AsWarp>, out.data()));
  std::vector<int> expected(32 * N);
  for (int i = 0; i < 32 * N; ++i) expected[i] = 31 - i / N + (rounds + N - 1 - i % N) / N * 100;
  EXPECT_TRUE(test::same(out.read(), expected));
}

TEST(send_to_block, carries_values_of_any_size) {
  if (!has_clusters()) GTEST_SKIP();
  expect_caught<1>();
  expect_caught<2>();
  expect_caught<3>();
  expect_caught<8>();
}

TEST(send_to_block, counts_one_arrival_for_a_warp) {
  if (!has_clusters()) GTEST_SKIP();
  expect_caught<1, true>();
  expect_caught<8, true>();
}

/// Block 0 sends one number, a number from each lane, and `count` squares.
__global__ void send_without_fences(int* out, int count) {
  if constexpr (ww::target::has_cluster) {
    __shared__ int one, of_lanes[32], squares[100], received[100];
    __shared__ ww::barrier<ww::scope::cluster> bar;
    const auto own = static_cast<int>(threadIdx.x);
    for (int i = own; i < count; i += 32) squares[i] = i * i;
    ww::init(ww::cluster{}, bar, 3);
    if (blockIdx.x == 0) {
      if (own == 5) ww::send_to_block(1, &one, 1000, bar, ww::relaxed<ww::scope::cluster>);
      ww::send_to_block(ww::warp{}, 1, of_lanes + 31 - own, own, bar, ww::relaxed<ww::scope::cluster>);
      ww::send_to_block(ww::block<32>{}, 1, received, squares, count, bar);
      return;
    }
    ww::phase first;
    bar.wait(first);
    int sum = one + of_lanes[own];
    for (int i = 0; i < count; ++i) sum += received[i];
    out[own] = sum;
  }
}

TEST(send_to_block, carries_values_and_arrays_without_a_fence) {
  if (!has_clusters()) GTEST_SKIP();
  for (const int count : {0, 7, 100}) {
    const device_buffer<int> out(32);
    check(ww::launch({2, 32, 0, nullptr, false, 2}, send_without_fences, out.data(), count));
    std::vector<int> expected(32);
    for (int i = 0; i < 32; ++i) expected[i] = 1031 - i + (count - 1) * count * (2 * count - 1) / 6;
    EXPECT_TRUE(test::same(out.read(), expected));
  }
}

/// Two blocks swap their values and add to them, several times in a launch.
template <class T>
__global__ void swap_often(ww::packet_buffer<T> inboxes, ww::packet_round* counts, T* values) {
  const unsigned own = blockIdx.x * 32 + threadIdx.x;
  for (int i = 0; i < 3; ++i) {
    const ww::packet_round round = counts[own].advance();
    ww::send_packet(inboxes, own ^ 32, values[own], round, ww::relaxed<ww::scope::device>);
    values[own] = ww::receive_packet(inboxes, own, round, ww::relaxed<ww::scope::device>).value;
    for (auto& each : values[own]) ++each;
  }
}

template <class Element, int N>
void expect_swaps(unsigned first_round) {
  using value = ww::vec<Element, N>;
  std::vector<Element> values(64 * N), expected(64 * N);
  for (int i = 0; i < 64 * N; ++i) {
    // Zeros and flags are values like any other.
    values[i] = static_cast<Element>(i * (first_round + 1));
    expected[(i + 32 * N) % (64 * N)] = static_cast<Element>(values[i] + 9);
  }
  const device_buffer<Element> held(values);
  const device_buffer<char> memory(std::vector<char>(ww::packet_buffer<value>::bytes_for(64)));
  const device_buffer<ww::packet_round> counts(std::vector(64, ww::packet_round{first_round}));
  test::replay(3, [&](cudaStream_t stream) {
    swap_often<value>
        <<<2, 32, 0, stream>>>({memory.data(), 64}, counts.data(), reinterpret_cast<value*>(held.data()));
  });
  EXPECT_TRUE(test::same(held.read(), expected));
  memory.read();
}

TEST(packets, survive_graph_replay_and_the_wrap_of_their_round) {
  for (const unsigned first : {0U, ~0U, 0U - 2, 0U - 5}) expect_swaps<unsigned, 2>(first);
  expect_swaps<unsigned char, 3>(0);
  expect_swaps<unsigned, 5>(0);
}

__global__ void receive_too_early(ww::packet_buffer<int> inbox, int* out) {
  constexpr auto order = ww::relaxed<ww::scope::system>;
  ww::packet_round round{};
  ww::send_packet(inbox, 0, 5, round.advance(), order);
  round.advance();
  out[0] = ww::receive_packet(inbox, 0, round.advance(), order, ww::timeout_ns(1000)).status ==
           ww::wait_status::timed_out;
  out[1] = ww::receive_packet(inbox, 0, round, ww::cancel_if([] { return true; }), order).status ==
           ww::wait_status::cancelled;
  ww::send_packet(inbox, 0, 6, round, order);
  out[2] = ww::receive_packet(inbox, 0, round, order, ww::timeout_ns(0)).value;
}

TEST(packets, of_an_earlier_round_do_not_end_a_wait) {
  const device_buffer<char> memory(std::vector<char>(ww::packet_buffer<int>::bytes_for(1)));
  const device_buffer<int> out(3);
  receive_too_early<<<1, 1>>>({memory.data(), 1}, out.data());
  EXPECT_EQ(out.read(), (std::vector{1, 1, 6}));
}

constexpr int ranks = 3;
constexpr int blocks = 2;
constexpr int threads = 64;
using barrier = ww::peer_barrier<4>;

struct peers {
  barrier meeting;
  int* values[ranks];
};

/// Each thread takes its value from the next rank's opposite thread.
__global__ void rotate(const __grid_constant__ peers p, long long timeout_ns, unsigned long long* missing) {
  const int which = static_cast<int>(blockIdx.x), own = which * threads;
  const ww::block<threads> all;
  if (const auto met = p.meeting.arrive_and_wait(all, which, ww::timeout_ns(timeout_ns)); !met) {
    if (threadIdx.x == threads - 1) missing[which] = met.value;
    return;
  }
  const int value = p.values[(p.meeting.rank + 1) % ranks][own + threads - 1 - threadIdx.x];
  p.meeting.arrive_and_wait(all, which);
  p.values[p.meeting.rank][own + threadIdx.x] = value;
}

/// Each is on a device of its own, as far as there are any.
class peer_barrier : public testing::Test {
 protected:
  struct member {
    explicit member(int rank) : values(std::vector(blocks * threads, rank)) {}
    /// The counts wrap.
    device_buffer<unsigned> states{std::vector<unsigned>(blocks * sizeof(barrier::state) / 4, 0U - 3)};
    device_buffer<int> values;
    device_buffer<unsigned long long> missing{std::vector<unsigned long long>(blocks)};
    test::stream stream;
  };

  void SetUp() override {
    check(cudaGetDeviceCount(&devices_));
    for (int rank = 0; rank < ranks; ++rank) {
      choose(rank);
      test::preload(rotate);
      for (int other = 0; other < devices_; ++other) static_cast<void>(cudaDeviceEnablePeerAccess(other, 0));
      static_cast<void>(cudaGetLastError());
      const member& added = all.emplace_back(rank);
      view_.meeting.states[rank] = reinterpret_cast<barrier::state*>(added.states.data());
      view_.values[rank] = added.values.data();
      check(cudaDeviceSynchronize());
    }
    view_.meeting.devices = ranks;
  }
  void TearDown() override { choose(0); }

  void choose(int rank) const { check(cudaSetDevice(rank % devices_)); }
  void start(int rank, long long timeout_ns) {
    choose(rank);
    view_.meeting.rank = rank;
    rotate<<<blocks, threads, 0, all[rank].stream>>>(view_, timeout_ns, all[rank].missing.data());
  }

  std::deque<member> all;

 private:
  peers view_{};
  int devices_ = 0;
};

TEST_F(peer_barrier, orders_what_all_devices_wrote) {
  constexpr int launches = 4;
  for (int i = 0; i < launches * ranks; ++i) start(i % ranks, -1);
  for (int rank = 0; rank < ranks; ++rank) {
    choose(rank);
    EXPECT_TRUE(
        test::same(all[rank].values.read(), std::vector(blocks * threads, (rank + launches) % ranks)));
  }
}

TEST_F(peer_barrier, names_the_devices_that_do_not_come) {
  start(1, 1'000'000);
  EXPECT_EQ(all[1].missing.read(), std::vector<unsigned long long>(blocks, 0b101));
}

}  // namespace
