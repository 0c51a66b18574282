// Kernels with enough blocks and work to be shared out among threads. `workloads NAME` prints a digest of all that
// the kernel wrote, and how many threads the process then has.
#include <cfenv>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <cuda_pipeline.h>
#include <sys/wait.h>
#include <unistd.h>

namespace {

constexpr unsigned blocks = 300;
constexpr unsigned threads = 64;
constexpr unsigned count = blocks * threads;

using kernel = void (*)(unsigned* data, unsigned* spare);

/// Takes a time that differs from block to block.
__host__ __device__ unsigned churn(unsigned x, unsigned block) {
  for (unsigned i = 0; i < 100 + block % 7 * 40; ++i) x = (x ^ x >> 7) * 2654435761U + i;
  return x;
}

__device__ unsigned own_index() { return blockIdx.x * threads + threadIdx.x; }
__device__ unsigned own_value() { return churn(own_index(), blockIdx.x); }

/// Passes each value to a neighbour through global memory and a copy. Then the blocks store bytes side by side.
__global__ void clean(unsigned* data, unsigned* spare) {
  __shared__ unsigned tile[threads];
  data[own_index()] = own_value();
  __syncthreads();
  __pipeline_memcpy_async(&tile[threadIdx.x], &data[own_index() ^ 33], sizeof(unsigned));
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
  data[own_index()] += 3 * tile[threadIdx.x];
  reinterpret_cast<unsigned char*>(spare)[threadIdx.x * blocks + blockIdx.x] = own_value() & 255;
}

__global__ void racy(unsigned* data, unsigned* spare) {
  const unsigned x = own_value();
  spare[x % 512] = x;
  data[own_index()] = churn(spare[x / 512 % 512], blockIdx.x);
}

/// The only race is between two late blocks, on one byte.
__global__ void one_race(unsigned* data, unsigned* spare) {
  data[own_index()] = own_value();
  if (threadIdx.x == 5 && (blockIdx.x == 200 || blockIdx.x == 201))
    reinterpret_cast<unsigned char*>(spare)[77] = blockIdx.x & 255;
}

/// The last block reads a word that one thread of an early block wrote, in a warp's store across two pages.
__global__ void distant_race(unsigned* data, unsigned* spare) {
  spare[own_index() + 8] = own_value();
  data[own_index()] = own_index() == count - 1 ? spare[3 * threads + 60 + 8] : 0;
}

/// The last block overwrites a word that every block has read.
__global__ void late_writer(unsigned* data, unsigned* spare) {
  data[own_index()] = spare[threadIdx.x] + own_value();
  __syncthreads();
  if (own_index() == count - 1) spare[9] = 1;
}

__global__ void shared_race(unsigned* data, unsigned*) {
  __shared__ unsigned tile[threads];
  tile[threadIdx.x] = own_value();
  if (blockIdx.x % 50 != 49) __syncthreads();
  data[own_index()] = tile[threadIdx.x ^ 32];
}

/// The order of the tickets and the rounding of the sum both show the schedule.
__global__ void atomic(unsigned* data, unsigned* spare) {
  const unsigned x = own_value();
  atomicAdd(reinterpret_cast<float*>(spare + 1), static_cast<float>(x));
  data[atomicAdd(spare, 1)] = own_index();
  spare[2 + own_index()] = churn(x, blockIdx.x);
}

/// Each block adds to the values of the one before, once that has set its flag.
template <bool Fences, unsigned SilentBlock = blocks>
__global__ void chain(unsigned* data, unsigned* spare) {
  volatile unsigned* flags = spare;
  const unsigned x = own_value();
  if (blockIdx.x % 4 != 0 && threadIdx.x == 0) {
    while (flags[blockIdx.x - 1] == 0) continue;
    if (Fences) __threadfence();
  }
  __syncthreads();
  data[own_index()] = x + (blockIdx.x % 4 != 0 ? data[own_index() - threads] : 0);
  __syncthreads();
  if (threadIdx.x != 0 || blockIdx.x == SilentBlock) return;
  __threadfence();
  flags[blockIdx.x] = 1;
}

__global__ void overflow(unsigned* data, unsigned*) {
  data[own_index() + (blockIdx.x >= 150 ? count : 0)] = own_value();
}

__global__ void talk(unsigned* data, unsigned*) {
  data[own_index()] = own_value();
  if (threadIdx.x == 0) printf("%u ", blockIdx.x);
}

__global__ void divide(unsigned* data, unsigned*) {
  data[own_index()] = __float_as_uint(static_cast<float>(own_value()) / 3);
}

void expect(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "expected %s\n", what);
  std::exit(EXIT_FAILURE);
}

