// `top_k` and `sort` of floats with indices, beside each way that CUB has to do the same. Its sorts are stable, so they too give
// a tie to the lowest index. "latency" is one group in a dependent chain, and "loaded" fills the GPU with them.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/warp/warp_merge_sort.cuh>
#include <cub/warp/warp_reduce.cuh>

#include <warpwise/select.cuh>

#include "benchmarks.hpp"
#include "device.hpp"
#include "timing.hpp"

namespace ww = warpwise;

namespace bench {
namespace {

constexpr int block_threads = 256;
/// The time of a selection depends on its input, so the steps take turns among these.
constexpr int input_sets = 8;

/// A group of Threads, each with N items, of which the best K are wanted.
template <int Threads, int N, int K = Threads * N>
struct task {
  static constexpr int threads = Threads, each = N, wanted = K;
  using group = std::conditional_t<Threads == 32, ww::warp, ww::block<Threads>>;
  using values = ww::vec<float, N>;
  using indices = ww::vec<int, N>;

  template <class Storage>
  __device__ static Storage& storage() {
    __shared__ Storage all[block_threads / Threads];
    return all[threadIdx.x / Threads];
  }
};

/// A method leaves its results in the first `kept` items of each thread. `zero` is 0, which the compiler cannot know, so each step
/// waits for the one before.
template <class Method>
__global__ void __launch_bounds__(block_threads)
    chain(const float* in, ww::indexed<float>* out, int zero, int steps) {
  const int rank = static_cast<int>(threadIdx.x) % Method::threads;
  typename Method::values values{};
  typename Method::indices indices{};
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    int results = 0;
    for (int i = 0; i < Method::kept; ++i) results ^= indices[i] ^ __float_as_int(values[i]);
    const int set = step % input_sets + (results & zero);
    values = ww::load_vec<Method::each>(in + (set * block_threads + threadIdx.x) * Method::each);
    for (int i = 0; i < Method::each; ++i) indices[i] = rank * Method::each + i + zero;
    Method::run(values, indices);
  }
  for (int i = 0; i < Method::kept; ++i)
    if (blockIdx.x == gridDim.x - 1) out[threadIdx.x * Method::kept + i] = {values[i], indices[i]};
}

template <class Task>
struct our_sort : Task {
  static constexpr int kept = Task::each;
  __device__ static void run(typename Task::values& values, typename Task::indices& indices) {
    if constexpr (Task::threads == 32) {
      ww::sort(ww::warp{}, values, indices);
    } else {
      ww::sort(typename Task::group{}, values, indices,
               Task::template storage<ww::sort_scratch<typename Task::group, Task::each>>());
    }
  }
};

template <class Task, bool HasScratch = true>
struct our_top_k : Task {
  static constexpr int kept = 1;
  __device__ static void run(typename Task::values& values, typename Task::indices& indices) {
    using group = typename Task::group;
    ww::indexed<float> own;
    if constexpr (HasScratch) {
      own = ww::top_k<Task::wanted>(group{}, values, indices,
                                    Task::template storage<ww::top_k_scratch<group, Task::wanted>>())[0];
    } else {
      own = ww::top_k<Task::wanted>(group{}, values, indices)[0];
    }
    values[0] = own.value;
    indices[0] = own.index;
  }
};

struct greater {
  __device__ bool operator()(float a, float b) const { return a > b; }
};

template <class Task>
struct merge_sort : Task {
  static constexpr int kept = Task::each;
  __device__ static void run(typename Task::values& values, typename Task::indices& indices) {
    using sorter = std::conditional_t<Task::threads == 32, cub::WarpMergeSort<float, Task::each, 32, int>,
                                      cub::BlockMergeSort<float, Task::threads, Task::each, int>>;
    sorter(Task::template storage<typename sorter::TempStorage>())
        .StableSort(values.values, indices.values, greater());
  }
};

template <class Task, int Bits>
struct radix_sort : Task {
  static constexpr int kept = Task::each;
  __device__ static void run(typename Task::values& values, typename Task::indices& indices) {
    using sorter = cub::BlockRadixSort<float, Task::threads, Task::each, int, Bits>;
    sorter(Task::template storage<typename sorter::TempStorage>())
        .SortDescending(values.values, indices.values);
    __syncthreads();
  }
};

/// Takes the maximum, and strikes it out, k times.
template <class Task>
struct arg_max_rounds : Task {
  static constexpr int kept = 1;
  using pair = cub::KeyValuePair<int, float>;

  __device__ static pair best_of_group(pair own) {
    if constexpr (Task::threads == 32) {
      using reducer = cub::WarpReduce<pair>;
      own = reducer(Task::template storage<typename reducer::TempStorage>()).Reduce(own, cub::ArgMax());
      return cub::ShuffleIndex<32>(own, 0, ~0U);
    } else {
      using reducer = cub::BlockReduce<pair, Task::threads>;
      own = reducer(Task::template storage<typename reducer::TempStorage>()).Reduce(own, cub::ArgMax());
      auto& shared = Task::template storage<ww::indexed<float>>();
      if (threadIdx.x == 0) shared = {own.value, own.key};
      __syncthreads();
      return {shared.index, shared.value};
    }
  }

