// Errors of captures, pools and attributes. These pass on a GPU and in the simulator alike.
#include <thread>

#include "support/device_buffer.hpp"
#include "support/runtime.hpp"

namespace {

__global__ void __cluster_dims__(2) in_pairs() {}

struct captured {
  template <class Queue>
  captured(cudaStream_t on, unsigned long long flags, Queue queue) {
    EXPECT_OK(cudaStreamBeginCapture(on, cudaStreamCaptureModeGlobal));
    queue();
    EXPECT_OK(cudaStreamEndCapture(on, &graph));
    EXPECT_OK(cudaGraphInstantiate(&runnable, graph, flags));
  }

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
};

TEST(captures, are_ended_by_their_own_thread_unless_relaxed) {
  for (const auto mode :
       {cudaStreamCaptureModeGlobal, cudaStreamCaptureModeThreadLocal, cudaStreamCaptureModeRelaxed}) {
    const test::stream on;
    cudaGraph_t graph = nullptr;
    EXPECT_OK(cudaStreamBeginCapture(on, mode));
    std::thread([&] {
      EXPECT_EQ(cudaStreamEndCapture(on, &graph),
                mode == cudaStreamCaptureModeRelaxed ? cudaSuccess : cudaErrorStreamCaptureWrongThread);
    }).join();
    EXPECT_FAILS(cudaStreamEndCapture(on, &graph), cudaErrorIllegalState);
  }
}

TEST(captures, of_a_blocking_stream_forbid_asking_the_legacy_stream) {
  for (const unsigned flags : {cudaStreamDefault, cudaStreamNonBlocking}) {
    const test::stream on(flags);
    const captured empty(on, 0, [&] {
      cudaStreamCaptureStatus status{};
      const cudaError_t expected = flags == cudaStreamDefault ? cudaErrorStreamCaptureImplicit : cudaSuccess;
      EXPECT_FAILS(cudaStreamIsCapturing(cudaStreamLegacy, &status), expected);
    });
  }
}

TEST(graph_memory, must_be_freed_before_the_next_launch) {
  const test::stream on;
  void* memory = nullptr;
  const auto allocate = [&] { EXPECT_OK(cudaMallocAsync(&memory, 64, on)); };
  const captured leaking(on, 0, allocate);
  EXPECT_OK(cudaGraphLaunch(leaking.runnable, on));
  EXPECT_FAILS(cudaGraphLaunch(leaking.runnable, on), cudaErrorInvalidValue);
  EXPECT_OK(cudaFreeAsync(memory, on));
  EXPECT_OK(cudaGraphLaunch(leaking.runnable, on));
  EXPECT_OK(cudaMemsetAsync(memory, 0, 64, on));

  const captured freeing(on, cudaGraphInstantiateFlagAutoFreeOnLaunch, allocate);
  const captured whole(on, 0, [&] {
    allocate();
    EXPECT_OK(cudaFreeAsync(memory, on));
  });
  for (int i = 0; i < 4; ++i) EXPECT_OK(cudaGraphLaunch(i < 2 ? freeing.runnable : whole.runnable, on));
  EXPECT_OK(cudaStreamSynchronize(on));
}

TEST(graph_memory, is_all_that_a_capture_can_free) {
  const test::stream on;
  void* memory = nullptr;
  EXPECT_OK(cudaMallocAsync(&memory, 64, on));
  const captured empty(on, 0, [&] { EXPECT_FAILS(cudaFreeAsync(memory, on), cudaErrorInvalidValue); });
  EXPECT_OK(cudaFreeAsync(memory, on));
}

TEST(attributes, cannot_change_a_cluster_that_was_compiled_in) {
  EXPECT_FAILS(cudaFuncSetAttribute(in_pairs, cudaFuncAttributeRequiredClusterWidth, 4),
               cudaErrorInvalidValue);
}

TEST(events, between_processes_are_not_timed) {
  cudaEvent_t event = nullptr;
  EXPECT_FAILS(cudaEventCreateWithFlags(&event, cudaEventInterprocess), cudaErrorInvalidValue);
  EXPECT_OK(cudaEventCreateWithFlags(&event, cudaEventInterprocess | cudaEventDisableTiming));
}

TEST(managed_memory, of_no_bytes_is_null) {
  int anything = 0;
  void* memory = &anything;
  EXPECT_OK(cudaMallocManaged(&memory, 0));
  EXPECT_EQ(memory, nullptr);
}

TEST(reset, leaves_the_memory_of_pools) {
  int *memory = nullptr, value = 0;
  EXPECT_OK(cudaMallocAsync(&memory, sizeof(int), nullptr));
  EXPECT_OK(cudaMemset(memory, 1, sizeof(int)));
  EXPECT_OK(cudaDeviceSynchronize());
  EXPECT_OK(cudaDeviceReset());
  EXPECT_OK(cudaMemcpy(&value, memory, sizeof value, cudaMemcpyDeviceToHost));
  EXPECT_EQ(value, 0x01010101);
  EXPECT_OK(cudaFree(memory));
}

}  // namespace
