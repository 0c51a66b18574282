// What the examples need on the host: a device, its memory, and a clock.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <vector>

#include <warpwise/host/status.cuh>

namespace example {

inline cudaDeviceProp find_device() {
  cudaDeviceProp device{};
  if (const warpwise::status found = cudaGetDeviceProperties(&device, 0); !found.ok()) {
    std::printf("There is no GPU (%s). Run the demo under warpwise-check.\n", found.message());
    std::exit(EXIT_FAILURE);
  }
  return device;
}

inline bool is_simulated(const cudaDeviceProp& device) {
  return std::string_view(device.name).substr(0, 9) == "Simulated";
}

inline void check(warpwise::status status) {
  if (status.ok()) return;
  std::fprintf(stderr, "CUDA error: %s\n", status.message());
  std::exit(EXIT_FAILURE);
}

template <class T>
T* allocate(std::int64_t count) {
  T* memory = nullptr;
  check(cudaMalloc(&memory, count * sizeof(T)));
  return memory;
}

/// The median over several rounds, in microseconds per call.
template <class Action>
double time_calls(int repeats, Action action) {
  cudaEvent_t start = nullptr;
  cudaEvent_t stop = nullptr;
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&stop));
  std::vector<float> milliseconds(repeats);
  for (float& elapsed : milliseconds) {
    check(cudaEventRecord(start));
    for (int i = 0; i < repeats; ++i) check(action());
    check(cudaEventRecord(stop));
    check(cudaEventSynchronize(stop));
    check(cudaEventElapsedTime(&elapsed, start, stop));
  }
  check(cudaEventDestroy(start));
  check(cudaEventDestroy(stop));
  std::sort(milliseconds.begin(), milliseconds.end());
  return milliseconds[repeats / 2] * 1000.0 / repeats;
}

}  // namespace example
