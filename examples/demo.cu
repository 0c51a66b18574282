// Gathers random rows of a KV cache, verifies every byte, and compares the speed with cudaMemcpy's.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <random>
#include <vector>

#include <warpwise/kernels/gather_scatter.cuh>

#include "host_tools.hpp"

namespace ww = warpwise;
using example::allocate;
using example::check;
using example::time_calls;

namespace {

struct demo_size {
  std::int64_t pool_bytes;
  std::int64_t rows;
  int repeats;
  bool is_timed;
};

/// Scrambles a word's place in the pool, so that the host knows the pool without holding a copy.
__host__ __device__ std::uint32_t word_at(std::uint64_t place) {
  const std::uint64_t mixed = (place + 1) * 0x9e3779b97f4a7c15;
  return static_cast<std::uint32_t>((mixed ^ mixed >> 31) * 0xbf58476d1ce4e5b9 >> 32);
}

__global__ void fill_pool(std::uint32_t* pool) {
  const std::uint64_t place = (std::uint64_t{blockIdx.x} * blockDim.x + threadIdx.x) * 4;
  ww::store(pool + place, ww::vec<std::uint32_t, 4>{word_at(place), word_at(place + 1), word_at(place + 2),
                                                    word_at(place + 3)});
}

bool holds_rows(const std::uint32_t* gathered, const std::vector<int>& indices, std::size_t row_words) {
  std::vector<std::uint32_t> words(indices.size() * row_words);
  check(cudaMemcpy(words.data(), gathered, words.size() * 4, cudaMemcpyDeviceToHost));
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (words[i] != word_at(indices[i / row_words] * row_words + i % row_words)) return false;
  }
  return true;
}

bool gather_and_report(const std::uint32_t* pool, const demo_size& size, std::int64_t row_bytes) {
  const ww::const_rows cache{pool, size.pool_bytes / row_bytes, row_bytes};
  std::vector<int> chosen(cache.count);
  std::iota(chosen.begin(), chosen.end(), 0);
  std::shuffle(chosen.begin(), chosen.end(), std::mt19937(row_bytes));
  chosen.resize(size.rows);

  const std::int64_t bytes = size.rows * row_bytes;
  auto* indices = allocate<int>(size.rows);
  auto* gathered = allocate<std::uint32_t>(bytes / 4);
  check(cudaMemcpy(indices, chosen.data(), size.rows * sizeof(int), cudaMemcpyHostToDevice));

  const double copy_time = time_calls(
      size.repeats, [&] { return cudaMemcpyAsync(gathered, pool, bytes, cudaMemcpyDeviceToDevice); });
  const double gather_time = time_calls(size.repeats, [&] {
    return ww::gather_rows(ww::rows{gathered, size.rows, row_bytes}, cache, indices, size.rows, nullptr);
  });
  const bool right = holds_rows(gathered, chosen, row_bytes / 4);

  std::printf("%ld rows of %4ld bytes: %s", size.rows, row_bytes, right ? "verified" : "WRONG");
  const double megabytes = 2e-6 * static_cast<double>(bytes);
  if (size.is_timed) {
    std::printf("   gather_rows %.2f TB/s   cudaMemcpy %.2f TB/s   (%.0f%%)", megabytes / gather_time,
                megabytes / copy_time, 100 * copy_time / gather_time);
  }
  std::printf("\n");
  check(cudaFree(indices));
  check(cudaFree(gathered));
  return right;
}

}  // namespace

int main() {
  const cudaDeviceProp device = example::find_device();
  const bool simulated = example::is_simulated(device);
  const demo_size size =
      simulated ? demo_size{4 << 20, 1024, 1, false} : demo_size{512 << 20, 135168, 15, true};
  if (simulated) std::printf("This run is simulated on the CPU, so it is small and shows no bandwidth.\n");
  std::printf("%s: gathering random rows from a KV cache of %ld MB\n", device.name, size.pool_bytes >> 20);

  auto* pool = allocate<std::uint32_t>(size.pool_bytes / 4);
  check(ww::launch({static_cast<unsigned>(size.pool_bytes / 4096), 256}, fill_pool, pool));
  const bool right = gather_and_report(pool, size, 1152) && gather_and_report(pool, size, 576);
  check(cudaFree(pool));
  return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
