// The verbs that take any group, back to back on one scratch, which is cutlass#3597's mistake if they get it wrong.
#include <cmath>

#include "settings.cuh"

namespace {

using test::affine;

constexpr affine first_map{3, 5, 1};

template <class Setting>
class every_group : public testing::Test {};
TYPED_TEST_SUITE(every_group, test::all_settings);

struct composed {
  affine all;
  ww::scanned<affine> inclusive;
  affine exclusive;
  affine from_middle;
  ww::scanned<int> ones_before;
};

struct compose {
  template <class Group, class Scratch>
  __device__ static void run(const Group& group, int index, Scratch& storage, const affine* maps,
                             composed* out) {
    const affine own = maps[index];
    composed result;
    result.all = ww::reduce(group, own, test::then{}, storage);
    result.inclusive = ww::inclusive_scan(group, own, test::then{}, ww::with_total, storage);
    const auto team = ww::with_scratch(group, storage);
    result.exclusive = ww::exclusive_scan(team, own, test::then{}, ww::initial(affine{first_map}));
    result.from_middle = ww::broadcast(team, own, group.size() / 2);
    result.ones_before = ww::exclusive_scan(team, 1, ww::op::sum, ww::with_total);
    out[index] = result;
  }
};

TYPED_TEST(every_group, scans_and_reduces_in_rank_order) {
  const std::vector<affine> maps = test::random_maps(test::total_threads<TypeParam>);
  const test::device_buffer<affine> in(maps);
  const test::device_buffer<composed> out(maps.size());
  const auto groups =
      test::run_groups<TypeParam, affine, compose>(static_cast<const affine*>(in.data()), out.data());
  const std::vector<composed> results = out.read();
  for (const std::vector<int>& members : groups) {
    const test::then combine;
    affine total{1, 0, 0}, so_far = total;
    for (const int thread : members) total = combine(total, maps[thread]);
    int rank = 0;
    for (const int thread : members) {
      const composed& result = results[thread];
      ASSERT_EQ(result.exclusive, combine(first_map, so_far)) << thread;
      so_far = combine(so_far, maps[thread]);
      ASSERT_EQ(result.inclusive.value, so_far) << thread;
      ASSERT_EQ(result.inclusive.total, total) << thread;
      ASSERT_EQ(result.all, total) << thread;
      ASSERT_EQ(result.from_middle, maps[members[members.size() / 2]]) << thread;
      ASSERT_EQ(result.ones_before.value, rank++) << thread;
      ASSERT_EQ(result.ones_before.total, members.size()) << thread;
    }
  }
}

constexpr int scattered_count = 4;

struct found {
  ww::indexed<float> largest;
  ww::indexed<short, long long> least;
  ww::tuple<float, unsigned> together;
  unsigned scattered;
  unsigned plain_total;
  int elected;
};

struct find {
  template <class Group, class Scratch>
  __device__ static void run(const Group& group, int index, Scratch& storage, const float* values,
                             found* out) {
    const float x = values[index];
    const auto own = static_cast<unsigned>(index);
    found result;
    if constexpr (Group::static_size != 1) {
      // What follows reuses the scratch at once.
      result.plain_total = ww::reduce_scatter(group, ww::vec<unsigned, scattered_count>{own, own, own, own},
                                              ww::op::sum, storage);
    } else {
      result.plain_total = own;
    }
    const auto team = ww::with_scratch(group, storage);
    // The indices fall as the ranks rise, so the lowest index is not simply the first.
    result.largest = ww::arg_max(team, x, -index);
    result.least = ww::arg_min(team, static_cast<short>(own * 7 % 5 - 2), -(1LL << 40) - index);
    result.together = ww::reduce(team, ww::tuple{x, own}, ww::tuple{ww::op::min, ww::op::sum});
    if constexpr (Group::static_size != 1) {
      result.scattered = ww::reduce_scatter(
          team, ww::vec<unsigned, scattered_count>{own, 2 * own, 3 * own, 4 * own}, ww::op::sum);
    } else {
      result.scattered = ww::reduce_scatter(team, ww::vec<unsigned, 1>{own}, ww::op::sum);
    }
    const bool chosen = ww::elect(team);
    result.elected = ww::reduce(team, (chosen ? 1 : 0) + (chosen != ww::elect(group) ? 2 : 0), ww::op::sum);
    out[index] = result;
  }
};

TYPED_TEST(every_group, finds_extremes_and_reduces_several_values) {
  std::mt19937 random(1);
  std::vector<float> values(test::total_threads<TypeParam>);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto round = i / test::round_size<TypeParam>;
    values[i] = round == 0 || random() % 4 == 0 ? NAN
                : round == 1                    ? -INFINITY
                                                : static_cast<float>(random() % (round * round)) - 30;
  }
  const test::device_buffer<float> in(values);
  const test::device_buffer<found> out(values.size());
  const auto groups = test::run_groups<TypeParam, ww::vec<unsigned, 4>, find>(
      static_cast<const float*>(in.data()), out.data());
  const std::vector<found> results = out.read();
  const auto same = [](float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  for (const std::vector<int>& members : groups) {
    int largest = members[0], least = members[0];
    float smallest = NAN;
    unsigned sum = 0;
    for (const int thread : members) {
      if (values[thread] >= values[largest] || std::isnan(values[largest])) largest = thread;
      if (thread * 7 % 5 <= least * 7 % 5) least = thread;
      smallest = std::fmin(smallest, values[thread]);
      sum += thread;
    }
    unsigned rank = 0;
    for (const int thread : members) {
      const found& result = results[thread];
      ASSERT_TRUE(result.largest.index == -largest && same(result.largest.value, values[largest])) << thread;
      ASSERT_TRUE(result.least.index == -(1LL << 40) - least && result.least.value == least * 7 % 5 - 2)
          << thread;
      ASSERT_TRUE(same(result.together.first, smallest) && result.together.second == sum) << thread;
      ASSERT_EQ(result.scattered, sum * (rank++ % scattered_count + 1)) << thread;
      ASSERT_EQ(result.plain_total, sum) << thread;
      ASSERT_EQ(result.elected, 1) << thread;
    }
  }
}

/// In round r, the threads whose index is a multiple of 1, 2, 8, 64 and so on vote yes.
__host__ __device__ bool votes(int index, int round_size) {
  return index % (1 << (index / round_size * (index / round_size + 1) / 2)) == 0;
}

struct vote {
  template <class Group, class Scratch>
  __device__ static void run(const Group& group, int index, Scratch&, int round_size, int* out) {
    if constexpr (!std::is_same_v<Group, ww::cluster>)
      out[index] = 2 * ww::any(group, votes(index, round_size)) + ww::all(group, votes(index, round_size));
  }
};

TYPED_TEST(every_group, votes) {
  if (TypeParam::cluster_blocks > 1) GTEST_SKIP();
  constexpr int round_size = test::round_size<TypeParam>;
  const test::device_buffer<int> out(test::total_threads<TypeParam>);
  const auto groups = test::run_groups<TypeParam, int, vote>(round_size, out.data());
  const std::vector<int> results = out.read();
  for (const std::vector<int>& members : groups) {
    const auto says_yes = [&](int thread) { return votes(thread, round_size); };
    const int expected = 2 * std::any_of(members.begin(), members.end(), says_yes) +
                         std::all_of(members.begin(), members.end(), says_yes);
    for (const int thread : members) ASSERT_EQ(results[thread], expected) << thread;
  }
}

}  // namespace
