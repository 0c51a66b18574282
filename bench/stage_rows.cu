// Random rows into shared memory, where a warp adds each one up: 16 warps on every SM, and 64 rows for each.
#include <algorithm>
#include <numeric>
#include <random>

#include <cooperative_groups.h>
#include <cuda/barrier>
#include <cuda/pipeline>

#include <warpwise/host.cuh>
#include <warpwise/warpwise.cuh>

#include "benchmarks.hpp"
#include "random.cuh"
#include "timing.hpp"

namespace cg = cooperative_groups;
namespace ww = warpwise;

namespace bench {
namespace {

constexpr int rows_per_warp = 64;
constexpr int warps_per_sm = 16;
constexpr int depth = 8;
constexpr std::int64_t pool_bytes = std::int64_t{512} << 20;
constexpr int pool_count = 4;
constexpr int readers_per_block = 256;
constexpr int readers_per_sm = 2048;

template <int Bytes>
using row = ww::vec<int4, Bytes / 16>;

/// One block's rows. Each lane keeps two of their indices.
template <int Bytes>
struct work {
  const char* pool;
  ww::vec<int, 2> indices;
  unsigned sum = 0;

  __device__ work(const char* rows, const int* all)
      : pool(rows),
        indices{all[blockIdx.x * rows_per_warp + ww::lane_id()],
                all[blockIdx.x * rows_per_warp + 32 + ww::lane_id()]} {}

  __device__ const char* source(int i) const {
    return pool + std::int64_t{__shfl_sync(~0U, i < 32 ? indices[0] : indices[1], i)} * Bytes;
  }

  /// Lanes read what other lanes copied.
  __device__ void use(const void* stage) {
    for (int i = 31 - ww::lane_id(); i < Bytes / 16; i += 32) {
      const uint4 x = static_cast<const uint4*>(stage)[i];
      sum += x.x + x.y + x.z + x.w;
    }
  }
};

__device__ unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

template <int Bytes>
__device__ void raw_copy(void* stage, const char* from) {
  for (int i = 0; i < Bytes; i += 512) {
    const int offset = i + 16 * ww::lane_id();
    if (offset < Bytes)
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(stage) + offset),
                   "l"(from + offset)
                   : "memory");
  }
}

struct one_warp {
  static constexpr int threads = 32;
};

template <int Depth>
struct our_ring : one_warp {
  template <int Bytes>
  __device__ static void run(work<Bytes>& job, int count) {
    __shared__ ww::ring<row<Bytes>, Depth> ring;
    ww::pipelined(
        ww::warp{}, ring, count,
        [&](int i, row<Bytes>& stage) {
          ww::copy_async(ww::warp{}, &stage, job.source(i), ww::bytes<Bytes>, ww::aligned<16>);
        },
        [&](int, const row<Bytes>& stage) { job.use(&stage); });
  }
};

struct raw_ring : one_warp {
  template <int Bytes>
  __device__ static void run(work<Bytes>& job, int count) {
    __shared__ row<Bytes> ring[depth];
    WARPWISE_NO_UNROLL
    for (int i = 0; i < depth - 1; ++i) {
      if (i < count) raw_copy<Bytes>(&ring[i], job.source(i));
      asm volatile("cp.async.commit_group;" ::: "memory");
    }
    WARPWISE_NO_UNROLL
    for (int i = 0; i < count; ++i) {
      if (i + depth - 1 < count)
        raw_copy<Bytes>(&ring[(i + depth - 1) & (depth - 1)], job.source(i + depth - 1));
      asm volatile("cp.async.commit_group; cp.async.wait_group %0;" ::"n"(depth - 1) : "memory");
      __syncwarp();
      job.use(&ring[i & (depth - 1)]);
      __syncwarp();
    }
  }
};

struct through_registers : one_warp {
  template <int Bytes>
  __device__ static void run(work<Bytes>& job, int count) {
    __shared__ row<Bytes> stage;
    for (int i = 0; i < count; ++i) {
      ww::copy(ww::warp{}, &stage, job.source(i), ww::bytes<Bytes>, ww::aligned<4>, ww::unroll<9>,
               ww::from(ww::read_only));
      __syncwarp();
      job.use(&stage);
      __syncwarp();
    }
  }
};

struct one_stage : one_warp {
  template <int Bytes>
  __device__ static void run(work<Bytes>& job, int count) {
    __shared__ row<Bytes> stage;
    for (int i = 0; i < count; ++i) {
      raw_copy<Bytes>(&stage, job.source(i));
      asm volatile("cp.async.wait_all;" ::: "memory");
      __syncwarp();
      job.use(&stage);
      __syncwarp();
    }
  }
};

