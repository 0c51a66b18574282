// What warpwise-check costs. simulator.py runs this under it: `warpwise-simulator-bench WORKLOAD SIZE`.
// Prints the seconds that the kernel took, those that a plain loop took, and the peak memory in MB.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <random>
#include <string>

#include <mma.h>
#include <sys/resource.h>

#include <warpwise/kernels/rms_norm.cuh>
#include <warpwise/kernels/softmax.cuh>

#include "device.hpp"

namespace {

using bench::check;
using bench::device_array;

constexpr int hidden = 4096;
constexpr int threads = 256;
constexpr float epsilon = 1e-6F;

/// The usual form, as in DeepSpeed: a block for each row, which stays in registers between the two passes.
__global__ void rms_norm(float4* out, const float4* in, const float4* weights) {
  constexpr int pieces = hidden / 4 / threads;
  __shared__ float partial[threads / 32];
  const std::size_t start = std::size_t{blockIdx.x} * (hidden / 4) + threadIdx.x;
  float4 x[pieces];
  float sum = 0;
  for (int i = 0; i < pieces; ++i) {
    x[i] = in[start + i * threads];
    sum += x[i].x * x[i].x + x[i].y * x[i].y + x[i].z * x[i].z + x[i].w * x[i].w;
  }
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0U, sum, distance);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
  __syncthreads();
  sum = 0;
  for (const float each : partial) sum += each;
  const float scale = rsqrtf(sum / hidden + epsilon);
  for (int i = 0; i < pieces; ++i) {
    const float4 w = weights[threadIdx.x + i * threads];
    out[start + i * threads] = {x[i].x * scale * w.x, x[i].y * scale * w.y, x[i].z * scale * w.z,
                                x[i].w * scale * w.w};
  }
}

[[gnu::noinline]] void rms_norm_loop(float* out, const float* in, const float* weights, std::size_t rows) {
  for (std::size_t row = 0; row < rows; ++row, in += hidden, out += hidden) {
    float sum = 0;
    for (int i = 0; i < hidden; ++i) sum += in[i] * in[i];
    const float scale = 1 / std::sqrt(sum / hidden + epsilon);
    for (int i = 0; i < hidden; ++i) out[i] = in[i] * scale * weights[i];
  }
}

[[gnu::noinline]] void softmax_loop(float* out, const float* in, const float*, std::size_t rows) {
  for (std::size_t row = 0; row < rows; ++row, in += hidden, out += hidden) {
    const float largest = *std::max_element(in, in + hidden);
    float sum = 0;
    for (int i = 0; i < hidden; ++i) sum += out[i] = std::exp(in[i] - largest);
    for (int i = 0; i < hidden; ++i) out[i] /= sum;
  }
}

/// Uses no memory, so that any growth with the grid is the simulator's own.
__global__ void count_blocks(unsigned* count) {
  __syncthreads();
  if (threadIdx.x == 0) atomicAdd(count, 1);
}

