#include "select/groups.cuh"

using namespace test;

namespace {

constexpr int each = 3;

template <class T>
struct findings {
  ww::indexed<T> kth;
  ww::indexed<T> by_weight;
  ww::cutoff<T> loose;
  int admitted;
};

/// Counts and weights are shares of the group's, so that one launch suits groups of any size.
__host__ __device__ int count_for(double share, int threads) {
  return 1 + static_cast<int>(share * threads * each);
}
__host__ __device__ unsigned long long weight_for(double share, int threads) {
  return static_cast<unsigned long long>(share * threads * each * 0x1p36);
}

template <class Setting, class T>
struct selecting {
  template <class Group, class Unused>
  __device__ static void run(const Group& group, int thread, Unused&, const ww::indexed<T>* in,
                             const unsigned long long* all_weights, double share, findings<T>* out) {
    const held<T, each> own(in, thread);
    ww::vec<unsigned long long, each> weights;
    for (int i = 0; i < each; ++i) weights[i] = all_weights[thread * each + i];
    auto& storage = scratch_of_group<Setting, ww::select_scratch>();
    const int k = count_for(share, group.size());
    findings<T> found{};
    found.loose = ww::top_cutoff(group, own.values, own.indices, k, k + 5, storage);
    found.kth = ww::kth_largest(group, own.values, own.indices, k, storage);
    found.by_weight =
        ww::kth_largest_by_weight(group, own.values, own.indices, weights, weight_for(share, group.size()),
                                  scratch_of_group<Setting, ww::weighted_select_scratch>());
    for (int i = 0; i < each; ++i)
      found.admitted += found.loose.admits(own.values[i], own.indices[i]) ? 1 : 0;
    out[thread] = found;
  }
};

template <class T>
item item_reaching(const std::vector<item>& ranked, unsigned long long wanted) {
  item last = no_item<T>();
  unsigned long long sum = 0;
  for (const item& next : ranked) {
    if (next.weight != 0 && (sum == 0 || sum < wanted)) last = next;
    sum += next.weight;
  }
  return last;
}

template <class T>
void expect_findings(const std::vector<findings<T>>& all, const std::vector<int>& threads,
                     const std::vector<item>& ranked, double share) {
  const int size = static_cast<int>(threads.size()), total = size * each, k = count_for(share, size);
  const ww::cutoff<T> loose = all[threads[0]].loose;
  const item last = as_item(loose.last), by_weight = item_reaching<T>(ranked, weight_for(share, size));
  int admitted = 0;
  for (const int thread : threads) {
    ASSERT_EQ(as_item(all[thread].kth), ranked[std::min(k, total) - 1]);
    ASSERT_EQ(as_item(all[thread].by_weight), by_weight);
    ASSERT_EQ(as_item(all[thread].loose.last), last);
    admitted += all[thread].admitted;
  }
  ASSERT_EQ(admitted, loose.count);
  ASSERT_EQ(admitted, std::upper_bound(ranked.begin(), ranked.end(), last) - ranked.begin());
  ASSERT_GE(admitted, std::min(k, total));
  if (admitted > k + 5) ASSERT_EQ(ranked[admitted - 1], ranked[k - 1]);
}

template <class Setting, class T>
void expect_selections() {
  const std::pair<numbering, double> cases[] = {{numbering::rising, 0},
                                                {numbering::rising, 0.97},
                                                {numbering::scattered, 0.3},
                                                {numbering::repeated, 0.1},
                                                {numbering::rising, 4}};
  for (const auto& [how, share] : cases) {
    const group_items<Setting, T, each> in(how);
    const device_buffer<findings<T>> out(total_threads<Setting>);
    const auto groups =
        run_groups<Setting, int, selecting<Setting, T>>(in.data(), in.weights(), share, out.data());
    const auto results = out.read();
    for (const auto& threads : groups) {
      SCOPED_TRACE(testing::Message() << "share " << share << ", from thread " << threads[0]);
      ASSERT_NO_FATAL_FAILURE(expect_findings(results, threads, in.ranked(threads), share));
    }
  }
}

template <class Setting>
class selection_in : public testing::Test {};
TYPED_TEST_SUITE(selection_in, selecting_settings);

TYPED_TEST(selection_in, floats) { expect_selections<TypeParam, float>(); }

template <class T>
class selection_of : public testing::Test {};
using other_types = testing::Types<__half, __nv_bfloat16, int, unsigned, signed char>;
TYPED_TEST_SUITE(selection_of, other_types);

TYPED_TEST(selection_of, warps_and_blocks) {
  expect_selections<in_warp, TypeParam>();
  expect_selections<in_fixed_block<64>, TypeParam>();
}

template <class T>
__global__ void through_keys(const T* values, long long* keys, T* back) {
  const auto key = ww::ordered_key(values[threadIdx.x]);
  keys[threadIdx.x] = key;
  back[threadIdx.x] = ww::from_ordered_key<T>(key);
}

template <class T>
void expect_rising_keys(const std::vector<T>& values) {
  const device_buffer<T> in(values), back(values.size());
  const device_buffer<long long> out(values.size());
  through_keys<<<1, values.size()>>>(in.data(), out.data(), back.data());
  const auto keys = out.read();
  EXPECT_EQ(std::adjacent_find(keys.begin(), keys.end(), std::greater_equal<>()), keys.end());
  const auto returned = back.read();
  for (std::size_t i = 0; i < values.size(); ++i)
    EXPECT_EQ((item{to_double(returned[i]), 0}), (item{to_double(values[i]), 0}));
}

template <class T>
void expect_rising_float_keys(double tiny) {
  std::vector<T> values;
  for (const double x : {test::nan, -infinity, -2.0, -tiny, -0.0, 0.0, tiny, 1.0, infinity})
    values.push_back(from_double<T>(x));
  expect_rising_keys(values);
}

TEST(ordered_key, rises_with_the_value_and_gives_it_back) {
  expect_rising_float_keys<float>(0x1p-149);
  expect_rising_float_keys<double>(0x1p-1074);
  expect_rising_float_keys<__half>(0x1p-24);
  expect_rising_float_keys<__nv_bfloat16>(0x1p-133);
  expect_rising_keys<signed char>({-128, -1, 0, 127});
  expect_rising_keys<unsigned short>({0, 0x7fff, 0x8000, 0xffff});
  expect_rising_keys<int>({INT_MIN, -1, 0, INT_MAX});
  expect_rising_keys<unsigned>({0, INT_MAX, 1U << 31, UINT_MAX});
  expect_rising_keys<unsigned long long>({0, LLONG_MAX, 1ULL << 63, ULLONG_MAX});
}

}  // namespace
