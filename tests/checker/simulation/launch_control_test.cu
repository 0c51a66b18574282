// Which blocks start, and which are cancelled, in a kernel with cluster launch control. It runs on seed 0.
#include "checker/findings/blackwell/launch_control.cuh"
#include "support/device_buffer.hpp"
#include "support/runtime.hpp"

namespace {

/// Notes for each index of the grid which block worked on it, counted from 1.
__global__ void note_workers(int* workers) {
  const auto rank_of = [](uint3 index) {
    return static_cast<int>((index.z * gridDim.y + index.y) * gridDim.x + index.x);
  };
  __shared__ raw::answer answer;
  __shared__ raw::barrier bar;
  raw::init(&bar, 1);
  uint3 index = blockIdx;
  for (int parity = 0;; parity ^= 1) {
    raw::arrive_with_bytes(&bar, sizeof answer);
    raw::try_cancel(&answer, &bar);
    workers[rank_of(index)] += 1 + rank_of(blockIdx);
    raw::wait(&bar, parity);
    const raw::answer got = raw::load_answer(&answer);
    if (!raw::has_cancelled(got)) return;
    index = raw::first_block_of_three_dimensions(got);
    raw::fence_proxy();
  }
}

/// Returns how many blocks started.
int started_blocks(dim3 grid) {
  const test::device_buffer<int> workers(std::vector<int>(std::size_t{grid.x} * grid.y * grid.z, 0));
  note_workers<<<grid, 1>>>(workers.data());
  const std::vector<int> seen = workers.read();
  int started = 0;
  for (int i = 0; i < static_cast<int>(seen.size()); ++i) {
    EXPECT_TRUE(seen[i] >= 1 && seen[i] <= i + 1 && seen[seen[i] - 1] == seen[i])
        << "block " << i << " has " << seen[i];
    started += seen[i] == i + 1 ? 1 : 0;
  }
  return started;
}

TEST(launch_control, succeeds_in_the_smallest_grids) {
  EXPECT_EQ(started_blocks(1), 1);
  EXPECT_EQ(started_blocks(2), 1);
  EXPECT_EQ(started_blocks(3), 2);
  EXPECT_EQ(started_blocks({2, 3, 4}), 8);
}

/// Every block waits for all others, and only then makes a request.
__global__ void meet_then_ask(unsigned* arrivals, int* cancelled) {
  __shared__ raw::answer answer;
  __shared__ raw::barrier bar;
  if (arrivals != nullptr) {
    atomicAdd(arrivals, 1);
    RAW_AWAIT("relaxed.gpu", arrivals, gridDim.x);
  }
  raw::init(&bar, 1);
  raw::arrive_with_bytes(&bar, sizeof answer);
  raw::try_cancel(&answer, &bar);
  raw::wait(&bar, 0);
  cancelled[blockIdx.x] = raw::has_cancelled(raw::load_answer(&answer)) ? 1 : 0;
}

TEST(launch_control, keeps_back_no_block_that_the_others_wait_for) {
  const test::device_buffer<unsigned> arrivals(std::vector{0U});
  const test::device_buffer<int> cancelled(9);
  meet_then_ask<<<9, 1>>>(arrivals.data(), cancelled.data());
  EXPECT_EQ(cancelled.read(), std::vector(9, 0));
}

TEST(launch_control, cancels_no_block_of_a_cooperative_launch) {
  const test::device_buffer<int> cancelled(100);
  EXPECT_OK(
      test::launch_with(test::cooperative(), 100, 1, nullptr, meet_then_ask, nullptr, cancelled.data()));
  EXPECT_EQ(cancelled.read(), std::vector(100, 0));
}

__global__ void trigger_and_await(int* flag) {
  cudaTriggerProgrammaticLaunchCompletion();
  __shared__ raw::answer answer;
  __shared__ raw::barrier bar;
  raw::init(&bar, 1);
  raw::arrive_with_bytes(&bar, sizeof answer);
  raw::try_cancel(&answer, &bar);
  raw::wait(&bar, 0);
  if (raw::has_cancelled(raw::load_answer(&answer))) RAW_AWAIT("relaxed.gpu", flag, 1);
}

__global__ void raise_flag(int* flag) { RAW_STORE("relaxed.gpu", flag, 1); }

TEST(launch_control, counts_a_cancelled_block_as_having_let_a_dependent_launch_start) {
  const test::device_buffer<int> flag(std::vector{0});
  trigger_and_await<<<2, 1>>>(flag.data());
  EXPECT_OK(test::launch_with(test::overlapping(), 1, 1, nullptr, raise_flag, flag.data()));
  EXPECT_EQ(flag.read()[0], 1);
}

}  // namespace
