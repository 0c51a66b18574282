// A graph keeps the addresses of what it copies, and reads or writes them anew at each launch.
#include <vector>

#include <sys/mman.h>

#include "host_memory.cuh"

using scenario::check;
using scenario::expect;
using scenario::new_stream;
using scenario::pinned;
using scenario::zeros;

namespace {

[[gnu::noinline]] cudaGraphExec_t capture_copy(int* to, const int* from) {
  cudaStream_t stream = new_stream();
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t instance = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  // SITE captured_source_freed captured_target_freed captured_source_moved captured_source_unmapped
  // SITE captured_pinned_source_freed captured_source_unregistered captured_device_target_freed
  // SITE captured_variable_has_gone
  check(cudaMemcpyAsync(to, from, sizeof(int), cudaMemcpyDefault, stream));
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&instance, graph));
  return instance;
}

void replay(cudaGraphExec_t instance) {
  check(cudaGraphLaunch(instance, nullptr));
  check(cudaDeviceSynchronize());
}

template <class Release>
void replay_and_release(bool fixed, cudaGraphExec_t instance, Release release) {
  replay(instance);
  if (!fixed) release();
  replay(instance);
  if (fixed) release();
}

// PaddlePaddle/Paddle#78568
// FINDING use-after-free: a graph's cudaMemcpy reads pageable memory that has been freed
// ADVICE until its last launch has finished
SCENARIO(captured_source_freed) {
  const int* source = new int[100]();
  replay_and_release(fixed, capture_copy(zeros(1), source + 50), [=] {
    // SITE captured_source_freed
    delete[] source;
  });
}

// FINDING use-after-free: writes pageable memory that has been freed
SCENARIO(captured_target_freed) {
  auto* target = static_cast<int*>(std::malloc(1 << 20));
  replay_and_release(fixed, capture_copy(target, zeros(1)), [=] {
    // SITE captured_target_freed
    std::free(target);
  });
}

// FINDING use-after-free: reads pageable memory that has been freed
SCENARIO(captured_source_moved) {
  auto* source = static_cast<int*>(std::calloc(1, sizeof(int)));
  replay_and_release(fixed, capture_copy(zeros(1), source), [&] {
    // SITE captured_source_moved
    void* moved = std::realloc(source, 64 << 20);
    expect(moved != nullptr);
    source = static_cast<int*>(moved);
  });
  std::free(source);
}

// FINDING use-after-free: reads pageable memory that has been freed
SCENARIO(captured_source_unmapped) {
  auto* source = static_cast<int*>(mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  replay_and_release(fixed, capture_copy(zeros(1), source), [=] {
    // SITE captured_source_unmapped
    expect(munmap(source, 4096) == 0);
  });
}

// FINDING use-after-free: reads a pinned allocation of 4 bytes that has been freed
SCENARIO(captured_pinned_source_freed) {
  int* source = pinned(1);
  replay_and_release(fixed, capture_copy(zeros(1), source), [=] { check(cudaFreeHost(source)); });
}

// FINDING use-after-free: that has been unregistered
SCENARIO(captured_source_unregistered) {
  std::vector<int> source(1);
  check(cudaHostRegister(source.data(), sizeof(int), cudaHostRegisterDefault));
  replay_and_release(fixed, capture_copy(zeros(1), source.data()),
                     [&] { check(cudaHostUnregister(source.data())); });
}

// FINDING use-after-free: writes a device allocation of 4 bytes that has been freed
SCENARIO(captured_device_target_freed) {
  int* target = zeros(1);
  replay_and_release(fixed, capture_copy(target, zeros(1)), [=] { check(cudaFree(target)); });
}

[[gnu::noinline]] cudaGraphExec_t capture_with_own_variable(int* target) {
  const int value = 7;
  return capture_copy(target, &value);
}

// FINDING use-after-free: was a variable of a function that has returned
SCENARIO(captured_variable_has_gone) {
  int *target = zeros(1), value = 0, seen = 0;
  cudaGraphExec_t instance = fixed ? capture_copy(target, &value) : capture_with_own_variable(target);
  value = 7;
  replay(instance);
  check(cudaMemcpy(&seen, target, sizeof seen, cudaMemcpyDeviceToHost));
  expect(seen == value || !fixed);
}

}  // namespace
