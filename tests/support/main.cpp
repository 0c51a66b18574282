#include <cstdio>

#include <cuda_runtime.h>
#include <gtest/gtest.h>

int main(int argc, char** argv) {
  // A CUDA context does not survive fork(), so death tests must start afresh.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  testing::InitGoogleTest(&argc, argv);
  int devices = 0;
  if (const cudaError_t error = cudaGetDeviceCount(&devices); error != cudaSuccess) {
    std::printf("There is no GPU (%s). Run this under warpwise-check.\n", cudaGetErrorString(error));
    return 1;
  }
  return RUN_ALL_TESTS();
}