struct their_barrier : one_warp {
  template <int Bytes>
  __device__ static void run(work<Bytes>& job, int count) {
    __shared__ row<Bytes> stage;
    __shared__ std::uint64_t bytes;
    auto& bar = reinterpret_cast<cuda::barrier<cuda::thread_scope_block>&>(bytes);
    if (threadIdx.x == 0) init(&bar, 32);
    __syncwarp();
    for (int i = 0; i < count; ++i) {
      cuda::memcpy_async(cg::tiled_partition<32>(cg::this_thread_block()), static_cast<void*>(&stage),
                         static_cast<const void*>(job.source(i)), cuda::aligned_size_t<16>(Bytes), bar);
      bar.arrive_and_wait();
      job.use(&stage);
      __syncwarp();
    }
  }
};

template <int Depth>
struct their_pipeline : one_warp {
  template <int Bytes>
  __device__ static void run(work<Bytes>& job, int count) {
    __shared__ row<Bytes> ring[Depth];
    auto pipe = cuda::make_pipeline();
    for (int i = 1 - Depth; i < count; ++i) {
      const int next = i + Depth - 1;
      pipe.producer_acquire();
      if (next < count) {
        cuda::memcpy_async(cg::tiled_partition<32>(cg::this_thread_block()),
                           static_cast<void*>(&ring[next % Depth]),
                           static_cast<const void*>(job.source(next)), cuda::aligned_size_t<16>(Bytes), pipe);
      }
      pipe.producer_commit();
      if (i < 0) continue;
      cuda::pipeline_consumer_wait_prior<Depth - 1>(pipe);
      __syncwarp();
      job.use(&ring[i % Depth]);
      __syncwarp();
      pipe.consumer_release();
    }
  }
};

/// A second warp produces.
struct our_pipeline {
  static constexpr int threads = 64;

  template <int Bytes>
  __device__ static void run(work<Bytes>& job, int count) {
    __shared__ ww::pipeline<row<Bytes>, depth> pipe;
    ww::init(ww::block<threads>{}, pipe, 32, 32);
    if (ww::warp_id() == 1) {
      auto producer = pipe.producer(ww::warp{});
      for (int i = 0; i < count; ++i) {
        const auto stage = producer.acquire();
        stage.load_bulk(&stage.get(), job.source(i), ww::bytes<Bytes>, ww::already_fenced);
      }
    } else {
      auto consumer = pipe.consumer();
      for (int i = 0; i < count; ++i) job.use(&consumer.acquire().get());
    }
  }
};

struct raw_pipeline {
  static constexpr int threads = 64;

  template <int Bytes>
  __device__ static void run([[maybe_unused]] work<Bytes>& job, [[maybe_unused]] int count) {
#if __CUDA_ARCH__ >= 900
    __shared__ row<Bytes> ring[depth];
    __shared__ std::uint64_t barriers[2][depth];
    const auto wait = [](unsigned bar, int parity) {
      asm volatile(
          "{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }" ::"r"(
              bar),
          "r"(parity)
          : "memory");
    };
    if (threadIdx.x < 2 * depth)
      asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(barriers) + 8 * threadIdx.x),
                   "r"(threadIdx.x < depth ? 1 : 32)
                   : "memory");
    __syncthreads();
    const bool produces = ww::warp_id() == 1;
    for (int i = 0; produces && i < count; ++i) {
      const unsigned full = shared_address(&barriers[0][i % depth]);
      const char* from = job.source(i);
      wait(full + 8 * depth, (i / depth & 1) ^ 1);
      if (!ww::elect(ww::warp{})) continue;
      asm volatile(
          "mbarrier.arrive.expect_tx.shared.b64 _, [%3], %2; "
          "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
              shared_address(&ring[i % depth])),
          "l"(from), "n"(Bytes), "r"(full)
          : "memory");
    }
    for (int i = 0; !produces && i < count; ++i) {
      const unsigned full = shared_address(&barriers[0][i % depth]);
      wait(full, i / depth & 1);
      job.use(&ring[i % depth]);
      asm volatile(
          "fence.proxy.async.shared::cta; mbarrier.arrive.shared.b64 _, [%0];" ::"r"(full + 8 * depth)
          : "memory");
    }
#endif
  }
};

template <class Route, int Bytes>
__global__ void __launch_bounds__(Route::threads)
    stage(const char* pool, const int* indices, int count, unsigned* sums) {
  work<Bytes> job(pool, indices);
  Route::run(job, count);
  if (threadIdx.x < 32) sums[blockIdx.x * 32 + threadIdx.x] = job.sum;
}

/// The reference: straight from global memory.
struct in_place : one_warp {
  template <int Bytes>
  __device__ static void run(work<Bytes>& job, int count) {
    for (int i = 0; i < count; ++i) job.use(job.source(i));
  }
};

