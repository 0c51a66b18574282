// The collectives and selection on waves of 64 lanes, run on the host through double/.
#include <algorithm>
#include <numeric>
#include <random>

#include <gtest/gtest.h>

#include <warpwise/collective.cuh>
#include <warpwise/select.cuh>

namespace ww = warpwise;

namespace {

using ints = std::vector<int>;

/// Associative, and it does not commute: x -> first * x + second.
using affine = ww::vec<unsigned, 2>;
const auto compose = [](affine a, affine b) { return affine{a[0] * b[0], a[1] * b[0] + b[1]}; };

int value_of(int thread) { return static_cast<int>(thread * 2654435761U >> 20) - 2000; }
affine map_of(int thread) { return {2U * thread + 3, static_cast<unsigned>(value_of(thread))}; }

/// `members` are the group's threads, in rank order.
template <class Group, class... Scratch>
void expect_reductions(const Group& group, const ints& members, int thread, Scratch&... storage) {
  const auto rank = std::find(members.begin(), members.end(), thread) - members.begin();
  EXPECT_EQ(group.rank(), rank);
  int sum = 0, before = 0, best = members[0];
  affine all{1, 0}, up_to_own{};
  for (const int each : members) {
    if (each == thread) before = sum;
    sum += value_of(each);
    all = compose(all, map_of(each));
    if (each == thread) up_to_own = all;
    if (value_of(each) / 500 > value_of(best) / 500) best = each;
  }
  const int x = value_of(thread), coarse = x / 500;
  EXPECT_EQ(ww::reduce(group, x, ww::op::sum, storage...), sum);
  EXPECT_EQ(ww::reduce(group, map_of(thread), compose, storage...)[1], all[1]);
  EXPECT_EQ(ww::reduce(group, thread == best ? -1.0 : NAN, ww::op::max, storage...), -1.0);
  EXPECT_EQ(ww::arg_max(group, static_cast<float>(coarse), thread, storage...).index, best);
  EXPECT_EQ(ww::reduce_scatter(group, ww::vec<int, 2>{x, 1}, ww::op::sum, storage...),
            rank % 2 == 0 ? sum : group.size());
  EXPECT_EQ(ww::inclusive_scan(group, map_of(thread), compose, storage...)[1], up_to_own[1]);
  const auto scanned = ww::exclusive_scan(group, x, ww::op::sum, ww::with_total, storage...);
  EXPECT_EQ(std::pair(scanned.value, scanned.total), std::pair(before, sum));
  EXPECT_EQ(ww::broadcast(group, thread, group.size() - 1, storage...), members.back());
  EXPECT_EQ(ww::reduce(group, ww::elect(group) ? 1 : 0, ww::op::sum, storage...), 1);
  EXPECT_TRUE(ww::any(group, thread == members.back()) && !ww::all(group, thread != members.back()));
}

template <class Group>
void expect_lane_verbs(const Group& group, const ints& members, int thread) {
  expect_reductions(group, members, thread);
  const int rank = group.rank(), size = group.size();
  const auto member_or_own = [&](int other) { return other >= 0 && other < size ? members[other] : thread; };
  EXPECT_EQ(ww::shuffle(group, thread, (rank * 5 + 3) % size), members[(rank * 5 + 3) % size]);
  EXPECT_EQ(ww::shuffle_xor(group, thread, size / 2), member_or_own(rank ^ size / 2));
  EXPECT_EQ(ww::shuffle_up(group, thread, size / 2), member_or_own(rank - size / 2));
  EXPECT_EQ(ww::shuffle_down(group, thread, size - 1), member_or_own(rank + size - 1));
  ww::lane_mask alike = 0;
  for (const int each : members) alike |= ww::lane_mask{each % 3 == thread % 3} << each % 64;
  EXPECT_EQ(ww::match(group, (thread % 3) << 30), alike);
}

template <int Size, int Stride, class... Promise>
void expect_lanes(Promise... promise) {
  test::launch(64, [=](int thread) {
    ints members;
    for (int i = 0; i < Size; ++i)
      members.push_back(thread / (Size * Stride) * Size * Stride + thread % Stride + i * Stride);
    const ww::lanes<Size, Stride> group{promise...};
    expect_lane_verbs(group, members, thread);
    ww::vec<int, Size> values;
    for (int i = 0; i < Size; ++i) values[i] = 100 * thread + i;
    values = ww::transpose(group, values);
    for (int i = 0; i < Size; ++i) EXPECT_EQ(values[i], 100 * members[i] + group.rank());
  });
}

// cupy#9977
TEST(wave, has_64_lanes_and_keeps_the_top_bit) {
  test::launch(128, [](int thread) {
    EXPECT_EQ(ww::reduce(ww::warp{}, 1, ww::op::sum), 64);
    EXPECT_EQ(ww::ballot(ww::warp{}, ww::lane_id() == 63), 1ULL << 63);
    EXPECT_EQ(ww::first_lane(1ULL << 63), 63);
    ints members(64);
    std::iota(members.begin(), members.end(), thread / 64 * 64);
    expect_lane_verbs(ww::warp{}, members, thread);
  });
}

TEST(wave, in_parts) {
  expect_lanes<64, 1>();
  expect_lanes<32, 1>();
  expect_lanes<2, 32>();
  expect_lanes<8, 4>();
  expect_lanes<4, 16>(ww::whole_warp);
}

TEST(wave, under_any_mask) {
  std::mt19937_64 random(1);
  for (const ww::lane_mask mask :
       {1ULL << 63 | 1, 0xffff'ffff'0000'0000ULL, 0ULL + random(), 0ULL + random()}) {
    ints members;
    for (int lane = 0; lane < 64; ++lane)
      if ((mask >> lane & 1) != 0) members.push_back(lane);
    test::launch(64, [&](int thread) {
      if ((mask >> thread & 1) != 0) expect_lane_verbs(ww::masked_lanes{mask}, members, thread);
    });
  }
}

// The host keeps the first of two NaNs, as AMD's GPUs do.
TEST(wave, agrees_on_the_bits_of_a_nan) {
  test::launch(64, [](int thread) {
    const auto own = ww::reinterpret<float>(0x7fc0'0000 + thread);
    const int bits = ww::reinterpret<int>(ww::reduce(ww::warp{}, own, ww::op::sum));
    EXPECT_EQ(bits, ww::broadcast(ww::warp{}, bits, 0));
  });
}

// The second largest lies just under a power of two from the largest, so a distance rounded up would put it in the wrong bin.
TEST(wave, selects_at_the_edge_of_a_bin) {
  test::launch(128, [](int thread) {
    __shared__ ww::select_scratch storage;
    constexpr int largest = 1 << 30, edge = largest - (1 << 26);
    const int value = thread == 9 ? largest : thread >= 70 && thread < 73 ? edge + 71 - thread : 0;
    const ww::vec<int, 1> values{value}, indices{thread};
    EXPECT_EQ(ww::kth_largest(ww::block<128>{}, values, indices, 2, storage).index, 70);
  });
}

template <int Size>
void expect_block(int threads) {
  ints members(threads);
  std::iota(members.begin(), members.end(), 0);
  test::launch(threads, [&](int thread) {
    __shared__ ww::scratch<affine> storage;
    expect_reductions(ww::block<Size>{}, members, thread, storage);
    expect_reductions(ww::with_scratch(ww::block<Size>{}, storage), members, thread);
  });
}

TEST(wave, in_blocks_of_any_size) {
  expect_block<128>(128);
  for (const int threads : {2, 45, 65, 192, 640}) expect_block<ww::dynamic_size>(threads);
}

}  // namespace
