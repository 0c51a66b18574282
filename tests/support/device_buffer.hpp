#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <random>
#include <stdexcept>
#include <vector>

#include <cuda_runtime.h>
#include <gtest/gtest.h>

namespace test {

using bytes = std::vector<std::uint8_t>;

/// What output memory holds before a kernel writes it.
inline constexpr std::uint8_t untouched = 0xa5;

inline void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

inline bytes random_bytes(std::size_t count, unsigned seed) {
  std::mt19937 random(seed);
  bytes result(count);
  for (std::uint8_t& each : result) each = static_cast<std::uint8_t>(random());
  return result;
}

/// Names the first difference, where EXPECT_EQ would print only the start of both.
template <class T>
testing::AssertionResult same(const std::vector<T>& actual, const std::vector<T>& expected) {
  if (actual.size() != expected.size()) return testing::AssertionFailure() << "the sizes differ";
  const auto [a, e] = std::mismatch(actual.begin(), actual.end(), expected.begin());
  if (a == actual.end()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "element " << a - actual.begin() << " is " << +*a << ", not " << +*e;
}

/// Device memory between guard bytes, which every read checks.
template <class T>
class device_buffer {
 public:
  explicit device_buffer(std::size_t count) : count_(count) {
    check(cudaMalloc(&memory_, total_bytes()));
    check(cudaMemset(memory_, untouched, total_bytes()));
  }

  explicit device_buffer(const std::vector<T>& values) : device_buffer(values.size()) {
    check(cudaMemcpy(data(), values.data(), count_ * sizeof(T), cudaMemcpyHostToDevice));
  }

  device_buffer(const device_buffer&) = delete;
  device_buffer& operator=(const device_buffer&) = delete;
  ~device_buffer() { cudaFree(memory_); }

  T* data() const { return reinterpret_cast<T*>(memory_ + guard_bytes); }

  /// Waits for all launches, and throws if one failed.
  std::vector<T> read() const {
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
    bytes all(total_bytes());
    check(cudaMemcpy(all.data(), memory_, all.size(), cudaMemcpyDeviceToHost));
    const bytes guard(guard_bytes, untouched);
    EXPECT_TRUE(same(bytes(all.begin(), all.begin() + guard_bytes), guard)) << "before the buffer";
    EXPECT_TRUE(same(bytes(all.end() - guard_bytes, all.end()), guard)) << "after the buffer";
    std::vector<T> values(count_);
    std::copy_n(all.data() + guard_bytes, count_ * sizeof(T), reinterpret_cast<std::uint8_t*>(values.data()));
    return values;
  }

 private:
  static constexpr int guard_bytes = 256;
  std::size_t total_bytes() const { return count_ * sizeof(T) + 2 * guard_bytes; }

  std::uint8_t* memory_ = nullptr;
  std::size_t count_;
};

}  // namespace test
