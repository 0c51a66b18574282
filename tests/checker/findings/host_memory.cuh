#pragma once

#include <algorithm>

#include "scenario.hpp"

namespace scenario {

inline void expect(bool holds) {
  if (holds) return;
  std::fputs("a value is wrong\n", stderr);
  std::exit(EXIT_FAILURE);
}

/// Both hold zeros.
inline int* pinned(std::size_t count) {
  int* memory = nullptr;
  check(cudaMallocHost(&memory, count * sizeof(int)));
  return std::fill_n(memory, count, 0) - count;
}

inline int* managed(std::size_t count) {
  int* memory = nullptr;
  check(cudaMallocManaged(&memory, count * sizeof(int)));
  return std::fill_n(memory, count, 0) - count;
}

}  // namespace scenario
