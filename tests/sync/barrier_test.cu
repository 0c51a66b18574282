#include <thread>

#include <warpwise/host.cuh>
#include <warpwise/warpwise.cuh>

#include "support/device_buffer.hpp"
#include "support/runtime.hpp"

namespace ww = warpwise;
using ww::scope;

namespace {

static_assert(sizeof(ww::barrier<scope::block>) == 8 && sizeof(ww::barrier<scope::system>) == 8);

struct count_phases {
  int* phases;
  __host__ __device__ void operator()() const { ++*phases; }
};

/// Passes each value to the next thread, and adds one, waiting in another way each time.
template <class Barrier>
__host__ __device__ void rotate(Barrier& bar, int rank, int size, int* values, int steps) {
  ww::phase next;
  for (int i = 0; i < steps; ++i) {
    const int value = values[(rank + 1) % size];
    const ww::barrier_token token = bar.arrive(rank == 0 ? 3 : 1);
    if (i % 3 == 0) bar.wait(token);
    while (i % 3 == 1 && !bar.try_wait(token)) continue;
    while (i % 3 == 2 && bar.wait(token, ww::timeout_ns(1000)) != ww::wait_status::ready) continue;
    next = next.next();
    values[rank] = value + 1;
    if (rank == 0) bar.arrive(2);
    bar.arrive();
    if (i % 2 == 0) bar.wait(next);
    while (i % 2 == 1 && !bar.try_wait(next)) continue;
  }
}

/// `rotate` arrives twice more than there are threads.
constexpr int extra_arrivals = 2;

std::vector<int> rotated(int size, int steps) {
  std::vector<int> values(size);
  for (int i = 0; i < size; ++i) values[i] = (i + steps) % size * 1000 + steps;
  return values;
}

template <class Barrier, class... Completion>
__global__ void rotate_in_block(int* values, int steps, Completion... completion) {
  __shared__ Barrier bar;
  const ww::block<> all;
  ww::init(all, bar, all.size() + extra_arrivals, completion...);
  rotate(bar, all.rank(), all.size(), values + blockIdx.x * all.size(), steps);
  ww::invalidate(all, bar);
  // The bytes are free for another use.
  if (all.rank() == all.size() - 1) *reinterpret_cast<volatile int*>(&bar) = 0;
}

template <class Barrier>
__global__ void rotate_in_grid(Barrier* bar, int* values, int steps, int others = 0) {
  rotate(*bar, static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x),
         static_cast<int>(gridDim.x * blockDim.x) + others, values, steps);
}

template <class Barrier>
__global__ void prepare(Barrier* bar, int count) {
  bar->init(count);
}

TEST(barrier, in_shared_memory) {
  const test::device_buffer<int> values(rotated(70, 0));
  rotate_in_block<ww::barrier<scope::block>><<<1, 70>>>(values.data(), 7);
  EXPECT_EQ(values.read(), rotated(70, 7));
}

TEST(barrier, runs_its_completion_once_in_each_phase) {
  const test::device_buffer<int> values(rotated(70, 0)), phases(std::vector{0});
  rotate_in_block<ww::barrier<scope::block, count_phases>>
      <<<1, 70>>>(values.data(), 7, count_phases{phases.data()});
  EXPECT_EQ(values.read(), rotated(70, 7));
  EXPECT_EQ(phases.read()[0], 14);
}

template <scope Scope>
void expect_rotation_in_global_memory(int blocks) {
  using barrier = ww::barrier<Scope, ww::no_completion, ww::barrier_memory::global>;
  const test::device_buffer<int> values(rotated(blocks * 40, 0));
  const test::device_buffer<std::uint64_t> memory(1);
  auto* bar = reinterpret_cast<barrier*>(memory.data());
  prepare<<<1, 1>>>(bar, blocks * 40 + extra_arrivals);
  rotate_in_grid<<<blocks, 40>>>(bar, values.data(), 7);
  EXPECT_EQ(values.read(), rotated(blocks * 40, 7));
}

TEST(barrier, in_global_memory) {
  expect_rotation_in_global_memory<scope::block>(1);
  expect_rotation_in_global_memory<scope::device>(3);
}

void expect_rotation_with_host(int steps) {
  struct shared_state {
    ww::barrier<scope::system, count_phases> bar;
    int values[6];
    int phases;
  }* state = nullptr;
  EXPECT_OK(cudaMallocManaged(&state, sizeof *state));
  std::copy_n(rotated(6, 0).begin(), 6, state->values);
  state->phases = 0;
  state->bar.init(6 + extra_arrivals, {&state->phases});
  rotate_in_grid<<<2, 2>>>(&state->bar, state->values, steps, 2);
  std::thread other([&] { rotate(state->bar, 4, 6, state->values, steps); });
  rotate(state->bar, 5, 6, state->values, steps);
  other.join();
  EXPECT_OK(cudaDeviceSynchronize());
  EXPECT_EQ(std::vector(state->values, state->values + 6), rotated(6, steps));
  EXPECT_EQ(state->phases, 2 * steps);
  EXPECT_OK(cudaFree(state));
}

