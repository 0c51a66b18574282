// Work that several threads of the host submit.
#include <future>
#include <mutex>
#include <thread>

#include "scenario.hpp"

using scenario::check;
using scenario::zeros;

namespace {

__global__ void increment_each(int* values) {
  // SITE two_threads_launch second_thread_sleeps_first two_threads_poll
  ++values[threadIdx.x];
}

void launch_and_wait(int* values, bool polls = false) {
  cudaStream_t own = scenario::new_stream();
  increment_each<<<1, 32, 0, own>>>(values);
  while (polls && cudaStreamQuery(own) == cudaErrorNotReady) continue;
  check(cudaStreamSynchronize(own));
}

void launch_from_two_threads(bool take_turns, bool polls) {
  int* const values = zeros(32);
  std::mutex turn;
  const auto work = [&] {
    const auto held = take_turns ? std::unique_lock(turn) : std::unique_lock<std::mutex>();
    launch_and_wait(values, polls);
  };
  std::thread first(work), second(work);
  first.join();
  second.join();
}

// FINDING data-race: different streams
SCENARIO(two_threads_launch) { launch_from_two_threads(fixed, false); }

// FINDING data-race: different streams
SCENARIO(two_threads_poll) { launch_from_two_threads(fixed, true); }

// FINDING data-race: different streams
SCENARIO(second_thread_sleeps_first) {
  int* const values = zeros(32);
  std::promise<void> first_is_done;
  std::thread second([&, signal = first_is_done.get_future()] {
    fixed ? signal.wait() : std::this_thread::sleep_for(std::chrono::milliseconds(5));
    launch_and_wait(values);
  });
  launch_and_wait(values);
  first_is_done.set_value();
  second.join();
}

}  // namespace
