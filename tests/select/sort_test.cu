#include "select/groups.cuh"

using namespace test;

namespace {

/// It sorts twice, the first time with the indices inverted, to show that the scratch can be used again at once.
template <class Setting, class T, int N>
struct sorting {
  template <class Group, class Unused>
  __device__ static void run(const Group& group, int thread, Unused&, const ww::indexed<T>* in,
                             ww::indexed<T>* out) {
    held<T, N> own(in, thread);
    for (int time = 0; time < 2; ++time) {
      for (int& index : own.indices) index = ~index;
      ww::sort(group, own.values, own.indices, scratch_of_group<Setting, ww::sort_scratch<Group, N>>());
    }
    for (int i = 0; i < N; ++i) out[thread * N + i] = {own.values[i], own.indices[i]};
  }
};

template <class Setting, class T, int N>
void expect_sorted() {
  for (const numbering how : numberings) {
    const group_items<Setting, T, N> in(how);
    const device_buffer<ww::indexed<T>> out(total_threads<Setting> * N);
    const auto groups = run_groups<Setting, int, sorting<Setting, T, N>>(in.data(), out.data());
    const auto results = out.read();
    for (const auto& threads : groups) {
      std::vector<item> actual;
      for (const int thread : threads)
        for (int i = 0; i < N; ++i) actual.push_back(as_item(results[thread * N + i]));
      ASSERT_EQ(actual, in.ranked(threads)) << N << " each, from thread " << threads[0];
    }
  }
}

template <class Setting>
class sort_in : public testing::Test {};
TYPED_TEST_SUITE(sort_in, selecting_settings);

TYPED_TEST(sort_in, one_each) { expect_sorted<TypeParam, float, 1>(); }

TYPED_TEST(sort_in, several_each) {
  expect_sorted<TypeParam, float, (std::is_same_v<TypeParam, in_two_teams> ? 1 : 2)>();
}

TEST(sort, many_each) {
  expect_sorted<in_warp, float, 4>();
  expect_sorted<in_warp, float, 8>();
  expect_sorted<in_warp, float, 16>();
  expect_sorted<in_fixed_block<128>, float, 8>();
}

template <class T>
class sort_of : public testing::Test {};
using other_types = testing::Types<__half, __nv_bfloat16, int, unsigned, short, unsigned char>;
TYPED_TEST_SUITE(sort_of, other_types);

TYPED_TEST(sort_of, warps_and_blocks) {
  expect_sorted<in_warp, TypeParam, 2>();
  expect_sorted<in_fixed_block<64>, TypeParam, 2>();
}

}  // namespace
