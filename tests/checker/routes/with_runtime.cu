// usage: with_runtime racy|careful. As a library, it offers `run`.
#include <cstdio>
#include <cstring>
#include <numeric>

#include "rotate.cuh"

extern "C" int run(const char* form) {
  int values[64];
  std::iota(values, values + 64, 0);
  int* on_device = nullptr;
  cudaMalloc(&on_device, sizeof values);
  cudaMemcpy(on_device, values, sizeof values, cudaMemcpyHostToDevice);
  rotate_values<<<1, 64>>>(on_device, std::strcmp(form, "careful") == 0 ? 1 : 0);
  cudaMemcpy(values, on_device, sizeof values, cudaMemcpyDeviceToHost);
  cudaFree(on_device);
  std::printf("%d %d\n", values[0], values[63]);
  return cudaGetLastError();
}

int main(int argc, char** argv) { return argc == 2 ? run(argv[1]) : 1; }