  __device__ static void run(typename Task::values& values, typename Task::indices& indices) {
    pair result(0, 0);
    for (int place = 0; place < Task::wanted; ++place) {
      pair best(indices[0], values[0]);
      for (int i = 1; i < Task::each; ++i)
        if (values[i] > best.value) best = {indices[i], values[i]};
      best = best_of_group(best);
      for (int i = 0; i < Task::each; ++i) values[i] = indices[i] == best.key ? -INFINITY : values[i];
      if (threadIdx.x % Task::threads == place) result = best;
    }
    values[0] = result.value;
    indices[0] = result.key;
  }
};

template <class Task>
class comparison {
 public:
  explicit comparison(std::string name) : name_(std::move(name)), values_(inputs()), in_(values_) {}

  template <class Method>
  comparison& time(const char* implementation) {
    latency_.push_back(
        {name_, "latency", implementation, time_step<Method>(1, Task::threads, implementation)});
    loaded_.push_back(
        {name_, "loaded", implementation, time_step<Method>(24 * sm_count(), block_threads, implementation)});
    return *this;
  }

  void add_to(results& table) const {
    table.add_case(latency_);
    table.add_case(loaded_);
  }

 private:
  static constexpr int set_size = block_threads * Task::each;

  static std::vector<float> inputs() {
    std::mt19937 random(1);
    std::vector<float> values(std::size_t{input_sets} * set_size);
    for (float& each : values) each = std::normal_distribution<float>(0, 3)(random);
    return values;
  }

  template <class Method>
  double time_step(int blocks, int threads, const char* implementation) const {
    const int steps = (blocks == 1 ? 32 : 1) * input_sets;
    const device_array<ww::indexed<float>> out(set_size);
    const auto launch = [&](int count, cudaStream_t stream) {
      chain<Method><<<blocks, threads, 0, stream>>>(in_.data(), out.data(), 0, count);
    };
    const auto verify = [&](int set) {
      const std::vector<ww::indexed<float>> found = out.to_host();
      for (int first = 0; first < threads; first += Task::threads) {
        if (!are_best(&found[first * Method::kept], &values_[set * set_size + first * Task::each]))
          throw std::runtime_error(name_ + " is wrong in " + implementation);
      }
    };
    const double time = nanoseconds_per_call(1, [&](int, cudaStream_t stream) { launch(steps, stream); });
    verify(input_sets - 1);
    // A chain keeps only its last result, so shorter chains show those of the other sets.
    for (int set = 0; set < input_sets - 1; ++set) {
      launch(set + 1, nullptr);
      verify(set);
    }
    return time / steps;
  }

  /// Whether `found` starts with the best of a group's `items`, in order.
  static bool are_best(const ww::indexed<float>* found, const float* items) {
    std::vector<int> order(Task::threads * Task::each);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return items[a] > items[b]; });
    return std::equal(
        order.begin(), order.begin() + Task::wanted, found,
        [&](int i, ww::indexed<float> each) { return each.index == i && each.value == items[i]; });
  }

  std::string name_;
  std::vector<float> values_;
  device_array<float> in_;
  std::vector<measurement> latency_, loaded_;
};

template <class Task>
comparison<Task>& with_block_sorts(comparison<Task>& each) {
  return each.template time<merge_sort<Task>>("cub_merge_sort")
      .template time<radix_sort<Task, 4>>("cub_radix_sort_4")
      .template time<radix_sort<Task, 5>>("cub_radix_sort_5")
      .template time<radix_sort<Task, 6>>("cub_radix_sort_6");
}

template <int N>
void add_warp_sort(results& table) {
  using job = task<32, N>;
  comparison<job>("warp_sort_" + std::to_string(job::wanted))
      .template time<our_sort<job>>("warpwise")
      .template time<merge_sort<job>>("cub_merge_sort")
      .add_to(table);
}

template <int N>
void add_block_sort(results& table) {
  using job = task<block_threads, N>;
  with_block_sorts(
      comparison<job>("block_sort_" + std::to_string(job::wanted)).template time<our_sort<job>>("warpwise"))
      .add_to(table);
}

template <int K>
void add_block_top_k(results& table) {
  using job = task<block_threads, 8, K>;
  with_block_sorts(comparison<job>("block_top_" + std::to_string(K) + "_of_2048")
                       .template time<our_top_k<job>>("warpwise")
                       .template time<arg_max_rounds<job>>("cub_arg_max_rounds"))
      .add_to(table);
}

}  // namespace

void warp_top_k(results& table) {
  using job = task<32, 8, 8>;
  comparison<job>("warp_top_8_of_256")
      .time<our_top_k<job>>("warpwise")
      .time<our_top_k<job, false>>("warpwise_no_scratch")
      .time<arg_max_rounds<job>>("cub_arg_max_rounds")
      .time<merge_sort<job>>("cub_merge_sort")
      .add_to(table);
}

void warp_sort(results& table) {
  add_warp_sort<1>(table);
  add_warp_sort<4>(table);
  add_warp_sort<8>(table);
}

void block_top_k(results& table) {
  add_block_top_k<8>(table);
  add_block_top_k<50>(table);
}

void block_sort(results& table) {
  add_block_sort<1>(table);
  add_block_sort<4>(table);
  add_block_sort<8>(table);
}

}  // namespace bench
