// Programs that run for long, could take much memory, or go past what is watched. usage: limits NAME
#include <algorithm>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include <unistd.h>

namespace {

template <class T = int>
T* zeros(std::size_t count) {
  T* memory = nullptr;
  cudaMalloc(&memory, count * sizeof(T));
  cudaMemset(memory, 0, count * sizeof(T));
  return memory;
}

__global__ void count_tries(const int* flag, int* tries) {
  while (!*flag) atomicAdd(tries, 1);  // counts its tries
}

__global__ void store_tries(const volatile int* flag, volatile unsigned* tries) {
  for (unsigned i = 0; *flag == 0; ++i) tries[blockIdx.x * blockDim.x + threadIdx.x] = i;  // stores its tries
}

// It ends once the last thread comes between the offer and its withdrawal.
__global__ void offer_and_withdraw(int* slot) {
  if (threadIdx.x == 0) {
    do *static_cast<volatile int*>(slot) = 7;
    while (atomicExch(slot, 0) == 7);
  } else if (threadIdx.x == blockDim.x - 1) {
    while (atomicExch(slot, 0) == 0) continue;
  }
}

__global__ void wait_for_all_blocks(unsigned* arrived, volatile unsigned* tries) {
  if (threadIdx.x == 0) atomicAdd(arrived, 1);
  for (unsigned i = 0; *static_cast<volatile unsigned*>(arrived) < gridDim.x; ++i)
    tries[blockIdx.x * blockDim.x + threadIdx.x] = i;
}

__global__ void take_held_lock(int* lock, int* tries) {
  while (atomicCAS(lock, 1, 2) != 1) atomicAdd(tries, 1);  // tries a lock
}

__global__ void write_then_wait(const volatile int* flag, int* count) {
  *count = 1;
  while (*flag == 0) continue;
}

__global__ void raise(volatile int* flag) { *flag = 1; }

/// Only memory says when it is done.
__global__ void count_in_memory(volatile int* done, volatile unsigned* count, unsigned last) {
  for (unsigned i = 0; *done == 0; ++i) {
    *count = i;
    *done = i == last ? 1 : 0;
  }
}

__global__ void compute_unless_cancelled(const volatile int* cancelled, unsigned* result, unsigned rounds) {
  unsigned value = 1;
  for (unsigned i = 0; i < rounds && *cancelled == 0; ++i) {
#pragma unroll
    for (int j = 0; j < 16; ++j) value = value * value + j;
  }
  *result = value;
}

__global__ void raise_after_sleep(volatile int* flag) {
  for (int i = 0; i < 3; ++i) __nanosleep(100'000);
  *flag = 1;
}

__global__ void touch(char* pool, std::size_t stride) {
  ++pool[(blockIdx.x * blockDim.x + threadIdx.x) * stride];
}

__global__ void add(float* sum, const float* a, const float* b, int count) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (i < count) sum[i] = a[i] + b[i];
}

/// Each element has its own cell, and readers of its own.
__global__ void mix(float* out, const float* in, unsigned count) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = in[i] + in[(i + 1) % count];
}

// NOLINTNEXTLINE(misc-no-recursion)
__device__ __noinline__ int descend(int left, int step, bool syncs) {
  if (syncs) __syncthreads();
  return left == 0 ? 0 : descend(left - step, step, syncs) * left + 1;
}

__global__ void recurse(int* out, int depth, int step, bool syncs) {
  atomicAdd(out, descend(depth, step, syncs));
}

/// Who races depends on the schedule, and on the clock.
__global__ void race_by_luck(unsigned* tickets, int* victim) {
  const long long start = clock64();
  while (clock64() - start < 3'000'000) continue;
  if ((atomicAdd(tickets, 1) + clock64()) % 7 == 0) *victim = static_cast<int>(blockIdx.x);
}

void launch_lucky_races() {
  int* pinned = nullptr;
  cudaMallocHost(&pinned, sizeof(int));
  std::thread([] { pause(); }).detach();
  auto* tickets = zeros<unsigned>(1);
  int* victim = zeros(1);
  cudaDeviceSynchronize();
  for (int i = 0; i < 4; ++i) {
    cudaStream_t stream = nullptr;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaLaunchHostFunc(stream, [](void*) {}, nullptr);
    race_by_luck<<<8, 1, 0, stream>>>(tickets, victim);
  }
}

