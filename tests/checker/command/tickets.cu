// Prints the order in which warps took tickets. `tickets MODE` ends in some other way.
#include <cstdio>
#include <cstdlib>
#include <string>

#include <unistd.h>

namespace {

__device__ int order[64];
__device__ int tickets;

__device__ __noinline__ int next_ticket() { return atomicAdd(&tickets, 1); }

__global__ void take_tickets(int shift) {
  if (threadIdx.x % 32 == 0)
    order[next_ticket() + shift] = static_cast<int>(blockIdx.x * 4 + threadIdx.x / 32);
}

__global__ void multiply_matrices(unsigned* x) {
  asm volatile(
      "mma.sp::ordered_metadata.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0, %0}, {%0, %0}, {%0, %0}, "
      "{%0, %0}, %0, 0;"
      : "+r"(*x));
}

__device__ void add_carelessly(int* total) { *total += 1; }
__global__ void count_threads() { add_carelessly(&tickets); }

__device__ unsigned long long far_total;
__global__ void count_far() {
  while (atomicAdd(&far_total, 1) < (1ULL << 60)) continue;
}

__global__ void add_amount(const int* amount, int times) { tickets += amount == nullptr ? times : *amount; }

__global__ void sample(float* out, cudaTextureObject_t texture) { *out = tex1Dfetch<float>(texture, 0); }

}  // namespace

extern "C" int run(const char* name) {
  const std::string mode = name;
  take_tickets<<<16, 128>>>(mode.find("overflow") == 0 ? 2 : 0);
  if (mode == "leave") _exit(0);
  if (mode == "overflow_unwatched") return 0;
  if (mode == "race") count_threads<<<1, 64>>>();
  if (mode == "race_with_parameters") add_amount<<<1, 64>>>(nullptr, 2);
  if (mode == "long") count_far<<<3, 32>>>();
  if (mode == "mma") multiply_matrices<<<1, 32>>>(nullptr);
  if (mode == "texture") sample<<<1, 32>>>(nullptr, 0);
  if (mode == "array") cudaFreeArray(nullptr);

  int seen[64];
  cudaDeviceProp device{};
  if (cudaGetDeviceProperties(&device, 0) != cudaSuccess ||
      cudaMemcpyFromSymbol(seen, order, sizeof seen) != cudaSuccess)
    return 0;
  std::printf("sm_%d%d, %d SMs:", device.major, device.minor, device.multiProcessorCount);
  for (const int each : seen) std::printf(" %d", each);
  std::printf("\n");
  return mode == "fail" ? 3 : 0;
}

int main(int argc, char** argv) { return run(argc > 1 ? argv[1] : ""); }
