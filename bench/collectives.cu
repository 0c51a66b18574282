// Collectives in a dependent chain, beside CUB, cooperative groups and hand-written shuffles. A peer is asked for no more
// than it gives by itself, such as a result in lane 0 alone, except that a block's sum must reach every thread.
#include <algorithm>
#include <numeric>
#include <random>

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cub/block/block_reduce.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

#include <warpwise/warpwise.cuh>

#include "benchmarks.hpp"
#include "device.hpp"
#include "timing.hpp"

namespace cg = cooperative_groups;
namespace ww = warpwise;

namespace bench {
namespace {

constexpr unsigned all = ~0U;
constexpr int block_threads = 256;

/// What a step gives. `next` feeds the following step, and `second` is the same unless the step has two results.
struct outcome {
  float next;
  float second;
};

/// `zero` is 0, which the compiler cannot know: every step has the same input, yet waits for the one before.
template <class Step>
__global__ void chain(const float* in, outcome* out, float zero, int steps) {
  const float start = in[threadIdx.x];
  Step step;
  outcome last{0, 0};
  float others = 0;
#pragma unroll 8
  for (int i = 0; i < steps; ++i) {
    last = step(fmaf(last.next, zero, start));
    if (Step::has_second_result) others += last.second;
  }
  out[threadIdx.x] = {last.next, fmaf(others, zero, last.second)};
}

template <float (*Function)(float)>
struct simple {
  static constexpr bool has_second_result = false;
  __device__ outcome operator()(float x) const {
    const float result = Function(x);
    return {result, result};
  }
};

template <outcome (*Function)(float)>
struct paired {
  static constexpr bool has_second_result = true;
  __device__ outcome operator()(float x) const { return Function(x); }
};

using floats = std::vector<float>;

/// What a thread must end with, given the inputs of all threads.
using reference = outcome (*)(const floats& x, int thread);

/// CUB's reductions of a warp give their result to the first lane alone.
constexpr int first_lane_only = ww::warp_size;

class comparison {
 public:
  comparison(const char* name, int threads, reference expected, int blocks = 1)
      : name_(name), threads_(threads), blocks_(blocks), expected_(expected) {}

  template <class Step>
  comparison& time(const char* implementation, int checked_thread_step = 1) {
    const int steps = blocks_ == 1 ? 8192 : 1024;
    floats x = inputs();
    const device_array<float> in(x);
    const device_array<outcome> out(threads_);
    const auto launch = [&](int count, cudaStream_t stream) {
      chain<Step><<<blocks_, threads_, 0, stream>>>(in.data(), out.data(), 0, count);
    };
    const auto verify = [&] {
      const std::vector<outcome> found = out.to_host();
      for (int thread = 0; thread < threads_; thread += checked_thread_step) {
        const outcome right = expected_(x, thread);
        if (found[thread].next != right.next || found[thread].second != right.second)
          throw std::runtime_error(name_ + " is wrong in " + implementation);
      }
    };
    const double time = nanoseconds_per_call(1, [&](int, cudaStream_t stream) { launch(steps, stream); });
    verify();
    // One input would not show a maximum that overlooks a lane, so the largest value visits each lane.
    for (int turn = 1; turn < ww::warp_size; ++turn) {
      std::rotate(x.begin(), x.begin() + 1, x.end());
      check(cudaMemcpy(in.data(), x.data(), x.size() * sizeof(float), cudaMemcpyHostToDevice));
      launch(2, nullptr);
      verify();
    }
    rows_.push_back({name_, blocks_ == 1 ? "latency" : "loaded", implementation, time / steps});
    return *this;
  }

  void add_to(results& table) const { table.add_case(rows_); }

 private:
  /// Whole numbers, so that a sum is the same in any order.
  floats inputs() const {
    floats values(threads_);
    std::iota(values.begin(), values.end(), -20.0F);
    std::shuffle(values.begin(), values.end(), std::mt19937(1));
    return values;
  }

