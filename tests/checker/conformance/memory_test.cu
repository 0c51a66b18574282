// The runtime's memory calls. These pass on a GPU and in the simulator alike.
#include <numeric>

#include "support/device_buffer.hpp"
#include "support/runtime.hpp"

namespace {

__device__ int table[4] = {1, 2, 3, 4};
__device__ int* second_entry = &table[1];
__constant__ float weights[3] = {0.5F, 1.5F, 2.5F};
__device__ __managed__ int managed_total = 5;

__global__ void add_one(int* values) { ++values[threadIdx.x]; }

__global__ void use_variables() {
  *second_entry += static_cast<int>(weights[threadIdx.x + 1] * 2);
  managed_total += table[3];
}

TEST(memory, pinned_mapped_registered_and_managed_memory_is_shared_with_kernels) {
  int *pinned = nullptr, *mapped = nullptr, *managed = nullptr, *alias = nullptr;
  std::vector<int> own(2048);
  EXPECT_OK(cudaMallocHost(&pinned, 16));
  EXPECT_OK(cudaHostAlloc(&mapped, 16, cudaHostAllocMapped));
  EXPECT_OK(cudaMallocManaged(&managed, 16));
  EXPECT_OK(cudaHostRegister(own.data(), own.size() * 4, cudaHostRegisterMapped));
  EXPECT_FAILS(cudaHostRegister(own.data(), 16, 0), cudaErrorHostMemoryAlreadyRegistered);
  for (int* host : {pinned, mapped, managed, own.data()}) {
    alias = host;
    if (host != managed) EXPECT_OK(cudaHostGetDevicePointer(&alias, host, 0));
    std::iota(host, host + 4, 10);
    add_one<<<1, 4>>>(alias);
    EXPECT_OK(cudaDeviceSynchronize());
    EXPECT_EQ(std::vector(host, host + 4), (std::vector{11, 12, 13, 14}));
  }
  EXPECT_OK(cudaHostUnregister(own.data()));
  EXPECT_FAILS(cudaHostUnregister(own.data()), cudaErrorHostMemoryNotRegistered);
  EXPECT_OK(cudaFreeHost(pinned));
  EXPECT_OK(cudaFreeHost(mapped));
  EXPECT_OK(cudaFree(managed));
}

TEST(memory, pointers_know_their_kind) {
  int *device = nullptr, *pinned = nullptr, *managed = nullptr, plain = 0;
  EXPECT_OK(cudaMalloc(&device, 64));
  EXPECT_OK(cudaMallocHost(&pinned, 64));
  EXPECT_OK(cudaMallocManaged(&managed, 64));
  const auto kind_of = [](const int* pointer) {
    cudaPointerAttributes attributes{};
    EXPECT_OK(cudaPointerGetAttributes(&attributes, pointer));
    return attributes.type;
  };
  EXPECT_EQ(kind_of(device + 3), cudaMemoryTypeDevice);
  EXPECT_EQ(kind_of(pinned + 3), cudaMemoryTypeHost);
  EXPECT_EQ(kind_of(managed + 3), cudaMemoryTypeManaged);
  EXPECT_EQ(kind_of(&plain), cudaMemoryTypeUnregistered);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(device) % 256, 0);
}

TEST(memory, variables_have_their_initial_values_and_can_be_copied) {
  const float three = 3;
  EXPECT_OK(cudaMemcpyToSymbol(weights, &three, 4, 4));
  use_variables<<<1, 1>>>();
  std::vector<int> values(4);
  EXPECT_OK(cudaMemcpyFromSymbol(values.data(), table, 16));
  EXPECT_EQ(values, (std::vector{1, 8, 3, 4}));
  EXPECT_EQ(managed_total, 9);

  void* address = nullptr;
  std::size_t size = 0;
  EXPECT_OK(cudaGetSymbolAddress(&address, table));
  EXPECT_OK(cudaGetSymbolSize(&size, table));
  EXPECT_OK(cudaMemset(address, 0, size - 4));
  EXPECT_OK(cudaMemcpyFromSymbol(values.data(), table, 16));
  EXPECT_EQ(values, (std::vector{0, 0, 0, 4}));
  EXPECT_OK(cudaMemcpyFromSymbol(values.data(), managed_total, 4));
  EXPECT_EQ(values[0], 9);
  EXPECT_FAILS(cudaMemcpyFromSymbol(values.data(), table, 16, 4), cudaErrorInvalidValue);
  EXPECT_FAILS(cudaGetSymbolSize(&size, three), cudaErrorInvalidSymbol);
}

