// `verdicts MODE` does one thing that the report must be honest about.
#undef NDEBUG
#include <cassert>
#include <cstdio>
#include <string>

#include <cuda_runtime.h>

#include "../findings/many_registers.cuh"

namespace {

__global__ void print_target() {
#ifdef __CUDA_ARCH__
  printf("target %d\n", __CUDA_ARCH__);
#endif
}

__global__ void stop() { assert(threadIdx.x == 1); }
__global__ void use_many_registers(float* values, int rounds) { keep_floats_alive<64>(values, rounds); }

void call_driver_as_of(int version) {
  void* function = nullptr;
  cudaGetDriverEntryPointByVersion("cuCtxGetDevice", &function, version, cudaEnableDefault);
  int device = 0;
  reinterpret_cast<int (*)(int*, void*)>(function)(&device, nullptr);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argc > 1 ? argv[1] : "";
  float* values = nullptr;
  cudaMalloc(&values, 64 * 4096);
  cudaMemset(values, 0, 64 * 4096);
  print_target<<<1, 1>>>();
  if (mode == "stop" || mode == "stop_early") stop<<<1, 1>>>();
  if (mode == "stop_early") print_target<<<1, 1>>>();
  if (mode == "registers") use_many_registers<<<1, 1024>>>(values, 0);
  if (mode == "unread_launch") print_target<<<1, 2048>>>();
  if (mode == "bad_calls") {
    cudaMemset(values, 0, 64 * 4096 + 1);
    cudaFree(values + 1);
  }
  if (mode == "version") call_driver_as_of(std::stoi(argv[2]));
  cudaDeviceSynchronize();
}
