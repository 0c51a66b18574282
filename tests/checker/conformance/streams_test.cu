// Streams, events, graphs and host threads. These pass on a GPU and in the simulator alike.
#include <atomic>
#include <thread>

#include "support/device_buffer.hpp"
#include "support/runtime.hpp"

namespace {

__global__ void append_digit(int* number, int digit) { *number = *number * 10 + digit; }
__global__ void add(int* sum, const int* a, const int* b) { *sum += *a + *b; }
__global__ void raise(volatile int* flag) { *flag = 1; }

__global__ void await(const volatile int* flag) {
  while (*flag == 0) {
  }
}

__global__ void answer(const volatile int* question, volatile int* reply, int rounds) {
  for (int i = 1; i <= rounds; ++i) {
    while (*question != i) {
    }
    *reply = i;
  }
}

cudaEvent_t new_event(unsigned flags = 0) {
  cudaEvent_t event = nullptr;
  EXPECT_OK(cudaEventCreateWithFlags(&event, flags));
  return event;
}

/// Zeros that every stream sees.
struct zeros : test::device_buffer<int> {
  explicit zeros(int count) : device_buffer(std::vector<int>(count)) { EXPECT_OK(cudaDeviceSynchronize()); }
};

TEST(streams, overlap) {
  test::preload(await, raise);
  const zeros flag(1);
  const test::stream first, second;
  cudaEvent_t event = new_event();
  await<<<1, 32, 0, first>>>(flag.data());
  EXPECT_OK(cudaEventRecord(event, first));
  EXPECT_EQ(cudaStreamQuery(first), cudaErrorNotReady);
  EXPECT_EQ(cudaEventQuery(event), cudaErrorNotReady);
  EXPECT_OK(cudaGetLastError());
  raise<<<1, 1, 0, second>>>(flag.data());
  while (cudaStreamQuery(first) == cudaErrorNotReady) {
  }
  EXPECT_OK(cudaEventQuery(event));
}

TEST(streams, follow_events_and_the_legacy_stream) {
  const zeros number(1);
  const test::stream blocking(cudaStreamDefault), apart;
  cudaEvent_t event = new_event();
  append_digit<<<1, 1, 0, blocking>>>(number.data(), 1);
  append_digit<<<1, 1, 0, cudaStreamLegacy>>>(number.data(), 2);
  append_digit<<<1, 1, 0, cudaStreamPerThread>>>(number.data(), 3);
  EXPECT_OK(cudaEventRecord(event, cudaStreamPerThread));
  EXPECT_OK(cudaStreamWaitEvent(apart, event));
  append_digit<<<1, 1, 0, apart>>>(number.data(), 4);
  EXPECT_EQ(number.read()[0], 1234);
}

TEST(streams, run_host_functions_in_order_and_unasked) {
  struct shared_state {
    int* number;
    std::atomic<int> seen;
  } state{nullptr, 0};
  EXPECT_OK(cudaMallocHost(&state.number, 4));
  *state.number = 0;
  const test::stream stream;
  append_digit<<<1, 1, 0, stream>>>(state.number, 7);
  EXPECT_OK(cudaLaunchHostFunc(
      stream,
      [](void* data) {
        auto& own = *static_cast<shared_state*>(data);
        own.seen = (*own.number)++;
      },
      &state));
  append_digit<<<1, 1, 0, stream>>>(state.number, 9);
  while (state.seen == 0) std::this_thread::yield();
  EXPECT_OK(cudaStreamSynchronize(stream));
  EXPECT_EQ(state.seen, 7);
  EXPECT_EQ(*state.number, 89);
  EXPECT_OK(cudaFreeHost(state.number));
}

TEST(host, and_kernel_poll_each_other) {
  constexpr int rounds = 100;
  int* mailbox = nullptr;
  EXPECT_OK(cudaMallocHost(&mailbox, 8));
  for (const bool on_other_thread : {false, true}) {
    mailbox[0] = mailbox[1] = 0;
    answer<<<1, 1>>>(mailbox, mailbox + 1, rounds);
    const auto ask = [box = static_cast<volatile int*>(mailbox)] {
      for (int i = 1; i <= rounds; ++i) {
        box[0] = i;
        while (box[1] != i) std::this_thread::yield();
      }
    };
    std::thread other;
    on_other_thread ? void(other = std::thread(ask)) : ask();
    EXPECT_OK(cudaDeviceSynchronize());
    if (on_other_thread) other.join();
    EXPECT_EQ(mailbox[1], rounds);
  }
  EXPECT_OK(cudaFreeHost(mailbox));
}

TEST(host, threads_launch_while_another_waits) {
  test::preload(await, raise);
  const zeros flag(1);
  await<<<1, 1, 0, cudaStreamPerThread>>>(flag.data());
  std::thread other([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    raise<<<1, 1, 0, cudaStreamPerThread>>>(flag.data());
    EXPECT_OK(cudaStreamSynchronize(cudaStreamPerThread));
  });
  EXPECT_OK(cudaStreamSynchronize(cudaStreamPerThread));
  other.join();
}

TEST(events, time_what_lies_between_them) {
  const zeros number(1);
  cudaEvent_t start = new_event(), stop = new_event(), untimed = new_event(cudaEventDisableTiming);
  float milliseconds = 0;
  EXPECT_FAILS(cudaEventElapsedTime(&milliseconds, start, stop), cudaErrorInvalidResourceHandle);
  EXPECT_OK(cudaEventRecord(start));
  append_digit<<<1, 1>>>(number.data(), 1);
  EXPECT_OK(cudaEventRecord(untimed));
  EXPECT_OK(cudaEventRecord(stop));
  EXPECT_OK(cudaEventSynchronize(stop));
  EXPECT_OK(cudaEventElapsedTime(&milliseconds, start, stop));
  EXPECT_GT(milliseconds, 0);
  EXPECT_FAILS(cudaEventElapsedTime(&milliseconds, start, untimed), cudaErrorInvalidResourceHandle);
}

TEST(graphs, fork_join_and_replay) {
  const zeros values(3);
  int* const v = values.data();
  const test::stream origin, side;
  cudaEvent_t fork = new_event(), join = new_event();
  cudaGraph_t graph = nullptr;
  int* temporary = nullptr;
  EXPECT_OK(cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal));
  EXPECT_OK(cudaMallocAsync(&temporary, 4, origin));
  EXPECT_OK(cudaMemsetAsync(temporary, 0, 4, origin));
  EXPECT_OK(cudaEventRecord(fork, origin));
  EXPECT_OK(cudaStreamWaitEvent(side, fork));
  append_digit<<<1, 1, 0, origin>>>(v, 1);
  append_digit<<<1, 1, 0, side>>>(temporary, 2);
  EXPECT_OK(cudaEventRecord(join, side));
  EXPECT_OK(cudaStreamWaitEvent(origin, join));
  add<<<1, 1, 0, origin>>>(v + 1, v, temporary);
  EXPECT_OK(cudaMemcpyAsync(v + 2, v + 1, 4, cudaMemcpyDeviceToDevice, origin));
  EXPECT_OK(cudaFreeAsync(temporary, origin));
  cudaStreamCaptureStatus status{};
  EXPECT_OK(cudaStreamIsCapturing(side, &status));
  EXPECT_EQ(status, cudaStreamCaptureStatusActive);
  EXPECT_OK(cudaStreamEndCapture(origin, &graph));
  EXPECT_EQ(values.read(), (std::vector{0, 0, 0}));

