#pragma once

#include <cstddef>
#include <memory>
#include <stdexcept>
#include <vector>

#include <warpwise/host/status.cuh>

namespace bench {

inline void check(warpwise::status status) {
  if (!status.ok()) throw std::runtime_error(status.message());
}

inline int sm_count() {
  int count = 0;
  check(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, 0));
  return count;
}

/// An array in device memory.
template <class T>
class device_array {
 public:
  /// Sets every bit, since new memory may still hold another implementation's right answer.
  explicit device_array(std::size_t count) : count_(count) {
    T* memory = nullptr;
    check(cudaMalloc(&memory, count * sizeof(T)));
    memory_.reset(memory);
    check(cudaMemset(memory, 0xff, count * sizeof(T)));
  }

  explicit device_array(const std::vector<T>& values) : device_array(values.size()) {
    check(cudaMemcpy(data(), values.data(), count_ * sizeof(T), cudaMemcpyHostToDevice));
  }

  T* data() const { return memory_.get(); }
  std::size_t size() const { return count_; }

  std::vector<T> to_host() const {
    std::vector<T> values(count_);
    check(cudaMemcpy(values.data(), data(), count_ * sizeof(T), cudaMemcpyDeviceToHost));
    return values;
  }

 private:
  struct release {
    void operator()(T* memory) const { cudaFree(memory); }
  };

  std::unique_ptr<T, release> memory_;
  std::size_t count_;
};

}  // namespace bench
