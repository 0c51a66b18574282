// A scenario is a small wrong program and its corrected twin: `program NAME wrong` and `program NAME fixed`. A further `print` prints its results.
// findings_test.py reads what each must give from the comments round it.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

#include <cuda_runtime.h>

namespace scenario {

inline std::map<std::string, void (*)(bool)>& all() noexcept {
  static std::map<std::string, void (*)(bool)> scenarios;
  return scenarios;
}

inline bool add(const char* name, void (*run)(bool)) noexcept {
  if (all().emplace(name, run).second) return true;
  std::fprintf(stderr, "two scenarios are called %s\n", name);
  std::abort();
}

inline void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(error));
  std::exit(EXIT_FAILURE);
}

/// All that `zeros` has allocated, with the sizes in bytes. It holds the scenario's results.
inline std::vector<std::pair<void*, std::size_t>> buffers;

/// Zeros that every stream sees.
template <class T = int>
T* zeros(std::size_t count) {
  T* memory = nullptr;
  check(cudaMalloc(&memory, count * sizeof(T)));
  check(cudaMemset(memory, 0, count * sizeof(T)));
  check(cudaDeviceSynchronize());
  buffers.emplace_back(memory, count * sizeof(T));
  return memory;
}

inline cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

}  // namespace scenario

#define SCENARIO(name)                                        \
  void run_##name(bool fixed);                                \
  const bool added_##name = scenario::add(#name, run_##name); \
  void run_##name([[maybe_unused]] bool fixed)
