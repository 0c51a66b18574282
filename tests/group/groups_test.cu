#include <functional>
#include <map>
#include <vector>

#include <warpwise/warpwise.cuh>

#include "support/device_buffer.hpp"

namespace ww = warpwise;

namespace {

constexpr int absent = -1;

struct view {
  int rank;
  int size;
  /// The sum of the block ranks that the thread read from its group after a sync.
  int sum;
};

__device__ int flat_thread() {
  return static_cast<int>(threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z));
}

/// Threads with the same `team` should be one group. Those of no team exit at once.
template <class Make>
__global__ void observe(Make make, const int* team, int threads, view* views) {
  __shared__ int posted[256];
  const int me = flat_thread();
  if (team[me] == absent) return;
  const auto group = make(team[me]);
  int sum = 0;
  // Teams go round a different number of times, so no group's barrier may need another's threads.
  for (int round = make.in_step ? 0 : team[me] % 3; round >= 0; --round) {
    posted[me] = me + round;
    ww::sync(group);
    sum = 0;
    for (int other = 0; other < threads; ++other) sum += team[other] == team[me] ? posted[other] : 0;
    ww::sync(group);
  }
  views[me] = {group.rank(), group.size(), sum};
}

template <class Make>
void expect_teams(Make make, dim3 shape, const std::function<int(int)>& team_of) {
  const int threads = static_cast<int>(shape.x * shape.y * shape.z);
  std::vector<int> team(threads);
  std::map<int, view> totals;
  std::vector<int> rank(threads);
  for (int t = 0; t < threads; ++t) {
    team[t] = team_of(t);
    rank[t] = totals[team[t]].size++;
    totals[team[t]].sum += t;
  }
  const test::device_buffer<int> teams(team);
  const test::device_buffer<view> views(threads);
  observe<<<1, shape>>>(make, teams.data(), threads, views.data());
  const std::vector<view> seen = views.read();
  for (int t = 0; t < threads; ++t) {
    if (team[t] == absent) continue;
    ASSERT_EQ(seen[t].rank, rank[t]) << "thread " << t;
    ASSERT_EQ(seen[t].size, totals[team[t]].size) << "thread " << t;
    ASSERT_EQ(seen[t].sum, totals[team[t]].sum) << "thread " << t;
  }
}

struct independent {
  static constexpr bool in_step = false;
};

template <class Group>
struct plain : independent {
  __device__ Group operator()(int) const { return {}; }
};

struct eight_of_a_whole_warp {
  static constexpr bool in_step = true;
  __device__ auto operator()(int) const { return ww::lanes<8>{ww::whole_warp}; }
};

struct masked : independent {
  ww::lane_mask mask;
  __device__ auto operator()(int team) const { return ww::masked_lanes{team % 2 == 1 ? mask : ~mask}; }
};

struct three_warps : independent {
  __device__ auto operator()(int team) const {
    return team == 0 ? ww::warps<3>{1, ww::barrier_id<1>} : ww::warps<3>{4, ww::barrier_id<15>};
  }
};

struct run_time_warps : independent {
  __device__ auto operator()(int team) const {
    return ww::warps<>{team * (team + 1) / 2, team + 1, team + 1};
  }
};

constexpr dim3 shapes[] = {{64, 1, 1}, {4, 16, 1}, {2, 4, 8}};

TEST(groups, thread) {
  expect_teams(plain<ww::thread>{}, {5, 3, 1}, [](int t) { return t; });
}

TEST(groups, lanes_and_warps_in_blocks_of_any_shape) {
  for (const dim3 shape : shapes) {
    expect_teams(plain<ww::lanes<1>>{}, shape, [](int t) { return t; });
    expect_teams(plain<ww::lanes<8>>{}, shape, [](int t) { return t / 8; });
    expect_teams(plain<ww::lanes<32>>{}, shape, [](int t) { return t / 32; });
    expect_teams(plain<ww::lanes<4, 8>>{}, shape, [](int t) { return t / 32 * 8 + t % 8; });
    expect_teams(plain<ww::lanes<2, 4>>{}, shape, [](int t) { return t / 8 * 4 + t % 4; });
    expect_teams(eight_of_a_whole_warp{}, shape, [](int t) { return t / 8; });
    expect_teams(plain<ww::warp>{}, shape, [](int t) { return t / 32; });
  }
}

TEST(groups, lanes_whose_neighbours_have_exited_or_never_existed) {
  expect_teams(plain<ww::lanes<8>>{}, 72, [](int t) { return t / 8 % 2 == 1 ? absent : t / 8; });
}

TEST(groups, masked_lanes) {
  for (const ww::lane_mask mask : {0x1U, 0x80000000U, 0xdeadbeefU, 0xffffffffU}) {
    expect_teams(masked{{}, mask}, {8, 8, 1},
                 [=](int t) { return t / 32 * 2 + static_cast<int>(mask >> t % 32 & 1); });
  }
}

TEST(groups, warps_on_named_barriers) {
  expect_teams(three_warps{}, {16, 16, 1}, [](int t) { return t < 32 || t >= 224 ? absent : (t - 32) / 96; });
  expect_teams(run_time_warps{}, 192, [](int t) { return t < 32 ? 0 : (t < 96 ? 1 : 2); });
}

TEST(groups, blocks_with_a_short_last_warp) {
  for (const dim3 shape : {dim3{1}, dim3{33}, dim3{5, 3, 3}, dim3{256}}) {
    expect_teams(plain<ww::block<>>{}, shape, [](int) { return 0; });
  }
  expect_teams(plain<ww::block<45>>{}, {9, 5, 1}, [](int) { return 0; });
}

/// Warps 0 and 2 swap values, and so do 1 and 3.
__global__ void swap_with_a_distant_warp(int* out) {
  __shared__ int posted[128];
  posted[threadIdx.x] = static_cast<int>(threadIdx.x);
  ww::sync_on_barrier(1 + ww::warp_id() % 2, 64);
  out[threadIdx.x] = posted[threadIdx.x ^ 64];
}

TEST(groups, a_bare_barrier_joins_warps_that_are_not_adjacent) {
  const test::device_buffer<int> out(128);
  swap_with_a_distant_warp<<<1, 128>>>(out.data());
  std::vector<int> expected(128);
  for (int t = 0; t < 128; ++t) expected[t] = t ^ 64;
  EXPECT_TRUE(test::same(out.read(), expected));
}

__global__ void write_ids(int* ids) {
  const int me = flat_thread();
  if (me % 3 == 0) {
    ids[me] = ww::warp_id() * 100 + ww::lane_id();
  } else {
    ids[me] = -ww::lane_id() - ww::warp_id() * 100;
  }
}

TEST(groups, lane_and_warp_ids_in_divergent_code) {
  const test::device_buffer<int> ids(105);
  write_ids<<<1, dim3{7, 5, 3}>>>(ids.data());
  std::vector<int> expected(105);
  for (int t = 0; t < 105; ++t) expected[t] = (t / 32 * 100 + t % 32) * (t % 3 == 0 ? 1 : -1);
  EXPECT_TRUE(test::same(ids.read(), expected));
}

}  // namespace