  std::string name_;
  int threads_;
  int blocks_;
  reference expected_;
  std::vector<measurement> rows_;
};

outcome single(float value) { return {value, value}; }

outcome largest(const floats& x, int) { return single(*std::max_element(x.begin(), x.end())); }

outcome largest_and_place(const floats& x, int) {
  const auto found = std::max_element(x.begin(), x.end());
  return {*found, static_cast<float>(found - x.begin())};
}

outcome sum_of_all(const floats& x, int) { return single(std::accumulate(x.begin(), x.end(), 0.0F)); }

outcome one_of_eight_totals(const floats& x, int thread) {
  const auto first = x.begin() + (thread - thread % ww::warp_size);
  return single(std::accumulate(first, first + ww::warp_size, 0.0F) * static_cast<float>(thread % 8 + 1));
}

outcome running_total(const floats& x, int thread) {
  return single(std::accumulate(x.begin(), x.begin() + thread + 1, 0.0F));
}

outcome transposed_pair(const floats& x, int thread) {
  const float first_row = 100 * x[thread & ~1] + x[thread | 1];
  return single(thread % 2 == 0 ? first_row : -first_row);
}

template <class T>
__device__ T& storage_for_warp() {
  __shared__ T storage[32];
  return storage[threadIdx.x / 32];
}

template <class T>
__device__ cub::WarpReduce<T> cub_warp() {
  return cub::WarpReduce<T>(storage_for_warp<typename cub::WarpReduce<T>::TempStorage>());
}

__device__ auto tile() { return cg::tiled_partition<32>(cg::this_thread_block()); }

struct float_max {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

template <class Op>
__device__ float butterfly(float x) {
  for (int distance = 16; distance > 0; distance /= 2) x = Op()(x, __shfl_xor_sync(all, x, distance));
  return x;
}

__device__ float our_max(float x) { return ww::reduce(ww::warp{}, x, ww::op::max); }
__device__ float cub_max(float x) { return cub_warp<float>().Reduce(x, float_max()); }
__device__ float cg_max(float x) { return cg::reduce(tile(), x, float_max()); }

__device__ float our_sum(float x) { return ww::reduce(ww::warp{}, x, ww::op::sum); }
__device__ float cub_sum(float x) { return cub_warp<float>().Sum(x); }
__device__ float cg_sum(float x) { return cg::reduce(tile(), x, cg::plus<float>()); }

__device__ outcome our_arg_max(float x) {
  const auto [value, index] = ww::arg_max(ww::warp{}, x, ww::lane_id());
  return {value, static_cast<float>(index)};
}

__device__ outcome cub_arg_max(float x) {
  using pair = cub::KeyValuePair<int, float>;
  const pair best = cub_warp<pair>().Reduce(pair(ww::lane_id(), x), cub::ArgMax());
  return {best.value, static_cast<float>(best.key)};
}

/// Finds the value first, and then who has it.
__device__ outcome butterfly_arg_max(float x) {
  const float value = butterfly<float_max>(x);
  return {value, static_cast<float>(__ffs(static_cast<int>(__ballot_sync(all, x == value ? 1 : 0))) - 1)};
}

/// The sums are of x, 2x, and so on, and each lane gets one of them.
__device__ float our_sum8(float x) {
  ww::vec<float, 8> values;
  for (int i = 0; i < 8; ++i) values[i] = x * static_cast<float>(i + 1);
  return ww::reduce_scatter(ww::warp{}, values, ww::op::sum);
}

template <float (*Sum)(float)>
__device__ float eight_calls(float x) {
  float own = 0;
  for (int i = 0; i < 8; ++i) {
    const float sum = Sum(x * static_cast<float>(i + 1));
    if (ww::lane_id() % 8 == i) own = sum;
  }
  return own;
}

__device__ float our_scan(float x) { return ww::inclusive_scan(ww::warp{}, x, ww::op::sum); }
__device__ float cg_scan(float x) { return cg::inclusive_scan(tile(), x); }

__device__ float cub_scan(float x) {
  cub::WarpScan<float>(storage_for_warp<cub::WarpScan<float>::TempStorage>()).InclusiveSum(x, x);
  return x;
}

__device__ float shuffle_scan(float x) {
  for (int distance = 1; distance < 32; distance *= 2) {
    const float earlier = __shfl_up_sync(all, x, distance);
    if (ww::lane_id() >= distance) x += earlier;
  }
  return x;
}

__device__ ww::scratch<float>& our_storage() {
  __shared__ ww::scratch<float> storage;
  return storage;
}

struct our_block_sum {
  static constexpr bool has_second_result = false;
  ww::group_with_scratch<ww::block<block_threads>, ww::scratch<float>> team =
      ww::with_scratch(ww::block<block_threads>{}, our_storage());