TEST(memory, pitched_copies_and_memsets_keep_to_their_rows) {
  char* rows = nullptr;
  std::size_t pitch = 0;
  EXPECT_OK(cudaMallocPitch(&rows, &pitch, 5, 3));
  EXPECT_OK(cudaMemset2D(rows, pitch, '.', 5, 3));
  EXPECT_OK(cudaMemcpy2D(rows + 1, pitch, "abc-def-", 4, 3, 2, cudaMemcpyHostToDevice));
  std::string text(18, '|');
  EXPECT_OK(cudaMemcpy2D(text.data(), 6, rows, pitch, 5, 3, cudaMemcpyDefault));
  EXPECT_EQ(text, ".abc.|.def.|.....|");
  EXPECT_FAILS(cudaMemcpy2D(text.data(), 4, rows, pitch, 5, 3, cudaMemcpyDefault),
               cudaErrorInvalidPitchValue);
  EXPECT_OK(cudaFree(rows));
}

TEST(memory, stream_ordered_memory_and_pageable_sources) {
  const test::stream stream;
  int* memory = nullptr;
  int value = 41;
  EXPECT_OK(cudaMallocAsync(&memory, 4, stream));
  EXPECT_OK(cudaMemcpyAsync(memory, &value, 4, cudaMemcpyHostToDevice, stream));
  value = 0;
  add_one<<<1, 1, 0, stream>>>(memory);
  EXPECT_OK(cudaMemcpyAsync(&value, memory, 4, cudaMemcpyDeviceToHost, stream));
  EXPECT_OK(cudaFreeAsync(memory, stream));
  EXPECT_OK(cudaStreamSynchronize(stream));
  EXPECT_EQ(value, 42);
}

TEST(memory, bad_calls_get_error_codes) {
  char* memory = nullptr;
  std::vector<char> host(8 << 20);
  EXPECT_FAILS(cudaMalloc(&memory, std::size_t{1} << 50), cudaErrorMemoryAllocation);
  EXPECT_OK(cudaMalloc(&memory, 0));
  EXPECT_EQ(memory, nullptr);
  EXPECT_OK(cudaMalloc(&memory, 1024));
  EXPECT_FAILS(cudaMemcpy(memory, host.data(), 1025, cudaMemcpyHostToDevice), cudaErrorInvalidValue);
  EXPECT_FAILS(cudaMemcpy(host.data(), memory + 1000, 25, cudaMemcpyDeviceToHost), cudaErrorInvalidValue);
  EXPECT_FAILS(cudaMemcpy(host.data(), memory, 4, cudaMemcpyHostToDevice), cudaErrorInvalidValue);
  EXPECT_FAILS(cudaMemcpy(nullptr, memory, 4, cudaMemcpyDeviceToHost), cudaErrorInvalidValue);
  EXPECT_FAILS(cudaMemset(memory, 0, 1025), cudaErrorInvalidValue);
  EXPECT_FAILS(cudaMemset(host.data(), 0, 4), cudaErrorInvalidValue);
  EXPECT_FAILS(cudaFree(memory + 4), cudaErrorInvalidValue);
  EXPECT_FAILS(cudaFree(host.data()), cudaErrorInvalidValue);
  EXPECT_OK(cudaFree(memory));
  EXPECT_FAILS(cudaFree(memory), cudaErrorInvalidValue);
  EXPECT_OK(cudaFree(nullptr));
  EXPECT_FAILS(cudaSetDevice(1000), cudaErrorInvalidDevice);
}

TEST(errors, have_names_and_texts) {
  EXPECT_STREQ(cudaGetErrorName(cudaErrorCooperativeLaunchTooLarge), "cudaErrorCooperativeLaunchTooLarge");
  EXPECT_STREQ(cudaGetErrorString(cudaSuccess), "no error");
  EXPECT_STREQ(cudaGetErrorString(cudaErrorMemoryAllocation), "out of memory");
  EXPECT_STREQ(cudaGetErrorString(cudaErrorInvalidResourceHandle), "invalid resource handle");
}

}  // namespace