/// Returns `data`, then `spare`.
std::vector<unsigned> run(kernel which) {
  std::vector<unsigned> results(3 * count);
  unsigned *data = nullptr, *spare = nullptr;
  constexpr std::size_t bytes = count * sizeof(unsigned);
  cudaMalloc(&data, bytes);
  cudaMalloc(&spare, 2 * bytes);
  cudaMemset(spare, 0, 2 * bytes);
  which<<<blocks, threads>>>(data, spare);
  cudaMemcpy(results.data(), data, bytes, cudaMemcpyDeviceToHost);
  cudaMemcpy(results.data() + count, spare, 2 * bytes, cudaMemcpyDeviceToHost);
  expect(cudaGetLastError() == cudaSuccess, "no error");
  return results;
}

std::vector<unsigned> run_clean() {
  std::vector<unsigned> results = run(clean);
  const auto* bytes = reinterpret_cast<const unsigned char*>(results.data() + count);
  for (unsigned i = 0; i < count; ++i) {
    const unsigned block = i / threads;
    expect(results[i] == churn(i, block) + 3 * churn(i ^ 33, block), "a block to see its own stores");
    expect(bytes[i % threads * blocks + block] == (churn(i, block) & 255), "no block's byte to be lost");
  }
  return results;
}

std::vector<unsigned> run_atomic() {
  std::vector<unsigned> results = run(atomic);
  std::vector<bool> has_ticket(count);
  for (unsigned i = 0; i < count; ++i) has_ticket.at(results[i]) = true;
  expect(results[count] == count && has_ticket == std::vector<bool>(count, true), "one ticket for each");
  return results;
}

std::vector<unsigned> run_chain() {
  std::vector<unsigned> results = run(chain<true>);
  for (unsigned i = 0; i < count; ++i) {
    const unsigned before = i / threads % 4 != 0 ? results[i - threads] : 0;
    expect(results[i] == churn(i, i / threads) + before, "a block to see what came before the flag");
  }
  return results;
}

/// The child has none of the threads that simulated the first kernel.
std::vector<unsigned> run_across_fork() {
  run_clean();
  const pid_t child = fork();
  std::vector<unsigned> results = run_clean();
  if (child == 0) std::exit(EXIT_SUCCESS);
  int status = -1;
  expect(waitpid(child, &status, 0) == child && status == 0, "the child to succeed");
  return results;
}

/// If any thread takes the signal, it ends the process.
std::vector<unsigned> run_with_signal() {
  run_clean();
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, SIGUSR1);
  sigprocmask(SIG_BLOCK, &wanted, nullptr);
  kill(getpid(), SIGUSR1);
  std::vector<unsigned> results = run_clean();
  int taken = 0;
  expect(sigwait(&wanted, &taken) == 0 && taken == SIGUSR1, "the signal to wait");
  return results;
}

std::vector<unsigned> run_with_host_rounding() {
  std::fesetround(FE_UPWARD);
  return run(divide);
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, std::vector<unsigned> (*)()> workloads{
      {"clean", run_clean},
      {"atomic", run_atomic},
      {"chain", run_chain},
      {"fork", run_across_fork},
      {"signal", run_with_signal},
      {"rounding", run_with_host_rounding},
      {"talk", [] { return run(talk); }},
      {"racy", [] { return run(racy); }},
      {"one_race", [] { return run(one_race); }},
      {"distant_race", [] { return run(distant_race); }},
      {"late_writer", [] { return run(late_writer); }},
      {"shared_race", [] { return run(shared_race); }},
      {"unfenced_chain", [] { return run(chain<false>); }},
      {"broken_chain", [] { return run(chain<true, 201>); }},
      {"overflow", [] { return run(overflow); }}};
  expect(argc == 2 && workloads.count(argv[1]) != 0, "the name of a workload");
  unsigned long long digest = 0;
  for (const unsigned each : workloads.at(argv[1])())
    digest = (digest ^ each) * 0x100000001b3 + (digest >> 40);
  using folder = std::filesystem::directory_iterator;
  std::printf("digest %llx\nthreads %td\n", digest, std::distance(folder("/proc/self/task"), folder()));
}