/// A million threads for each 32 MB.
__global__ void add_vectors(float4* sums, const float4* terms) {
  const std::size_t i = std::size_t{blockIdx.x} * threads + threadIdx.x;
  const float4 a = sums[i], b = terms[i];
  sums[i] = {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
}

/// Each block waits for the flag of the one before, and adds one to its values.
__global__ void pass_along(int* values, int* flags) {
  if (blockIdx.x > 0 && threadIdx.x == 0) {
    while (static_cast<volatile int*>(flags)[blockIdx.x - 1] == 0) continue;
    __threadfence();
  }
  __syncthreads();
  const std::size_t i = std::size_t{blockIdx.x} * threads + threadIdx.x;
  values[i] = blockIdx.x == 0 ? 1 : values[i - threads] + 1;
  __syncthreads();
  if (threadIdx.x != 0) return;
  __threadfence();
  static_cast<volatile int*>(flags)[blockIdx.x] = 1;
}

/// Each block multiplies tiles of 32 x 32 in shared memory, with a thread for each result.
__global__ void multiply_tiles(float* out, const float* a, const float* b, int size) {
  __shared__ float of_a[32][32], of_b[32][32];
  const unsigned x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 32 + y, column = blockIdx.x * 32 + x;
  float sum = 0;
  for (int first = 0; first < size; first += 32) {
    of_a[y][x] = a[row * size + first + x];
    of_b[y][x] = b[(first + y) * size + column];
    __syncthreads();
    for (int k = 0; k < 32; ++k) sum += of_a[y][k] * of_b[k][x];
    __syncthreads();
  }
  out[row * size + column] = sum;
}

/// The same for tiles of 64 x 64 on the tensor cores. Each of four warps has 16 rows.
__global__ void multiply_fragments(float* out, const __half* a, const __half* b, int size) {
  namespace wmma = nvcuda::wmma;
  alignas(32) __shared__ __half of_a[64][64], of_b[64][64];
  const unsigned own_rows = threadIdx.x / 32 * 16;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums[4];
  for (auto& each : sums) wmma::fill_fragment(each, 0.0F);
  for (int first = 0; first < size; first += 64) {
    for (unsigned i = threadIdx.x; i < 64 * 8; i += 128) {
      const unsigned row = i / 8, column = i % 8 * 8;
      warpwise::store(&of_a[row][column],
                      warpwise::load_vec<8>(a + (blockIdx.y * 64 + row) * size + first + column));
      warpwise::store(&of_b[row][column],
                      warpwise::load_vec<8>(b + (first + row) * size + blockIdx.x * 64 + column));
    }
    __syncthreads();
    for (int k = 0; k < 64; k += 16) {
      wmma::fragment<wmma::matrix_a, 16, 16, 16, __half, wmma::row_major> left;
      wmma::load_matrix_sync(left, &of_a[own_rows][k], 64);
      for (int j = 0; j < 4; ++j) {
        wmma::fragment<wmma::matrix_b, 16, 16, 16, __half, wmma::row_major> right;
        wmma::load_matrix_sync(right, &of_b[k][16 * j], 64);
        wmma::mma_sync(sums[j], left, right, sums[j]);
      }
    }
    __syncthreads();
  }
  for (int j = 0; j < 4; ++j)
    wmma::store_matrix_sync(out + (blockIdx.y * 64 + own_rows) * size + blockIdx.x * 64 + 16 * j, sums[j],
                            size, wmma::mem_row_major);
}

struct timings {
  double simulated;
  double plain = 0;
};

template <class Action>
double seconds_for(Action action, int repeats = 1) {
  double best = INFINITY;
  for (int i = 0; i < repeats; ++i) {
    const auto start = std::chrono::steady_clock::now();
    action();
    check(cudaDeviceSynchronize());
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

void expect(bool right) {
  if (!right) throw std::runtime_error("a timed kernel gave a wrong result");
}

using row_function = void (*)(float* out, const float* in, const float* weights, std::size_t rows);

timings time_rows(int rows, row_function launch, row_function loop) {
  std::mt19937 random(1);
  std::vector<float> in(std::size_t{hidden} * rows), weights(hidden), expected(in.size());
  for (auto* values : {&in, &weights}) {
    for (float& each : *values) each = std::uniform_real_distribution<float>(-1, 1)(random);
  }
  const device_array<float> device_in(in), device_weights(weights), out(expected);
  const timings result{
      seconds_for([&] { launch(out.data(), device_in.data(), device_weights.data(), rows); }, 3),
      seconds_for([&] { loop(expected.data(), in.data(), weights.data(), rows); }, 9)};
  expect(std::equal(expected.begin(), expected.end(), out.to_host().begin(),
                    [](float a, float b) { return std::fabs(a - b) <= 2e-5F * std::fabs(a); }));
  return result;
}

timings time_rms_norm(int count) {
  const auto launch = [](float* out, const float* in, const float* weights, std::size_t rows) {
    rms_norm<<<rows, threads>>>(reinterpret_cast<float4*>(out), reinterpret_cast<const float4*>(in),
                                reinterpret_cast<const float4*>(weights));
  };
  return time_rows(count, launch, rms_norm_loop);
}

template <class T>
warpwise::matrix<T> rows_at(T* first, std::size_t rows) {
  return {first, static_cast<std::int64_t>(rows), hidden};
}

timings time_library_rms_norm(int count) {
  const auto launch = [](float* out, const float* in, const float* weights, std::size_t rows) {
    check(warpwise::rms_norm(rows_at(out, rows), rows_at(in, rows), weights, epsilon, nullptr));
  };
  return time_rows(count, launch, rms_norm_loop);
}

timings time_library_softmax(int count) {
  const auto launch = [](float* out, const float* in, const float*, std::size_t rows) {
    check(warpwise::softmax(rows_at(out, rows), rows_at(in, rows), 1, nullptr));
  };
  return time_rows(count, launch, softmax_loop);
}

timings time_blocks(int blocks) {
  const device_array<unsigned> count(std::vector<unsigned>{0});
  const double seconds = seconds_for([&] { count_blocks<<<blocks, threads>>>(count.data()); });
  expect(count.to_host()[0] == static_cast<unsigned>(blocks));
  return {seconds};
}

timings time_threads(int count) {
  const device_array<float4> sums(std::vector(count, float4{1, 1, 1, 1})),
      terms(std::vector(count, float4{1, 2, 3, 4}));
  const double seconds =
      seconds_for([&] { add_vectors<<<count / threads, threads>>>(sums.data(), terms.data()); });
  const std::vector<float4> results = sums.to_host();
  expect(std::all_of(results.begin(), results.end(), [](float4 each) { return each.x == 2 && each.w == 5; }));
  return {seconds};
}

timings time_flag_chain(int blocks) {
  const device_array<int> values(std::size_t{threads} * blocks), flags(std::vector<int>(blocks, 0));
  const double seconds = seconds_for([&] { pass_along<<<blocks, threads>>>(values.data(), flags.data()); });
  expect(values.to_host().back() == blocks);
  return {seconds};
}

/// The size is a multiple of 64. The elements are small integers, so every sum is exact.
template <class T>
timings time_product(int size) {
  const auto element = [](int i) { return static_cast<float>(i % 7 - 3); };
  std::vector<T> values(std::size_t{1} * size * size);
  for (int i = 0; i < size * size; ++i) values[i] = static_cast<T>(element(i));
  const device_array<T> a(values), b(values);
  const device_array<float> out(values.size());
  const double seconds = seconds_for([&] {
    if constexpr (std::is_same_v<T, float>) {
      multiply_tiles<<<dim3(size / 32, size / 32), dim3(32, 32)>>>(out.data(), a.data(), b.data(), size);
    } else {
      multiply_fragments<<<dim3(size / 64, size / 64), 128>>>(out.data(), a.data(), b.data(), size);
    }
  });
  const std::vector<float> results = out.to_host();
  for (int i = 0; i < size; ++i) {
    float sum = 0;
    for (int k = 0; k < size; ++k) sum += element(i * size + k) * element(k * size + i);
    expect(results[i * size + i] == sum);
  }
  return {seconds};
}

}  // namespace

int main(int argc, char** argv) try {
  constexpr std::pair<const char*, timings (*)(int)> workloads[] = {{"rms_norm", time_rms_norm},
                                                                    {"ww_rms_norm", time_library_rms_norm},
                                                                    {"ww_softmax", time_library_softmax},
                                                                    {"blocks", time_blocks},
                                                                    {"threads", time_threads},
                                                                    {"flag_chain", time_flag_chain},
                                                                    {"tiles", time_product<float>},
                                                                    {"wmma", time_product<__half>}};
  for (const auto& [name, run] : workloads) {
    if (argc != 3 || name != std::string(argv[1])) continue;
    const timings result = run(std::stoi(argv[2]));
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    std::printf("%f %f %ld\n", result.simulated, result.plain, usage.ru_maxrss / 1024);
    return 0;
  }
  throw std::runtime_error("usage: warpwise-simulator-bench WORKLOAD SIZE");
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