  cudaGraphExec_t instance = nullptr;
  EXPECT_OK(cudaGraphInstantiate(&instance, graph, 0));
  EXPECT_OK(cudaGraphDestroy(graph));
  for (int i = 0; i < 3; ++i) EXPECT_OK(cudaGraphLaunch(instance, i == 1 ? side : origin));
  EXPECT_EQ(values.read(), (std::vector{111, 129, 129}));
  EXPECT_OK(cudaGraphExecDestroy(instance));
}

TEST(graphs, keep_a_user_object_until_their_last_instance_goes) {
  static std::atomic<int> destroyed;
  const auto destroyed_within = [](int milliseconds) {
    for (int i = 0; i < milliseconds && destroyed == 0; ++i)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return destroyed.load();
  };
  const zeros number(1);
  const test::stream on;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t instance = nullptr;
  cudaUserObject_t object = nullptr;
  EXPECT_OK(cudaStreamBeginCapture(on, cudaStreamCaptureModeGlobal));
  append_digit<<<1, 1, 0, on>>>(number.data(), 1);
  EXPECT_OK(cudaStreamEndCapture(on, &graph));
  EXPECT_OK(cudaUserObjectCreate(
      &object, &destroyed, [](void*) { ++destroyed; }, 2, cudaUserObjectNoDestructorSync));
  EXPECT_OK(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove));
  EXPECT_OK(cudaUserObjectRelease(object));
  EXPECT_OK(cudaGraphInstantiate(&instance, graph, 0));
  EXPECT_OK(cudaGraphDestroy(graph));
  EXPECT_OK(cudaGraphLaunch(instance, on));
  EXPECT_OK(cudaStreamSynchronize(on));
  EXPECT_EQ(destroyed_within(20), 0);
  EXPECT_OK(cudaGraphExecDestroy(instance));
  EXPECT_OK(cudaDeviceSynchronize());
  EXPECT_EQ(destroyed_within(10'000), 1);
}

TEST(graphs, bad_captures_get_error_codes) {
  const zeros number(1);
  const test::stream origin, side;
  cudaEvent_t fork = new_event();
  cudaGraph_t graph = nullptr;
  EXPECT_FAILS(cudaStreamBeginCapture(cudaStreamLegacy, cudaStreamCaptureModeGlobal),
               cudaErrorStreamCaptureUnsupported);
  EXPECT_FAILS(cudaStreamEndCapture(origin, &graph), cudaErrorIllegalState);

  EXPECT_OK(cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal));
  EXPECT_FAILS(cudaStreamSynchronize(origin), cudaErrorStreamCaptureUnsupported);
  EXPECT_FAILS(cudaStreamEndCapture(origin, &graph), cudaErrorStreamCaptureInvalidated);

  EXPECT_OK(cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal));
  void* memory = nullptr;
  EXPECT_FAILS(cudaMalloc(&memory, 4), cudaErrorStreamCaptureUnsupported);
  EXPECT_FAILS(cudaStreamEndCapture(origin, &graph), cudaErrorStreamCaptureInvalidated);

  EXPECT_OK(cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal));
  EXPECT_OK(cudaEventRecord(fork, origin));
  EXPECT_OK(cudaStreamWaitEvent(side, fork));
  append_digit<<<1, 1, 0, side>>>(number.data(), 1);
  EXPECT_FAILS(cudaStreamEndCapture(origin, &graph), cudaErrorStreamCaptureUnjoined);
}

}  // namespace
