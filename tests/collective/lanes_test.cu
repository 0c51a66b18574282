// The verbs for groups inside a warp.
#include "settings.cuh"

namespace {

template <class Setting>
class lane_groups : public testing::Test {};
TYPED_TEST_SUITE(lane_groups, test::lane_settings);

/// An odd size, with a tail of one byte.
using cargo = ww::vec<unsigned char, 5>;

__host__ __device__ cargo cargo_of(int index) {
  const auto low = static_cast<unsigned char>(index);
  return {low, 1, static_cast<unsigned char>(index >> 8), 2, static_cast<unsigned char>(~low)};
}

struct moved {
  cargo chosen, crossed, up, down;
  ww::lane_mask odd, alike;
  int first, last;
};

struct move {
  template <class Group, class Scratch>
  __device__ static void run(const Group& group, int index, Scratch&, moved* out) {
    const cargo own = cargo_of(index);
    const int step = static_cast<int>(blockIdx.x * 3) % group.size();
    const ww::lane_mask odd = ww::ballot(group, index % 3 == 0);
    out[index] = {ww::shuffle(group, own, index * 5 % group.size()),
                  ww::shuffle_xor(group, own, step),
                  ww::shuffle_up(group, own, step),
                  ww::shuffle_down(group, own, step),
                  odd,
                  ww::match(group, static_cast<long long>(index % 5) << 32),
                  ww::first_lane(odd),
                  ww::last_lane(odd)};
  }
};

TYPED_TEST(lane_groups, shuffle_vote_and_match) {
  const test::device_buffer<moved> out(test::total_threads<TypeParam>);
  const auto groups = test::run_groups<TypeParam, int, move>(out.data());
  const std::vector<moved> results = out.read();
  for (const std::vector<int>& members : groups) {
    const int size = static_cast<int>(members.size());
    for (int rank = 0; rank < size; ++rank) {
      const int thread = members[rank], step = thread / TypeParam::threads * 3 % size;
      const moved& result = results[thread];
      const auto is_from = [&](const cargo& got, int source) {
        return std::equal(got.begin(), got.end(),
                          cargo_of(members[source >= 0 && source < size ? source : rank]).begin());
      };
      ASSERT_TRUE(is_from(result.chosen, thread * 5 % size) && is_from(result.crossed, rank ^ step))
          << thread;
      ASSERT_TRUE(is_from(result.up, rank - step) && is_from(result.down, rank + step)) << thread;
      ww::lane_mask odd = 0, alike = 0;
      for (const int other : members) {
        odd |= (other % 3 == 0 ? 1U : 0) << other % 32;
        alike |= (other % 5 == thread % 5 ? 1U : 0) << other % 32;
      }
      ASSERT_EQ(std::tuple(result.odd, result.alike), std::tuple(odd, alike)) << thread;
      ASSERT_EQ(std::tuple(result.first, result.last), std::tuple(__builtin_ffs(static_cast<int>(odd)) - 1,
                                                                  odd == 0 ? -1 : 31 - __builtin_clz(odd)));
    }
  }
}

struct turn_over {
  template <class Group, class Scratch, class T, int K>
  __device__ static void run(const Group& group, int index, Scratch&, ww::vec<T, K>* out,
                             test::affine* scattered, const test::affine* maps) {
    ww::vec<T, K> values;
    ww::vec<test::affine, K> own;
    for (int i = 0; i < K; ++i) {
      values[i] = static_cast<T>(index * K + i);
      own[i] = maps[index * K + i];
    }
    out[index] = ww::transpose(group, values);
    scattered[index] = ww::reduce_scatter(group, own, test::then{});
  }
};

template <class T, int K, int Stride, bool Whole = false>
void expect_transpose() {
  using setting = test::in_lanes<K, Stride, Whole>;
  const std::vector<test::affine> maps = test::random_maps(test::total_threads<setting> * K);
  const test::device_buffer<ww::vec<T, K>> out(test::total_threads<setting>);
  const test::device_buffer<test::affine> in(maps), scattered(test::total_threads<setting>);
  const auto groups = test::run_groups<setting, int, turn_over>(out.data(), scattered.data(),
                                                                static_cast<const test::affine*>(in.data()));
  const auto results = out.read();
  const auto totals = scattered.read();
  for (const std::vector<int>& members : groups) {
    for (int rank = 0; rank < K; ++rank) {
      test::affine total{1, 0, 0};
      for (int i = 0; i < K; ++i) {
        ASSERT_EQ(results[members[rank]][i], static_cast<T>(members[i] * K + rank));
        total = test::then{}(total, maps[members[i] * K + rank]);
      }
      ASSERT_EQ(totals[members[rank]], total);
    }
  }
}

TEST(lanes, transpose_and_scatter_at_every_size) {
  expect_transpose<unsigned, 2, 1>();
  expect_transpose<unsigned, 2, 4, true>();
  expect_transpose<double, 4, 8>();
  expect_transpose<short, 8, 2>();
  expect_transpose<float, 16, 1>();
  expect_transpose<int, 32, 1, true>();
}

/// The halves are in different branches.
__global__ void half_warp_maxima(int* out) {
  const int lane = ww::lane_id();
  if (lane < 16) {
    out[lane] = ww::reduce(ww::lanes<16>{}, lane, ww::op::max);
  } else {
    out[lane] = static_cast<int>(ww::reduce(ww::lanes<16>{}, static_cast<float>(lane), ww::op::max));
  }
}

// sglang#9620
TEST(lanes, each_half_warp_has_its_own_mask) {
  const test::device_buffer<int> out(32);
  half_warp_maxima<<<1, 32>>>(out.data());
  std::vector<int> expected(32, 31);
  std::fill_n(expected.begin(), 16, 15);
  EXPECT_EQ(out.read(), expected);
}

}  // namespace