/// The limit: as many bytes from the start of the pool, in order, and with no stage.
__global__ void read_in_order(const unsigned* pool, int vectors, unsigned* sums) {
  constexpr int batch = 4, per_block = batch * readers_per_block;
  unsigned sum = 0;
  for (int first = blockIdx.x * per_block; first < vectors; first += gridDim.x * per_block) {
    ww::vec<unsigned, 4> loaded[batch];
    for (int i = 0; i < batch; ++i)
      loaded[i] = ww::load_vec<4>(pool + 4 * (first + i * readers_per_block + threadIdx.x));
    for (const auto& x : loaded) sum += x[0] + x[1] + x[2] + x[3];
  }
  sum = ww::reduce(ww::warp{}, sum, ww::op::sum);
  if (ww::lane_id() == 0) sums[blockIdx.x * (readers_per_block / 32) + ww::warp_id()] = sum;
}

template <int Bytes>
class comparison {
 public:
  explicit comparison(const std::vector<device_array<char>>& pools)
      : pools_(pools), indices_(shuffled_rows()) {
    expected_ = run<in_place>().second;
  }

  template <class Route>
  measurement time(const char* implementation) const {
    const auto [nanoseconds, sums] = run<Route>();
    if (sums != expected_) throw std::runtime_error(std::string("stage_rows is wrong in ") + implementation);
    return {"stage_rows", std::to_string(Bytes), implementation, nanoseconds};
  }

  measurement time_limit() const {
    const int bytes = blocks_ * rows_per_warp * Bytes;
    const int readers = sm_count() * readers_per_sm;
    const device_array<unsigned> sums(readers / 32);
    const double time = nanoseconds_per_call(pool_count, [&](int set, cudaStream_t stream) {
      read_in_order<<<readers / readers_per_block, readers_per_block, 0, stream>>>(
          reinterpret_cast<const unsigned*>(pools_[set].data()), bytes / 16, sums.data());
    });
    std::vector<unsigned> words(bytes / 4);
    check(cudaMemcpy(words.data(), pools_.back().data(), bytes, cudaMemcpyDeviceToHost));
    const std::vector<unsigned> parts = sums.to_host();
    if (std::accumulate(parts.begin(), parts.end(), 0U) != std::accumulate(words.begin(), words.end(), 0U))
      throw std::runtime_error("stage_rows is wrong in read_in_order");
    return {"stage_rows", std::to_string(Bytes), "read_in_order", time};
  }

 private:
  static std::vector<int> shuffled_rows() {
    std::vector<int> rows(pool_bytes / Bytes);
    std::iota(rows.begin(), rows.end(), 0);
    std::shuffle(rows.begin(), rows.end(), std::mt19937(Bytes));
    return rows;
  }

  template <class Route>
  std::pair<double, std::vector<unsigned>> run() const {
    const device_array<unsigned> sums(std::vector<unsigned>(pool_count * blocks_ * 32));
    const double time = nanoseconds_per_call(pool_count, [&](int set, cudaStream_t stream) {
      stage<Route, Bytes><<<blocks_, Route::threads, 0, stream>>>(
          pools_[set].data(), indices_.data(), rows_per_warp, sums.data() + set * blocks_ * 32);
    });
    return {time, sums.to_host()};
  }

  const std::vector<device_array<char>>& pools_;
  device_array<int> indices_;
  int blocks_ = sm_count() * warps_per_sm;
  std::vector<unsigned> expected_;
};

template <int Bytes>
void compare(const std::vector<device_array<char>>& pools, results& table) {
  const comparison<Bytes> on(pools);
  const measurement shallow = on.template time<our_ring<4>>("warpwise_ring_4");
  const measurement deep = on.template time<our_ring<depth>>("warpwise_ring_8");
  measurement best = shallow.nanoseconds < deep.nanoseconds ? shallow : deep;
  best.implementation = "warpwise";
  std::vector<measurement> rows{best,
                                shallow,
                                deep,
                                on.template time<raw_ring>("raw_ring_8"),
                                on.template time<through_registers>("registers"),
                                on.template time<one_stage>("one_stage"),
                                on.template time<their_barrier>("cuda::barrier"),
                                on.template time<their_pipeline<4>>("cuda::pipeline_4"),
                                on.template time<their_pipeline<8>>("cuda::pipeline_8"),
                                on.template time<our_pipeline>("warpwise_pipeline"),
                                on.time_limit()};
  cudaFuncAttributes compiled{};
  check(cudaFuncGetAttributes(&compiled, stage<raw_pipeline, Bytes>));
  if (compiled.ptxVersion >= 90) rows.push_back(on.template time<raw_pipeline>("raw_pipeline"));
  table.add_case(rows);
}

}  // namespace

void stage_rows(results& table) {
  std::vector<device_array<char>> pools;
  for (int i = 0; i < pool_count; ++i) randomise(pools.emplace_back(pool_bytes).data(), pool_bytes);
  compare<1152>(pools, table);
  compare<576>(pools, table);
}

}  // namespace bench