  __device__ outcome operator()(float x) const {
    const float sum = ww::reduce(team, x, ww::op::sum);
    return {sum, sum};
  }
};

__device__ float our_two_barrier_sum(float x) {
  return ww::reduce(ww::block<block_threads>{}, x, ww::op::sum, our_storage());
}

__device__ float cub_block_sum(float x) {
  __shared__ cub::BlockReduce<float, block_threads>::TempStorage storage;
  __shared__ float total;
  x = cub::BlockReduce<float, block_threads>(storage).Sum(x);
  if (threadIdx.x == 0) total = x;
  __syncthreads();
  return total;
}

__device__ float cg_block_sum(float x) {
  return cg::reduce(cg::tiled_partition<block_threads>(cg::this_thread_block()), x, cg::plus<float>());
}

__device__ float butterfly_block_sum(float x) {
  __shared__ float partial[block_threads / 32];
  x = butterfly<cg::plus<float>>(x);
  if (ww::lane_id() == 0) partial[threadIdx.x / 32] = x;
  __syncthreads();
  x = 0;
  for (const float each : partial) x += each;
  __syncthreads();
  return x;
}

using pair = ww::vec<float, 2>;

__device__ pair our_transpose(pair v) { return ww::transpose(ww::lanes<2>{ww::whole_warp}, v); }

__device__ pair two_shuffles(pair v) {
  const float first = __shfl_xor_sync(all, v[0], 1), second = __shfl_xor_sync(all, v[1], 1);
  return threadIdx.x % 2 == 0 ? pair{v[0], first} : pair{second, v[1]};
}

__device__ pair one_shuffle(pair v) {
  const float other = __shfl_xor_sync(all, threadIdx.x % 2 == 0 ? v[1] : v[0], 1);
  return threadIdx.x % 2 == 0 ? pair{v[0], other} : pair{other, v[1]};
}

template <pair (*Transpose)(pair)>
__device__ float transposed(float x) {
  const pair v = Transpose({x, -x});
  return fmaf(v[0], 100, v[1]);
}

}  // namespace

void warp_max(results& table) {
  comparison("warp_max", 32, largest)
      .time<simple<our_max>>("warpwise")
      .time<simple<cub_max>>("cub", first_lane_only)
      .time<simple<cg_max>>("cooperative_groups")
      .time<simple<butterfly<float_max>>>("butterfly")
      .add_to(table);
}

void warp_arg_max(results& table) {
  comparison("warp_arg_max", 32, largest_and_place)
      .time<paired<our_arg_max>>("warpwise")
      .time<paired<cub_arg_max>>("cub", first_lane_only)
      .time<paired<butterfly_arg_max>>("butterfly")
      .add_to(table);
}

void warp_sum(results& table) {
  comparison("warp_sum", 32, sum_of_all)
      .time<simple<our_sum>>("warpwise")
      .time<simple<cub_sum>>("cub", first_lane_only)
      .time<simple<cg_sum>>("cooperative_groups")
      .time<simple<butterfly<cg::plus<float>>>>("butterfly")
      .add_to(table);
}

void warp_sum8(results& table) {
  comparison("warp_sum8", 1024, one_of_eight_totals, sm_count())
      .time<simple<our_sum8>>("warpwise")
      .time<simple<eight_calls<cub_sum>>>("cub", first_lane_only)
      .time<simple<eight_calls<cg_sum>>>("cooperative_groups")
      .time<simple<eight_calls<butterfly<cg::plus<float>>>>>("butterfly")
      .add_to(table);
}

void warp_scan(results& table) {
  comparison("warp_scan", 32, running_total)
      .time<simple<our_scan>>("warpwise")
      .time<simple<cub_scan>>("cub")
      .time<simple<cg_scan>>("cooperative_groups")
      .time<simple<shuffle_scan>>("shuffle_loop")
      .add_to(table);
}

void block_sum(results& table) {
  comparison("block_sum", block_threads, sum_of_all)
      .time<our_block_sum>("warpwise")
      .time<simple<our_two_barrier_sum>>("warpwise_two_barriers")
      .time<simple<cub_block_sum>>("cub")
      .time<simple<cg_block_sum>>("cooperative_groups")
      .time<simple<butterfly_block_sum>>("butterfly")
      .add_to(table);
}

void transpose_2x2(results& table) {
  comparison("transpose_2x2", 32, transposed_pair)
      .time<simple<transposed<our_transpose>>>("warpwise")
      .time<simple<transposed<two_shuffles>>>("two_shuffles")
      .time<simple<transposed<one_shuffle>>>("one_shuffle")
      .add_to(table);
}

}  // namespace bench
