// gather_rows and scatter_rows beside a device copy of the same bytes and a plain kernel with a warp per row.
#include <algorithm>
#include <cstdint>
#include <limits>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include <warpwise/kernels/gather_scatter.cuh>

#include "benchmarks.hpp"
#include "device.hpp"
#include "random.cuh"
#include "timing.hpp"

namespace ww = warpwise;

namespace bench {
namespace {

using index = std::int64_t;

constexpr std::int64_t pool_bytes = std::int64_t{512} << 20;
/// Each set has its own pool. Between two uses of a set, 300 MB or more are read and as many written.
constexpr int pool_count = 4;
constexpr std::int64_t bytes_per_rotation = std::int64_t{300} << 20;

struct shape {
  int rows;
  int row_bytes;
  /// The dense side keeps this many bytes of each row apart from the others.
  int second_part_bytes;
};

constexpr shape shapes[] = {{135168, 1152, 0}, {135168, 576, 0}, {135168, 1152, 128}, {135168, 576, 64},
                            {135168, 656, 0},  {135168, 584, 0}, {135168, 132, 0},    {135168, 575, 0},
                            {16384, 14336, 0}, {4096, 1152, 0},  {256, 1152, 0}};

/// One call's arguments. The second parts of the dense rows follow all the first parts.
struct job {
  char* pool;
  char* dense;
  const index* indices;
  shape size;

