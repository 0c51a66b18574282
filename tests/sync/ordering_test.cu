// Atomics, flags and the grid's barrier. In the simulator, an order that is too weak is a finding.
#include <warpwise/host.cuh>
#include <warpwise/warpwise.cuh>

#include "support/device_buffer.hpp"
#include "support/runtime.hpp"

namespace ww = warpwise;
using ww::scope;

namespace {

template <class T>
struct cells {
  T sum, least, largest, all_bits, any_bits, parity, swapped, looped, updated, old_sum;
};

template <class T>
__global__ void modify(cells<T>* c) {
  const T x = static_cast<T>(blockIdx.x * blockDim.x + threadIdx.x) - 7;
  ww::update(&c->old_sum, ww::fetch_add(&c->sum, 3, ww::relaxed<scope::device>), ww::op::sum,
             ww::relaxed<scope::system>);
  ww::fetch_min(&c->least, x, ww::acquire<scope::device>);
  ww::fetch_max(&c->largest, x, ww::release<scope::system>, ww::space::global);
  ww::fetch_and(&c->all_bits, x | 64, ww::acq_rel<scope::device>);
  ww::fetch_or(&c->any_bits, x & 0x15, ww::seq_cst<scope::device>);
  ww::fetch_xor(&c->parity, x * x, ww::relaxed<scope::device>);
  ww::fetch_sub(&c->swapped, 2, ww::relaxed<scope::device>);
  T seen = ww::load(&c->looped, ww::relaxed<scope::device>);
  while (!ww::compare_exchange(&c->looped, seen, seen + x, ww::relaxed<scope::device>)) continue;
  ww::update(&c->updated, x, ww::op::max, ww::release<scope::device>);
}

template <class T>
void expect_modifications() {
  const cells<T> start{0, 50, 0, static_cast<T>(-1), 0, 0, 0, 0, 0, 0};
  cells<T> expected = start;
  for (T x = static_cast<T>(-7); x != 73; ++x) {
    expected = {expected.sum + 3,
                std::min(expected.least, x),
                std::max(expected.largest, x),
                expected.all_bits & (x | 64),
                expected.any_bits | (x & 0x15),
                expected.parity ^ x * x,
                expected.swapped - 2,
                expected.looped + x,
                std::max(expected.updated, x),
                expected.old_sum + expected.sum};
  }
  const test::device_buffer<cells<T>> memory(std::vector{start});
  modify<<<2, 40>>>(memory.data());
  EXPECT_EQ(std::memcmp(memory.read().data(), &expected, sizeof expected), 0)
      << sizeof(T) << " bytes, signed " << std::is_signed_v<T>;
}

TEST(atomics, on_each_integer_type) {
  expect_modifications<int>();
  expect_modifications<unsigned>();
  expect_modifications<long long>();
  expect_modifications<std::uint64_t>();
}

__global__ void add_floats(float* single, double* wide) {
  __shared__ float partial;
  if (threadIdx.x == 0) ww::store(&partial, 0, ww::relaxed<scope::thread>);
  __syncthreads();
  ww::fetch_add(&partial, 0.25F, ww::relaxed<scope::block>, ww::space::shared);
  ww::fetch_sub(wide, 0.5, ww::relaxed<scope::cluster>);
  __syncthreads();
  if (threadIdx.x == 0) single[1] = ww::exchange(single, partial, ww::relaxed<scope::block>);
}

TEST(atomics, on_floats) {
  const test::device_buffer<float> single(std::vector{-1.0F, 0.0F});
  const test::device_buffer<double> wide(std::vector{0.0});
  add_floats<<<1, 40>>>(single.data(), wide.data());
  EXPECT_EQ(single.read(), (std::vector{10.0F, -1.0F}));
  EXPECT_EQ(wide.read()[0], -20);
}

enum class passing { ordered_accesses, fences, sequentially_consistent, lock };

/// Thread 0 of each of two parties adds to a plain value in turn.
template <scope Scope, class Flag>
__global__ void take_turns(passing how, int* value, Flag* flag) {
  if (threadIdx.x % 32 != 0) return;
  const Flag own = blockIdx.x + threadIdx.x / 32;
  for (Flag turn = own; turn < 6; turn += 2) {
    const auto is_mine = [&](Flag now) { return now == turn; };
    if (how == passing::ordered_accesses) ww::wait_until(flag, is_mine, ww::acquire<Scope>);
    if (how == passing::sequentially_consistent) ww::wait_until(flag, is_mine, ww::seq_cst<Scope>);
    if (how == passing::fences) {
      ww::wait_until(flag, is_mine, ww::relaxed<Scope>, ww::l1::no_allocate);
      ww::fence(ww::acquire<Scope>);
    }
    while (how == passing::lock && ww::exchange(flag, 1, ww::seq_cst<Scope>) != 0) continue;
    ++*value;
    if (how == passing::ordered_accesses) ww::store(flag, turn + 1, ww::release<Scope>, ww::l1::no_allocate);
    if (how == passing::sequentially_consistent) ww::store(flag, turn + 1, ww::seq_cst<Scope>);
    if (how == passing::lock) ww::update(flag, 0, ww::op::bit_and, ww::release<Scope>);
    if (how == passing::fences) {
      ww::fence(ww::release<Scope>);
      ww::store(flag, turn + 1, ww::relaxed<Scope>);
    }
  }
}

/// The two parties are as far apart as the scope allows.
template <scope Scope, class Flag>
void expect_turns() {
  for (const passing how :
       {passing::ordered_accesses, passing::fences, passing::sequentially_consistent, passing::lock}) {
    const test::device_buffer<int> value(std::vector{0});
    const test::device_buffer<Flag> flag(std::vector<Flag>{0});
    ww::launch_config config = Scope == scope::block ? ww::launch_config{1, 64} : ww::launch_config{2, 1};
    if (Scope == scope::cluster && test::target_of(take_turns<Scope, Flag>) >= 90) config.cluster = 2;
    test::check(ww::launch(config, take_turns<Scope, Flag>, how, value.data(), flag.data()));
    EXPECT_EQ(value.read()[0], 6);
  }
}

TEST(flags, pass_data_at_each_scope) {
  expect_turns<scope::block, unsigned>();
  expect_turns<scope::cluster, unsigned>();
  expect_turns<scope::device, std::uint64_t>();
  expect_turns<scope::system, unsigned>();
}

__global__ void send(int* value, int* flag, bool with_fence) {
  *value = 7;
  if (!with_fence) return ww::store(flag, 1, ww::release<scope::system>);
  ww::fence(ww::acq_rel<scope::system>);
  ww::store(flag, 1, ww::relaxed<scope::system>);
}

__global__ void receive(int* value, const int* flag) {
  ww::wait_until(flag, [](int x) { return x != 0; }, ww::acquire<scope::system>);
  *value *= 2;
}

TEST(flags, pass_data_between_devices) {
  int can = 0;
  if (cudaDeviceCanAccessPeer(&can, 1, 0) != cudaSuccess || can == 0)
    GTEST_SKIP() << cudaGetErrorString(cudaGetLastError());
  for (const bool with_fence : {false, true}) {
    const test::device_buffer<int> words(std::vector{0, 0});
    // The other device does not wait for the zeros to land.
    EXPECT_OK(cudaDeviceSynchronize());
    EXPECT_OK(cudaSetDevice(1));
    if (!with_fence) EXPECT_OK(cudaDeviceEnablePeerAccess(0, 0));
    send<<<1, 1>>>(words.data(), words.data() + 1, with_fence);
    EXPECT_OK(cudaSetDevice(0));
    receive<<<1, 1>>>(words.data(), words.data() + 1);
    EXPECT_EQ(words.read()[0], 14);
  }
}

/// Producers fill a part each, and all threads of the last block check every part. flashinfer#5251.
template <class MakeGroup>
__global__ void gather_parts(MakeGroup make_group, int* parts, int* flags, int* sums) {
  const auto group = make_group();
  const int producers = static_cast<int>(gridDim.x) - 1;
  if (static_cast<int>(blockIdx.x) < producers) {
    parts[blockIdx.x * group.size() + group.rank()] = group.rank();
    if (blockIdx.x == 0) return ww::signal_store(group, flags, 9, ww::release<scope::device>);
    return ww::signal_add(group, flags + 1, 1, ww::release<scope::device>);
  }
  const auto first = ww::wait_until(group, flags, [](int x) { return x != 0; }, ww::acquire<scope::device>);
  const auto rest = ww::wait_until(
      group, flags + 1, [&](int x) { return x == producers - 1; }, ww::acquire<scope::device>,
      ww::timeout_ns(-1));
  int sum = first && rest ? first.value + rest.value : -1000;
  for (int i = 0; i < producers * group.size(); ++i) sum += parts[i];
  sums[group.rank()] = sum;
}

template <class Group>
struct plain {
  __device__ Group operator()() const { return {}; }
};

struct two_warps {
  __device__ auto operator()() const { return ww::warps<2>{0, ww::barrier_id<3>}; }
};

template <class MakeGroup>
void expect_gathered(int threads) {
  const test::device_buffer<int> parts(4 * threads), flags(std::vector{0, 0}), sums(threads);
  gather_parts<<<5, threads>>>(MakeGroup{}, parts.data(), flags.data(), sums.data());
  EXPECT_EQ(sums.read(), std::vector(threads, 9 + 3 + 2 * threads * (threads - 1)));
}

TEST(signals, publish_a_whole_group_to_a_whole_group) {
  expect_gathered<plain<ww::thread>>(1);
  expect_gathered<plain<ww::lanes<8>>>(8);
  expect_gathered<plain<ww::warp>>(32);
  expect_gathered<two_warps>(64);
  expect_gathered<plain<ww::block<>>>(77);
}

__global__ void give_up(const int* flag, int* out) {
  const auto is_done = [](int x) { return x == 1; };
  int polls = 0;
  const auto late =
      ww::wait_until(ww::block<>{}, flag, is_done, ww::timeout_ns(2'000'000), ww::acquire<scope::system>);
  const auto stopped = ww::wait_until(ww::block<>{}, flag, is_done, ww::acquire<scope::device>,
                                      ww::cancel_if([&] { return ++polls == 3; }));
  const auto at_once =
      ww::wait_until(flag, [](int x) { return x == 5; }, ww::relaxed<scope::block>, ww::timeout_ns(0));
  out[threadIdx.x] = !late && late.status == ww::wait_status::timed_out &&
                             stopped.status == ww::wait_status::cancelled && at_once
                         ? late.value + stopped.value
                         : 0;
}

TEST(waits, end_by_timeout_or_cancellation_with_the_last_value) {
  const test::device_buffer<int> flag(std::vector{5}), out(40);
  cudaEvent_t start = nullptr, stop = nullptr;
  EXPECT_OK(cudaEventCreate(&start));
  EXPECT_OK(cudaEventCreate(&stop));
  test::preload(give_up);
  EXPECT_OK(cudaEventRecord(start));
  give_up<<<1, 40>>>(flag.data(), out.data());
  EXPECT_OK(cudaEventRecord(stop));
  EXPECT_EQ(out.read(), std::vector(40, 10));
  float milliseconds = 0;
  EXPECT_OK(cudaEventElapsedTime(&milliseconds, start, stop));
  EXPECT_GE(milliseconds, 2);
}

/// The first warp hands values to the other two, and hears back on a second barrier.
__global__ void hand_over(int* sums) {
  __shared__ int box[32];
  const ww::warps<3> filled{0, ww::barrier_id<1>}, emptied{0, ww::barrier_id<2>};
  int sum = 0;
  for (int i = 0; i < 5; ++i) {
    if (ww::warp_id() == 0) {
      box[ww::lane_id()] = i;
      filled.arrive();
      ww::sync(emptied);
    } else {
      ww::sync(filled);
      sum += box[31 - ww::lane_id()];
      emptied.arrive();
    }
  }
  sums[threadIdx.x] = sum;
}

TEST(named_barriers, arrive_without_waiting) {
  const test::device_buffer<int> sums(96);
  hand_over<<<1, 96>>>(sums.data());
  std::vector<int> expected(96, 10);
  std::fill_n(expected.begin(), 32, 0);
  EXPECT_EQ(sums.read(), expected);
}

__global__ void rotate(ww::grid_state* state, int* values, int steps) {
  const ww::grid everyone{state};
  for (int i = 0; i < steps; ++i) {
    const int next = values[(everyone.rank() + 41) % everyone.size()];
    ww::sync(everyone);
    values[everyone.rank()] = next + 1;
    if (i + 1 < steps) ww::sync(everyone);
  }
}

// vllm#46913. Every second barrier wraps the counter, and each launch has an odd number of them.
TEST(grid, survives_replay_wrap_and_launches_of_other_sizes) {
  const test::device_buffer<ww::grid_state> state(std::vector<ww::grid_state>(1));
  for (const dim3 blocks : {dim3(1), dim3(2, 3, 2), dim3(5)}) {
    const int count = static_cast<int>(blocks.x * blocks.y * blocks.z) * 40;
    std::vector<int> start(count), expected(count);
    for (int i = 0; i < count; ++i)
      std::tie(start[i], expected[i]) = std::pair(100 * i, 100 * ((i + 41 * 9) % count) + 9);
    const test::device_buffer<int> values(start);
    const test::stream stream(cudaStreamDefault);
    ww::launch_config config{blocks, {8, 5}, 0, stream};
    config.cooperative = true;
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t replay = nullptr;
    EXPECT_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    EXPECT_OK(ww::launch(config, rotate, state.data(), values.data(), 3).code());
    EXPECT_OK(cudaStreamEndCapture(stream, &graph));
    EXPECT_OK(cudaGraphInstantiate(&replay, graph, 0));
    for (int i = 0; i < 3; ++i) EXPECT_OK(cudaGraphLaunch(replay, stream));
    EXPECT_TRUE(test::same(values.read(), expected));
  }
}

constexpr int message_words = 32;

struct channel {
  unsigned words[message_words];
  alignas(128) unsigned sent;
  alignas(128) unsigned received;
};

__host__ __device__ unsigned word_of(unsigned message, int i) {
  return (message * message_words + i) * 0x9e3779b1;
}

/// Even parties send, and odd ones check. Each pair has a channel.
template <scope Scope>
__global__ void exchange_messages(channel* channels, unsigned first_party, unsigned party_step,
                                  unsigned messages, unsigned* wrong) {
  const unsigned party = first_party + blockIdx.x * party_step;
  channel& c = channels[party / 2];
  const ww::warp group;
  for (unsigned i = 1; i <= messages; ++i) {
    if (party % 2 == 0) {
      ww::wait_until(group, &c.received, [&](unsigned x) { return x == i - 1; }, ww::acquire<Scope>);
      c.words[group.rank()] = word_of(i, group.rank());
      ww::signal_store(group, &c.sent, i, ww::release<Scope>);
    } else {
      ww::wait_until(group, &c.sent, [&](unsigned x) { return x == i; }, ww::acquire<Scope>);
      if (c.words[31 - group.rank()] != word_of(i, 31 - group.rank())) atomicAdd(wrong, 1);
      ww::signal_store(group, &c.received, i, ww::release<Scope>);
    }
  }
}

void expect_messages_between_blocks(unsigned pairs, unsigned messages) {
  const test::device_buffer<channel> channels{std::vector<channel>(pairs)};
  const test::device_buffer<unsigned> wrong(std::vector{0U});
  exchange_messages<scope::device><<<2 * pairs, 32>>>(channels.data(), 0, 1, messages, wrong.data());
  EXPECT_EQ(wrong.read()[0], 0);
  for (const channel& each : channels.read()) EXPECT_EQ(each.received, messages);
}

/// The host sends on the even channels, and checks on the odd ones.
void expect_messages_with_host(unsigned pairs, unsigned messages) {
  channel* channels = nullptr;
  EXPECT_OK(cudaMallocHost(&channels, pairs * sizeof(channel)));
  std::fill_n(channels, pairs, channel{});
  const test::device_buffer<unsigned> wrong(std::vector{0U});
  const test::stream receivers, senders;
  EXPECT_OK(cudaDeviceSynchronize());
  exchange_messages<scope::system><<<pairs / 2, 32, 0, receivers>>>(channels, 1, 4, messages, wrong.data());
  exchange_messages<scope::system><<<pairs / 2, 32, 0, senders>>>(channels, 2, 4, messages, wrong.data());
  unsigned wrong_on_host = 0;
  for (unsigned i = 1; i <= messages; ++i) {
    for (unsigned k = 0; k < pairs; ++k) {
      channel& c = channels[k];
      const bool sends = k % 2 == 0;
      while (__atomic_load_n(sends ? &c.received : &c.sent, __ATOMIC_ACQUIRE) != (sends ? i - 1 : i))
        continue;
      for (int w = 0; w < message_words; ++w)
        sends ? c.words[w] = word_of(i, w) : wrong_on_host += c.words[w] != word_of(i, w) ? 1 : 0;
      __atomic_store_n(sends ? &c.sent : &c.received, i, __ATOMIC_RELEASE);
    }
  }
  EXPECT_EQ(wrong.read()[0] + wrong_on_host, 0);
  EXPECT_OK(cudaFreeHost(channels));
}

TEST(messages, between_blocks) { expect_messages_between_blocks(3, 20); }
TEST(messages, with_the_host) { expect_messages_with_host(2, 20); }
TEST(messages_soak, ten_million_between_blocks) { expect_messages_between_blocks(250, 40'000); }
TEST(messages_soak, a_million_with_the_host) { expect_messages_with_host(64, 16'000); }

}  // namespace
