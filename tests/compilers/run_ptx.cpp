// Runs the PTX of everything.cu, whichever compiler made it.
#include <cstdio>
#include <fstream>
#include <sstream>

#include <cuda_runtime_api.h>

int main(int argc, char** argv) {
  if (argc != 2) return 64;
  std::ostringstream ptx;
  ptx << std::ifstream(argv[1]).rdbuf();
  cudaLibrary_t library = nullptr;
  cudaKernel_t kernel = nullptr;
  void* memory = nullptr;
  void* arguments[] = {static_cast<void*>(&memory)};
  constexpr std::size_t bytes = 4096 * sizeof(int);
  int result = 0;
  const bool ran = cudaLibraryLoadData(&library, ptx.str().c_str(), nullptr, nullptr, 0, nullptr, nullptr,
                                       0) == cudaSuccess &&
                   cudaLibraryGetKernel(&kernel, library, "everything") == cudaSuccess &&
                   cudaMalloc(&memory, bytes) == cudaSuccess && cudaMemset(memory, 0, bytes) == cudaSuccess &&
                   cudaLaunchKernel(kernel, 1, 128, arguments, 0, nullptr) == cudaSuccess &&
                   cudaMemcpy(&result, memory, sizeof result, cudaMemcpyDeviceToHost) == cudaSuccess;
  if (ran && result == 1) return 0;
  std::printf("%s; the check at line %d failed\n", cudaGetErrorString(cudaGetLastError()), result);
  return 1;
}