__global__ void alone(int* values) {
  ww::barrier<scope::thread> bar;
  bar.init(1 + extra_arrivals);
  rotate(bar, 0, 1, values, 4);
}

TEST(barrier, of_one_thread) {
  const test::device_buffer<int> values(rotated(1, 0));
  alone<<<1, 1>>>(values.data());
  EXPECT_EQ(values.read(), rotated(1, 4));
}

/// One thread leaves in each phase, after writing what the others then read. ThunderKittens#209 is that read, hoisted.
template <class Barrier, class... Completion>
__global__ void dwindle(int* sums, Completion... completion) {
  __shared__ Barrier bar;
  __shared__ int left_by[2];
  ww::init(ww::block<>{}, bar, static_cast<int>(blockDim.x), completion...);
  int sum = 0;
  for (unsigned i = 0; i < threadIdx.x; ++i) {
    bar.arrive_and_wait();
    sum += left_by[i % 2];
  }
  left_by[threadIdx.x % 2] = static_cast<int>(threadIdx.x);
  sums[threadIdx.x] = sum;
  bar.arrive_and_drop();
}

TEST(barrier, lets_threads_drop_out) {
  std::vector<int> expected(40);
  for (int i = 0; i < 40; ++i) expected[i] = i * (i - 1) / 2;
  const test::device_buffer<int> native(40), counted(40), phases(std::vector{0});
  dwindle<ww::barrier<scope::block>><<<1, 40>>>(native.data());
  dwindle<ww::barrier<scope::block, count_phases>><<<1, 40>>>(counted.data(), count_phases{phases.data()});
  EXPECT_EQ(native.read(), expected);
  EXPECT_EQ(counted.read(), expected);
}

__global__ void wait_in_vain(int* out) {
  __shared__ ww::barrier<scope::block> bar;
  ww::init(ww::thread{}, bar, 2);
  ww::phase first, before = ww::phase::before_first();
  bar.wait(before);
  const ww::barrier_token token = bar.arrive();
  out[0] = static_cast<int>(bar.wait(first, ww::timeout_ns(100'000)));
  out[1] = static_cast<int>(bar.wait(token, ww::cancel_if([] { return true; })));
  bar.arrive();
  out[2] = static_cast<int>(bar.wait(first, ww::timeout_ns(0)));
  out[3] = static_cast<int>(first.parity());
}

TEST(barrier, a_wait_that_ends_early_can_be_taken_up_again) {
  const test::device_buffer<int> out(4);
  wait_in_vain<<<1, 1>>>(out.data());
  using status = ww::wait_status;
  EXPECT_EQ(out.read(), (std::vector{static_cast<int>(status::timed_out), static_cast<int>(status::cancelled),
                                     static_cast<int>(status::ready), 1}));
}

/// Each block fills its neighbour's box, and arrives there; a bulk copy of the caller's own joins the same phase.
__global__ void send_to_neighbour([[maybe_unused]] const int* extra, [[maybe_unused]] int* out) {
  if constexpr (ww::target::has_cluster) {
    __shared__ ww::barrier<scope::cluster> bar;
    __shared__ int box[32];
    __shared__ ww::vec<int, 4> copied;
    const ww::cluster all;
    const int next = (all.block_rank() + 1) % all.block_count();
    ww::init(all, bar, 33);
    all.in_block(box, next)[threadIdx.x] = all.rank();
    bar.arrive_in_block(next);
    if (threadIdx.x == 0) {
      bar.expect_bytes(4);
      asm volatile(
          "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 16, [%2];" ::"l"(
              __cvta_generic_to_shared(&copied)),
          "l"(extra), "l"(__cvta_generic_to_shared(bar.native_handle()))
          : "memory");
      bar.arrive_expecting_bytes(12);
    }
    ww::phase first;
    bar.wait(first);
    out[all.rank()] = box[31 - threadIdx.x] + copied[3];
  }
}

TEST(barrier, takes_arrivals_from_another_block_and_counts_bytes) {
  if (test::target_of(send_to_neighbour) < 90) GTEST_SKIP();
  const test::device_buffer<int> extra(std::vector{0, 0, 0, 1000}), out(96);
  ww::launch_config config{3, 32};
  config.cluster = 3;
  test::check(ww::launch(config, send_to_neighbour, extra.data(), out.data()));
  std::vector<int> expected(96);
  for (int i = 0; i < 96; ++i) expected[i] = (i / 32 + 2) % 3 * 32 + 31 - i % 32 + 1000;
  EXPECT_EQ(out.read(), expected);
}

TEST(barrier, with_host_threads) { expect_rotation_with_host(4); }

TEST(barrier_soak, a_hundred_million_phases) {
  constexpr int blocks = 2000, threads = 64, steps = 25'000;
  std::vector<int> start, expected;
  for (int i = 0; i < blocks; ++i) {
    for (const int each : rotated(threads, 0)) start.push_back(each);
    for (const int each : rotated(threads, steps)) expected.push_back(each);
  }
  const test::device_buffer<int> values(start);
  rotate_in_block<ww::barrier<scope::block>><<<blocks, threads>>>(values.data(), steps);
  EXPECT_TRUE(test::same(values.read(), expected));
}

}  // namespace
