// Flags between a host thread and a running kernel.
#include <thread>

#include <cuda/atomic>
#include <unistd.h>

#include "host_memory.cuh"

using scenario::check;
using scenario::expect;
using scenario::pinned;
using scenario::zeros;

namespace {

using system_flag = cuda::atomic_ref<int, cuda::thread_scope_system>;

enum class signal_by { volatile_store, release, device_atomic, plain_store };
enum class mistake { none, no_fence, device_fence, data_after_flag };

__device__ void put(int* data) {
  // SITE kernel_signals_with_no_fence kernel_signals_with_device_fence kernel_signals_too_soon
  // SITE host_never_reads_flag
  *data = 7;
}

__global__ void signal_host(int* data, int* flag, signal_by how, mistake made) {
  if (made != mistake::data_after_flag) put(data);
  if (made == mistake::device_fence) __threadfence();
  if (made != mistake::device_fence && made != mistake::no_fence && how != signal_by::release)
    __threadfence_system();
  if (how == signal_by::volatile_store) *static_cast<volatile int*>(flag) = 1;
  if (how == signal_by::release) system_flag(*flag).store(1, cuda::memory_order_release);
  if (how == signal_by::device_atomic) atomicExch(flag, 1);
  if (how == signal_by::plain_store) *flag = 1;
  if (made == mistake::data_after_flag) put(data);
}

void poll(const volatile int* flag, int until = 1) {
  while (*flag < until) continue;
}

void expect_seven(const volatile int* data, bool must_hold = true) {
  // SITE kernel_signals_with_no_fence kernel_signals_with_device_fence kernel_signals_too_soon
  // SITE host_never_reads_flag
  const int seen = *data;
  expect(seen == 7 || !must_hold);
}

void hand_to_host(signal_by how, mistake made) {
  int* words = pinned(2);
  signal_host<<<1, 1>>>(words, words + 1, how, made);
  poll(words + 1);
  expect_seven(words, made == mistake::none);
  check(cudaDeviceSynchronize());
}

// FINDING host-race: which a kernel writes
SCENARIO(kernel_signals_with_no_fence) {
  hand_to_host(signal_by::volatile_store, fixed ? mistake::none : mistake::no_fence);
}

// FINDING host-race: which a kernel writes
SCENARIO(kernel_signals_with_device_fence) {
  hand_to_host(signal_by::device_atomic, fixed ? mistake::none : mistake::device_fence);
}

// FINDING host-race: which a kernel writes
SCENARIO(kernel_signals_too_soon) {
  hand_to_host(signal_by::release, fixed ? mistake::none : mistake::data_after_flag);
}

SCENARIO(host_polls_plain_store) { hand_to_host(signal_by::plain_store, mistake::none); }

SCENARIO(host_polls_copy) {
  int *words = pinned(2), *values = zeros(2);
  signal_host<<<1, 1>>>(values, values + 1, signal_by::plain_store, mistake::none);
  for (const int i : {0, 1})
    check(cudaMemcpyAsync(words + i, values + i, sizeof(int), cudaMemcpyDeviceToHost));
  poll(words + 1);
  expect_seven(words);
}

SCENARIO(host_sleeps_and_looks_once) {
  int* words = pinned(2);
  signal_host<<<1, 1>>>(words, words + 1, signal_by::release, mistake::none);
  usleep(50'000);
  expect(system_flag(words[1]).load() == 1);
  expect_seven(words);
}

// FINDING host-race: which a kernel writes
SCENARIO(host_never_reads_flag) {
  int *data = pinned(1), *flag = pinned(1);
  signal_host<<<1, 1>>>(data, flag, signal_by::release, mistake::none);
  usleep(20'000);
  if (fixed) poll(flag);
  expect_seven(data);
}

SCENARIO(host_polls_beside_waiting_thread) {
  int* words = pinned(2);
  signal_host<<<1, 1>>>(words, words + 1, signal_by::release, mistake::none);
  std::thread waiter([] { check(cudaDeviceSynchronize()); });
  poll(words + 1);
  expect_seven(words);
  waiter.join();
}

struct mailbox {
  int asked, answered, question, answer;
};

__global__ void serve(mailbox* box, int rounds, bool fences) {
  for (int round = 1; round <= rounds; ++round) {
    while (*static_cast<volatile int*>(&box->asked) < round) continue;
    if (fences) __threadfence_system();
    // SITE kernel_does_not_acquire host_signals_too_soon
    box->answer = 2 * box->question;
    system_flag(box->answered).store(round, cuda::memory_order_release);
  }
}

void put_question(mailbox* box, int value) {
  // SITE kernel_does_not_acquire host_signals_too_soon
  box->question = value;
}

template <class Meanwhile>
void ask(int rounds, bool fences, bool is_in_order, Meanwhile meanwhile) {
  auto* box = reinterpret_cast<mailbox*>(pinned(4));
  serve<<<1, 1>>>(box, rounds, fences);
  meanwhile();
  for (int round = 1; round <= rounds; ++round) {
    if (is_in_order) put_question(box, round);
    system_flag(box->asked).store(round);
    if (!is_in_order) put_question(box, round);
    poll(&box->answered, round);
    expect(box->answer == 2 * round || !fences || !is_in_order);
  }
}

// FINDING host-race: the host writes memory .* which a kernel reads
// ADVICE an acquire before the second, both at system scope
SCENARIO(kernel_does_not_acquire) {
  ask(100, fixed, true, [] {});
}

// FINDING host-race: the host writes memory .* which a kernel reads
// ADVICE a release after the first access
SCENARIO(host_signals_too_soon) {
  ask(1, true, fixed, [] {});
}

// More accesses than are watched beside a kernel that cannot finish.
SCENARIO(host_works_beside_server) {
  constexpr int count = 1 << 20;
  volatile int* spare = pinned(count);
  ask(2, true, true, [=] {
    for (int i = 0; i < count; ++i) spare[i] = i;
  });
}

}  // namespace