  __host__ __device__ int first_part_bytes() const { return size.row_bytes - size.second_part_bytes; }
  __host__ __device__ std::int64_t dense_bytes() const { return std::int64_t{size.rows} * size.row_bytes; }
  __host__ __device__ char* first_part(std::int64_t row) const { return dense + row * first_part_bytes(); }
  __host__ __device__ char* second_part(std::int64_t row) const {
    return first_part(size.rows) + row * size.second_part_bytes;
  }
};

__global__ void count_differences(job work, bool contiguous, unsigned* differences) {
  const std::int64_t row = blockIdx.x;
  for (int i = threadIdx.x; i < work.size.row_bytes; i += blockDim.x) {
    const int in_second = i - work.first_part_bytes();
    const char* dense = in_second < 0 ? work.first_part(row) + i : work.second_part(row) + in_second;
    const std::int64_t in_pool =
        contiguous ? dense - work.dense : work.indices[row] * work.size.row_bytes + i;
    if (*dense != work.pool[in_pool]) atomicAdd(differences, 1);
  }
}

/// Adds up the bytes, each weighted by its place.
__global__ void add_to_checksum(const char* bytes, std::int64_t count, unsigned* checksum) {
  unsigned sum = 0;
  for (std::int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
    sum += static_cast<unsigned>(bytes[i] * (2 * i + 1));
  atomicAdd(checksum, sum);
}

unsigned checksum_of(const std::vector<device_array<char>>& arrays) {
  const device_array<unsigned> checksum(std::vector<unsigned>{0});
  for (const device_array<char>& each : arrays)
    add_to_checksum<<<1024, 256>>>(each.data(), static_cast<std::int64_t>(each.size()), checksum.data());
  check(cudaGetLastError());
  return checksum.to_host()[0];
}

template <bool Gather, class Piece>
__device__ void move_part(char* pool_bytes_at, char* dense_bytes_at, int bytes) {
  auto* __restrict__ to = reinterpret_cast<Piece*>(Gather ? dense_bytes_at : pool_bytes_at);
  const auto* __restrict__ from = reinterpret_cast<const Piece*>(Gather ? pool_bytes_at : dense_bytes_at);
  for (int i = threadIdx.x % 32; i < bytes / static_cast<int>(sizeof(Piece)); i += 32) to[i] = from[i];
}

template <bool Gather, class Piece>
__global__ void warp_per_row(job work) {
  const int row = static_cast<int>((blockIdx.x * blockDim.x + threadIdx.x) / 32);
  ww::dependency_wait();
  ww::dependency_trigger();
  if (row >= work.size.rows) return;
  char* slot = work.pool + work.indices[row] * work.size.row_bytes;
  move_part<Gather, Piece>(slot, work.first_part(row), work.first_part_bytes());
  move_part<Gather, Piece>(slot + work.first_part_bytes(), work.second_part(row),
                           work.size.second_part_bytes);
}

template <bool Gather>
void call_warp_per_row(const job& work, int threads, cudaStream_t stream) {
  const int bytes = work.size.row_bytes;
  auto* kernel = warp_per_row<Gather, char>;
  if (bytes % 4 == 0) kernel = warp_per_row<Gather, int>;
  if (bytes % 8 == 0) kernel = warp_per_row<Gather, int2>;
  if (bytes % 16 == 0) kernel = warp_per_row<Gather, int4>;
  const unsigned blocks = (work.size.rows * 32 + threads - 1) / threads;
  check(ww::launch({blocks, static_cast<unsigned>(threads), 0, stream, true}, kernel, work));
}

template <bool Gather>
void call_warpwise(const job& work, bool dependent, cudaStream_t stream) {
  const int rows = work.size.rows;
  const ww::rows pool{work.pool, pool_bytes / work.size.row_bytes, work.size.row_bytes};
  const ww::split_rows dense{{work.first_part(0), rows, work.first_part_bytes()},
                             {work.second_part(0), rows, work.size.second_part_bytes}};
  ww::gather_scatter_options options;
  options.dependent_launch = dependent;
  check(Gather ? ww::gather_rows(dense, pool, work.indices, rows, stream, options)
               : ww::scatter_rows(pool, dense, work.indices, rows, stream, options));
}

/// The input sets of one shape. Sets that share a pool use different rows of it.
template <bool Gather>
class inputs {
 public:
  inputs(const shape& size, const std::vector<device_array<char>>& pools) : pools_(pools) {
    const std::int64_t bytes = std::int64_t{size.rows} * size.row_bytes;
    const std::int64_t sets_per_pool = std::max<std::int64_t>(bytes_per_rotation / pool_count / bytes, 1);
    std::mt19937 random(size.row_bytes);
    for (const device_array<char>& pool : pools) {
      std::vector<index> slots(pool_bytes / size.row_bytes);
      std::iota(slots.begin(), slots.end(), 0);
      std::shuffle(slots.begin(), slots.end(), random);
      const index* indices = indices_.emplace_back(slots).data();
      char* dense = dense_.emplace_back(sets_per_pool * bytes).data();
      for (std::int64_t set = 0; set < sets_per_pool; ++set) {
        jobs_.push_back({pool.data(), dense + set * bytes, indices + set * size.rows, size});
        copies_.push_back({pool.data() + set * bytes, dense + set * bytes, nullptr, size});
      }
    }
  }

  /// Times `call`, after making the dense rows differ from the pool's, and checks that it made them agree
  /// without changing its source.
  template <class Call>
  double measure(bool contiguous, Call call) const {
    const std::vector<job>& jobs = contiguous ? copies_ : jobs_;
    for (const device_array<char>& dense : dense_)
      randomise(dense.data(), static_cast<std::int64_t>(dense.size()));
    const std::vector<device_array<char>>& sources = Gather ? pools_ : dense_;
    const unsigned checksum = checksum_of(sources);
    const double time = nanoseconds_per_call(static_cast<int>(jobs.size()),
                                             [&](int set, cudaStream_t stream) { call(jobs[set], stream); });
    const device_array<unsigned> differences(std::vector<unsigned>{0});
    for (const job& work : jobs)
      count_differences<<<work.size.rows, 256>>>(work, contiguous, differences.data());
    check(cudaGetLastError());
    if (differences.to_host()[0] != 0 || checksum_of(sources) != checksum)
      throw std::runtime_error("a timed call moved the wrong bytes");
    return time;
  }

 private:
  const std::vector<device_array<char>>& pools_;
  std::vector<device_array<index>> indices_;
  std::vector<device_array<char>> dense_;
  std::vector<job> jobs_;
  std::vector<job> copies_;
};

std::string case_name(const shape& size) {
  std::string name =
      std::to_string(size.rows) + "x" + std::to_string(size.row_bytes - size.second_part_bytes);
  if (size.second_part_bytes != 0) name += "+" + std::to_string(size.second_part_bytes);
  return name;
}

template <bool Gather>
void run(const std::string& benchmark, results& table) {
  std::vector<device_array<char>> pools;
  for (int i = 0; i < pool_count; ++i) randomise(pools.emplace_back(pool_bytes).data(), pool_bytes);

  for (const shape& size : shapes) {
    const inputs<Gather> sets(size, pools);
    const double copy = sets.measure(true, [](const job& work, cudaStream_t stream) {
      check(cudaMemcpyAsync(Gather ? work.dense : work.pool, Gather ? work.pool : work.dense,
                            work.dense_bytes(), cudaMemcpyDeviceToDevice, stream));
    });
    const auto ours = [&](bool dependent) {
      return sets.measure(false, [=](const job& work, cudaStream_t stream) {
        call_warpwise<Gather>(work, dependent, stream);
      });
    };
    double plain = std::numeric_limits<double>::infinity();
    for (const int threads : {64, 128, 256, 512}) {
      plain = std::min(plain, sets.measure(false, [=](const job& work, cudaStream_t stream) {
        call_warp_per_row<Gather>(work, threads, stream);
      }));
    }
    const std::string name = case_name(size);
    table.add_case({{benchmark, name, "copy", copy},
                    {benchmark, name, "warpwise", ours(true)},
                    {benchmark, name, "warpwise_no_overlap", ours(false)},
                    {benchmark, name, "warp_per_row", plain}});
  }
}

}  // namespace

void gather_rows(results& table) { run<true>("gather_rows", table); }
void scatter_rows(results& table) { run<false>("scatter_rows", table); }

}  // namespace bench
