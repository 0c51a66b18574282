// What is true of the simulator and not of a GPU. Some of these kernels are wrong, so they run with --no-check.
#include <chrono>
#include <cmath>
#include <fstream>

#include "support/device_buffer.hpp"
#include "support/runtime.hpp"

namespace {

__global__ void read_fresh(const float* global, float* out) {
  __shared__ float shared[32];
  if (global == nullptr) shared[threadIdx.x] = 0;
  out[threadIdx.x] = global[threadIdx.x];
  out[32 + threadIdx.x] = static_cast<volatile float*>(shared)[threadIdx.x];
}

/// Reads each destination before and after the wait.
__global__ void copy_and_peek(const int* in, int* out) {
  __shared__ alignas(16) volatile int tile[8];
  __shared__ std::uint64_t barrier;
  const auto to = static_cast<unsigned>(__cvta_generic_to_shared(const_cast<int*>(tile)));
  const auto on = static_cast<unsigned>(__cvta_generic_to_shared(&barrier));
  tile[0] = tile[4] = 0;
  asm volatile("cp.async.ca.shared.global [%0], [%1], 16; cp.async.commit_group;" ::"r"(to), "l"(in)
               : "memory");
  __syncthreads();
  out[0] = tile[0];
  asm volatile("cp.async.wait_group 0;" ::: "memory");
  out[1] = tile[0];

  asm volatile(
      "mbarrier.init.shared.b64 [%2], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%2], 16;"
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0+16], [%1], 16, [%2];" ::"r"(to),
      "l"(in), "r"(on)
      : "memory");
  out[2] = tile[4];
  asm volatile(
      "{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again; }" ::"r"(on)
      : "memory");
  out[3] = tile[4];

  asm volatile(
      "cp.async.bulk.global.shared::cta.bulk_group [%1+16], [%0], 16; cp.async.bulk.commit_group;" ::"r"(to),
      "l"(out)
      : "memory");
  tile[0] = 99;
  asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
}

__device__ std::uint64_t now() {
  std::uint64_t time = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

__global__ void wait_with_timeout(const volatile int* flag, std::uint64_t limit, std::uint64_t* waited) {
  const std::uint64_t start = now();
  while (*flag == 0 && now() - start < limit) continue;
  *waited = now() - start;
}

__global__ void touch(char* memory, std::size_t stride) { memory[threadIdx.x * stride] += 1; }

__device__ int per_device = 7;

__global__ void pass_on(const volatile int* from, volatile int* to) {
  while (*from == 0) continue;
  *to = *from + per_device++;
}

long resident_megabytes() {
  long pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages / 256;
}

TEST(simulator, fresh_memory_holds_garbage) {
  float* fresh = nullptr;
  EXPECT_OK(cudaMalloc(&fresh, 128));
  const test::device_buffer<float> out(64);
  read_fresh<<<1, 32>>>(fresh, out.data());
  for (const float each : out.read()) EXPECT_FALSE(std::fabs(each) < 1e30F);
}

TEST(simulator, copies_land_only_when_waited_for) {
  const test::device_buffer<int> in(std::vector{5, 6, 7, 8}), out(8);
  copy_and_peek<<<1, 1>>>(in.data(), out.data());
  EXPECT_EQ(out.read(), (std::vector{0, 5, 0, 5, 99, 6, 7, 8}));
}

TEST(simulator, a_long_timeout_fires_at_once) {
  constexpr std::uint64_t limit = 30'000'000'000;
  const test::device_buffer<int> flag(std::vector{0});
  const test::device_buffer<std::uint64_t> waited(1);
  const auto start = std::chrono::steady_clock::now();
  wait_with_timeout<<<1, 1>>>(flag.data(), limit, waited.data());
  EXPECT_GE(waited.read()[0], limit);
  EXPECT_LT(waited.read()[0], limit + limit / 4);
  EXPECT_LT(std::chrono::steady_clock::now() - start, std::chrono::seconds(5));
}

TEST(simulator, a_huge_allocation_costs_only_what_is_touched) {
  constexpr std::size_t gigabyte = 1 << 30;
  const long before = resident_megabytes();
  char *cleared = nullptr, *untouched = nullptr;
  EXPECT_OK(cudaMalloc(&untouched, 64 * gigabyte));
  EXPECT_OK(cudaMalloc(&cleared, 8 * gigabyte));
  EXPECT_OK(cudaMemset(cleared, 3, 8 * gigabyte));
  touch<<<1, 64>>>(untouched, gigabyte);
  touch<<<1, 8>>>(cleared, gigabyte);
  char seen[2] = {};
  EXPECT_OK(cudaMemcpy(seen, cleared + 7 * gigabyte, 2, cudaMemcpyDeviceToHost));
  EXPECT_EQ(std::vector(seen, seen + 2), (std::vector<char>{4, 3}));
  EXPECT_LT(resident_megabytes() - before, 16);
  EXPECT_OK(cudaFree(cleared));
  EXPECT_OK(cudaFree(untouched));
}

TEST(simulator, peer_devices_run_side_by_side_with_their_own_variables) {
  int devices = 0;
  EXPECT_OK(cudaGetDeviceCount(&devices));
  ASSERT_EQ(devices, 4);
  const test::device_buffer<int> chain(std::vector{1, 0, 0, 0, 0});
  for (int device = devices - 1; device >= 0; --device) {
    EXPECT_OK(cudaSetDevice(device));
    if (device != 0) EXPECT_OK(cudaDeviceEnablePeerAccess(0, 0));
    pass_on<<<1, 1>>>(chain.data() + device, chain.data() + device + 1);
  }
  EXPECT_OK(cudaSetDevice(3));
  EXPECT_FAILS(cudaDeviceEnablePeerAccess(0, 0), cudaErrorPeerAccessAlreadyEnabled);
  EXPECT_EQ(chain.read(), (std::vector{1, 8, 15, 22, 29}));

  int value = 0;
  EXPECT_OK(cudaMemcpyFromSymbol(&value, per_device, 4));
  EXPECT_EQ(value, 8);
  EXPECT_OK(cudaDeviceReset());
  EXPECT_OK(cudaMemcpyFromSymbol(&value, per_device, 4));
  EXPECT_EQ(value, 7);
  EXPECT_OK(cudaSetDevice(0));
}

}  // namespace
