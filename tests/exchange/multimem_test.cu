// These need several GPUs behind an NVLink switch, or the simulator.
#include <warpwise/exchange.cuh>
#include <warpwise/float_formats.cuh>

#include "support/device_buffer.hpp"
#include "support/multicast.hpp"

namespace ww = warpwise;
using test::check;

namespace {

constexpr int devices = 3;

class multimem : public testing::Test {
 protected:
  void SetUp() override {
    int count = 0;
    check(cudaGetDeviceCount(&count));
    if (count != devices || !test::multicast_memory::is_supported()) GTEST_SKIP();
  }
};

template <class T>
T value_at(const void* address) {
  T value;
  check(cudaMemcpy(&value, address, sizeof value, cudaMemcpyDeviceToHost));
  return value;
}

template <class T>
bool same_bits(const T& a, const T& b) {
  return std::memcmp(static_cast<const void*>(&a), static_cast<const void*>(&b), sizeof a) == 0;
}

/// Reduces the first value of the copies into the second, and combines the result into the third.
template <class T, int N, class Op>
__global__ void reduce_copies(ww::multicast_pointer<T> all) {
  const ww::vec<T, N> total = ww::load_vec_reduced<N>(all, Op{});
  ww::store(all + N, total);
  ww::update(all + 2 * N, total, Op{}, ww::relaxed<ww::scope::system>);
}

/// The third value starts as the device's first.
template <int N, class T, class Op>
void expect_reduced(Op, const T (&given)[devices], const T& total, const T& with_first) {
  const test::multicast_memory memory;
  using value = ww::vec<T, N>;
  for (int device = 0; device < devices; ++device) {
    const std::vector<T> three(3 * N, given[device]);
    check(cudaSetDevice(device));
    check(cudaMemcpy(memory.copies[device], three.data(), 3 * sizeof(value), cudaMemcpyHostToDevice));
    check(cudaDeviceSynchronize());
  }
  reduce_copies<T, N, Op><<<1, 1>>>(ww::multicast_pointer(static_cast<T*>(memory.all)));
  check(cudaDeviceSynchronize());
  for (int device = devices - 1; device >= 0; --device) {
    check(cudaSetDevice(device));
    const auto three = value_at<ww::vec<value, 3>>(memory.copies[device]);
    for (int i = 0; i < N; ++i) {
      EXPECT_TRUE(same_bits(three[0][i], given[device]) && same_bits(three[1][i], total))
          << sizeof(T) << " x " << N;
      EXPECT_TRUE(device != 0 || same_bits(three[2][i], with_first)) << sizeof(T) << " x " << N;
    }
  }
}

TEST_F(multimem, combines_integers) {
  expect_reduced<1>(ww::op::sum, {1, -5, 2}, -2, -1);
  expect_reduced<1>(ww::op::min, {1, -5, 2}, -5, -5);
  expect_reduced<1>(ww::op::max, {1U, 0U - 5, 2U}, 0U - 5, 0U - 5);
  expect_reduced<1>(ww::op::max, {1LL << 40, -5LL, 2LL}, 1LL << 40, 1LL << 40);
  expect_reduced<1>(ww::op::bit_xor, {1ULL << 40, 6ULL, 3ULL}, (1ULL << 40) + 5, 5ULL);
  expect_reduced<1>(ww::op::bit_and, {7U, 6U, 3U}, 2U, 2U);
  expect_reduced<1>(ww::op::bit_or, {1U, 4U, 8U}, 13U, 13U);
}

TEST_F(multimem, sums_floats) {
  expect_reduced<1>(ww::op::sum, {0.5, 2.0, 4.0}, 6.5, 7.0);
  expect_reduced<1>(ww::op::sum, {0.5F, 2.0F, 4.0F}, 6.5F, 7.0F);
  expect_reduced<4>(ww::op::sum, {0.5F, 2.0F, 4.0F}, 6.5F, 7.0F);
  // Added one at a time in their own precision, the ones would be lost.
  const auto h = __float2half;
  const auto b = __float2bfloat16;
  expect_reduced<2>(ww::op::sum, {h(2048), h(1), h(1)}, h(2050), h(4096));
  expect_reduced<8>(ww::op::sum, {b(256), b(1), b(1)}, b(258), b(512));
  expect_reduced<4>(ww::op::sum, {b(1), b(2), b(4)}, b(7), b(8));
}

struct shared_state {
  float values[32];
  unsigned arrivals;
};

/// Each device writes its own copy, and all meet on a counter that is in multicast memory too.
__global__ void all_reduce(shared_state* own, shared_state* all, float value, float* out) {
  own->values[threadIdx.x] = value * static_cast<float>(threadIdx.x);
  ww::fence_alias_proxy();
  ww::sync(ww::warp{});
  const ww::multicast_pointer arrivals(&all->arrivals);
  if (threadIdx.x == 0) ww::update(arrivals, 1, ww::op::sum, ww::release<ww::scope::system>);
  while (ww::load_reduced(arrivals, ww::op::min, ww::acquire<ww::scope::system>) != devices) continue;
  out[threadIdx.x] = ww::load_reduced(ww::multicast_pointer(all->values) + threadIdx.x, ww::op::sum);
}

TEST_F(multimem, releases_and_acquires) {
  const test::multicast_memory memory;
  std::vector<float*> outputs(devices);
  for (int device = 0; device < devices; ++device) {
    check(cudaSetDevice(device));
    check(cudaMalloc(&outputs[device], 32 * sizeof(float)));
    all_reduce<<<1, 32>>>(static_cast<shared_state*>(memory.copies[device]),
                          static_cast<shared_state*>(memory.all), static_cast<float>(device + 1),
                          outputs[device]);
  }
  for (int device = devices - 1; device >= 0; --device) {
    check(cudaSetDevice(device));
    EXPECT_EQ(value_at<float>(outputs[device] + 31), 31 * 6);
  }
}

}  // namespace