void add_in_two_steps(int count) {
  const std::vector<float> ones(count, 1);
  auto *a = zeros<float>(count), *b = zeros<float>(count), *sum = zeros<float>(count);
  for (float* each : {a, b}) cudaMemcpy(each, ones.data(), count * sizeof(float), cudaMemcpyHostToDevice);
  add<<<(count + 255) / 256, 256>>>(sum, a, b, count);
  add<<<(count + 255) / 256, 256>>>(sum, sum, b, count);
}

void help_late(int* flag) {
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  store_tries<<<1, 32>>>(flag, zeros<unsigned>(32));
  std::thread helper([=] {
    sleep(6);
    raise<<<1, 1, 0, stream>>>(flag);
  });
  cudaDeviceSynchronize();
  helper.join();
}

void race_with_kernel(bool is_aligned, int accesses_before) {
  auto* words = static_cast<volatile int*>(std::aligned_alloc(4096, 8192)) + (is_aligned ? 0 : 1);
  std::fill_n(words, 2, 0);
  cudaHostRegister(const_cast<int*>(words), 4096, cudaHostRegisterDefault);
  write_then_wait<<<1, 1>>>(words, const_cast<int*>(words + 1));
  for (int i = 0; i < accesses_before; ++i) words[2] = i;
  words[1] = 0;
  words[0] = 1;
}

}  // namespace

int main(int, char** argv) {
  const std::string name = argv[1];
  int *flag = zeros(1), *tries = zeros(1);
  cudaStream_t other = nullptr;
  cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
  cudaDeviceSynchronize();
  if (name == "counts") count_tries<<<1, 1>>>(flag, tries);
  if (name == "stores") store_tries<<<32, 1024>>>(flag, zeros<unsigned>(32 << 10));
  if (name == "tries") take_held_lock<<<2, 64>>>(flag, tries);
  if (name == "counts-in-memory") count_in_memory<<<1, 1>>>(flag, zeros<unsigned>(1), 1'000'000);
  if (name == "computes") compute_unless_cancelled<<<1, 1>>>(flag, zeros<unsigned>(1), 5'000'000);
  if (name == "waits-for-sleeper") {
    store_tries<<<1, 1>>>(flag, zeros<unsigned>(1));
    raise_after_sleep<<<1, 1, 0, other>>>(flag);
  }
  if (name == "offers-to-warp") offer_and_withdraw<<<1, 33>>>(flag);
  if (name == "offers-to-lane") offer_and_withdraw<<<1, 2>>>(flag);
  if (name == "waits-for-blocks")
    wait_for_all_blocks<<<32, 1024>>>(zeros<unsigned>(1), zeros<unsigned>(32 << 10));
  if (name == "waits-for-host") help_late(flag);
  if (name == "sparse") touch<<<100, 200>>>(zeros<char>(std::size_t{8} << 30), 429'001);
  if (name == "spaced") touch<<<100, 200>>>(zeros<char>(20'000 * 511), 511);
  if (name == "add") add_in_two_steps(10'000'000);
  if (name == "greedy") mix<<<1 << 18, 256>>>(zeros<float>(1 << 26), zeros<float>(1 << 26), 1 << 26);
  if (name.find("recursion") == 0 || name == "deep") cudaDeviceSetLimit(cudaLimitStackSize, 400 << 10);
  if (name == "recursion") recurse<<<2, 1024>>>(tries, 101, 2, false);
  if (name == "recursion-in-step") recurse<<<2, 1024>>>(tries, 101, 2, true);
  if (name == "deep") recurse<<<4, 1024>>>(tries, 600, 1, false);
  if (name == "host-race") race_with_kernel(true, 0);
  if (name == "partly-registered") race_with_kernel(false, 0);
  if (name == "busy-host") race_with_kernel(true, 20'000);
  if (name == "lucky") launch_lucky_races();
  return cudaDeviceSynchronize() == cudaSuccess ? 0 : 1;
}
