// Each setting is a group, the launch that it needs, and which threads form it.
#pragma once

#include <map>

#include <warpwise/host.cuh>
#include <warpwise/warpwise.cuh>

#include "support/device_buffer.hpp"
#include "support/runtime.hpp"

namespace ww = warpwise;

namespace test {

/// Each cluster, or block, gets inputs of another style.
inline constexpr int rounds = 8;

template <unsigned X, unsigned Y = 1, unsigned Z = 1>
struct launch_shape {
  static constexpr int threads = X * Y * Z;
  static constexpr int cluster_blocks = 1;
  static dim3 block() { return {X, Y, Z}; }
  /// The caller's group in its block or cluster, or -1 if it has left.
  __host__ __device__ static int group_of(int) { return 0; }
};

struct alone : launch_shape<3> {
  __device__ static auto group() { return ww::thread{}; }
  __host__ __device__ static int group_of(int thread) { return thread; }
};

/// Unless Whole, every third group has exited.
template <int Size, int Stride = 1, bool Whole = false>
struct in_lanes : launch_shape<16, 4> {
  __device__ static auto group() {
    return Whole ? ww::lanes<Size, Stride>{ww::whole_warp} : ww::lanes<Size, Stride>{};
  }
  __host__ __device__ static int group_of(int thread) {
    const int id = thread / (Size * Stride) * Stride + thread % Stride;
    return Whole || id % 3 != 1 ? id : -1;
  }
};

struct in_mask : launch_shape<64> {
  __host__ __device__ static unsigned mask_of(int thread) { return thread < 32 ? 0xb4d10e52 : 0x00100000; }
  __device__ static auto group() { return ww::masked_lanes{mask_of(static_cast<int>(threadIdx.x))}; }
  __host__ __device__ static int group_of(int thread) {
    return (mask_of(thread) >> thread % 32 & 1) != 0 ? thread / 32 : -1;
  }
};

struct in_warp : launch_shape<8, 2, 4> {
  __device__ static auto group() { return ww::warp{}; }
  __host__ __device__ static int group_of(int thread) { return thread / 32; }
};

struct in_three_warps : launch_shape<160> {
  __device__ static auto group() { return ww::warps<3>{1, ww::barrier_id<2>}; }
  __host__ __device__ static int group_of(int thread) { return thread >= 32 && thread < 128 ? 0 : -1; }
};

struct in_two_teams : launch_shape<224> {
  __device__ static auto group() { return threadIdx.x < 64 ? ww::warps<>{0, 2, 1} : ww::warps<>{2, 5, 2}; }
  __host__ __device__ static int group_of(int thread) { return thread < 64 ? 0 : 1; }
};

template <unsigned X, unsigned Y = 1>
struct in_fixed_block : launch_shape<X, Y> {
  __device__ static auto group() { return ww::block<X * Y>{}; }
};

template <unsigned X, unsigned Y = 1, unsigned Z = 1>
struct in_block : launch_shape<X, Y, Z> {
  __device__ static auto group() { return ww::block<>{}; }
};

template <unsigned Threads, int Blocks>
struct in_cluster : launch_shape<Threads> {
  static constexpr int cluster_blocks = Blocks;
  __device__ static auto group() { return ww::cluster{}; }
};

template <class Setting>
inline constexpr int round_size = Setting::threads * Setting::cluster_blocks;
template <class Setting>
inline constexpr int total_threads = rounds * round_size<Setting>;

/// Calls `Body::run(group, index, scratch, arguments...)` in each thread that takes part.
template <class Setting, class Slot, class Body, class... Arguments>
__global__ void __launch_bounds__(Setting::threads) in_groups(Arguments... arguments) {
  if constexpr (Setting::cluster_blocks == 1 || ww::target::has_cluster) {
    __shared__ ww::scratch<Slot> storage[2];
    const int index = static_cast<int>(blockIdx.x) * Setting::threads + ww::block<>{}.rank();
    const int id = Setting::group_of(index % round_size<Setting>);
    if (id >= 0) Body::run(Setting::group(), index, storage[id % 2], arguments...);
  }
}

/// Returns the threads of each group in rank order; none if the target cannot run the setting.
template <class Setting, class Slot, class Body, class... Arguments>
std::vector<std::vector<int>> run_groups(Arguments... arguments) {
  constexpr auto kernel = in_groups<Setting, Slot, Body, Arguments...>;
  if (Setting::cluster_blocks > 1 && (target_of(kernel) < 90 || Setting::cluster_blocks > largest_cluster()))
    return {};
  ww::launch_config config{rounds * Setting::cluster_blocks, Setting::block()};
  config.cluster = Setting::cluster_blocks;
  check(ww::launch(config, kernel, arguments...));

  std::map<std::pair<int, int>, std::vector<int>> by_id;
  for (int i = 0; i < total_threads<Setting>; ++i) {
    if (const int id = Setting::group_of(i % round_size<Setting>); id >= 0)
      by_id[{i / round_size<Setting>, id}].push_back(i);
  }
  std::vector<std::vector<int>> groups;
  groups.reserve(by_id.size());
  for (const auto& [id, members] : by_id) groups.push_back(members);
  return groups;
}

/// x -> scale * x + shift. Composing these is associative, and does not commute.
struct affine {
  unsigned scale;
  unsigned short shift;
  unsigned short count;
  bool operator==(const affine& other) const { return std::memcmp(this, &other, sizeof other) == 0; }
};

struct then {
  __host__ __device__ affine operator()(affine a, affine b) const {
    return {a.scale * b.scale, static_cast<unsigned short>(a.shift * b.scale + b.shift),
            static_cast<unsigned short>(a.count + b.count)};
  }
};

inline std::vector<affine> random_maps(int count) {
  std::mt19937 random(count);
  std::vector<affine> maps(count);
  for (affine& each : maps)
    each = {static_cast<unsigned>(random() | 1), static_cast<unsigned short>(random()), 1};
  return maps;
}

// The sizes 1, 33, 45 and 256 are those of flashinfer#3880.
using lane_settings =
    testing::Types<in_lanes<2>, in_lanes<16>, in_lanes<4, 8>, in_lanes<8, 2, true>, in_mask, in_warp>;
using all_settings = testing::Types<alone, in_lanes<16>, in_lanes<4, 8>, in_lanes<8, 2, true>, in_mask,
                                    in_warp, in_three_warps, in_two_teams, in_fixed_block<33>,
                                    in_fixed_block<16, 16>, in_fixed_block<640>, in_block<1>,
                                    in_block<5, 3, 3>, in_block<1024>, in_cluster<45, 3>, in_cluster<64, 16>>;

}  // namespace test
