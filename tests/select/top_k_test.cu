#include "select/groups.cuh"

using namespace test;

namespace {

enum class form { with_scratch, without_scratch, from_function, from_memory };

constexpr int most_places = 8;

/// The first call, with K for k where the group allows it, shows that the scratch can be used again at once.
template <class Setting, class T, int N, int K, form Form>
struct taking {
  template <class Group, class Unused>
  __device__ static void run(const Group& group, int thread, Unused&, const ww::indexed<T>* in, int wanted,
                             ww::indexed<T>* out, int* places) {
    const held<T, N> own(in, thread);
    auto& storage = scratch_of_group<Setting, ww::top_k_scratch<Group, K>>();
    const int k = Group::static_size == ww::dynamic_size ? min(wanted, group.size()) : wanted;
    const auto take = [&](auto... count) {
      if constexpr (Form == form::with_scratch) {
        return ww::top_k<K>(group, own.values, own.indices, count..., storage);
      } else if constexpr (Form == form::without_scratch) {
        return ww::top_k<K>(group, own.values, own.indices, count...);
      } else if constexpr (Form == form::from_memory) {
        const ww::indexed<T>* all = in + (thread - group.rank()) * N;
        return ww::top_k<K>(group, ww::items(group, group.size() * N, [&](int i) { return all[i]; }),
                            count..., storage);
      } else {
        const auto source = ww::items<T>([&](auto visit) {
          for (int i = 0; i < N; ++i) visit(own.values[i], own.indices[i]);
        });
        return ww::top_k<K>(group, source, count..., storage);
      }
    };
    const auto give = [&](const auto& best) {
      for (int i = 0; i < best.size(); ++i) out[thread * most_places + i] = best[i];
    };
    give(Group::static_size == ww::dynamic_size ? take(k) : take());
    const auto best = take(k);
    give(best);
    static_assert(best.size() <= most_places &&
                  (Group::static_size == ww::dynamic_size || best.size() * Group::static_size >= K));
    atomicMax(places, best.size());
  }
};

template <class Setting, class T, int N, int K, form Form = form::with_scratch>
void expect_best() {
  for (const numbering how : numberings) {
    const group_items<Setting, T, N> in(how);
    const int wanted = how == numbering::scattered ? (K + 2) / 3 : K;
    const device_buffer<ww::indexed<T>> out(total_threads<Setting> * most_places);
    const device_buffer<int> places(std::vector<int>{0});
    const auto groups = run_groups<Setting, int, taking<Setting, T, N, K, Form>>(in.data(), wanted,
                                                                                 out.data(), places.data());
    const auto results = out.read();
    const int each = places.read()[0];
    for (const auto& threads : groups) {
      std::vector<item> actual, expected = in.ranked(threads);
      for (const int thread : threads)
        for (int i = 0; i < each; ++i) actual.push_back(as_item(results[thread * most_places + i]));
      ASSERT_GE(actual.size(), std::min<std::size_t>(K, threads.size()));
      expected.resize(wanted, no_item<T>());
      expected.resize(actual.size(), no_item<T>());
      ASSERT_EQ(actual, expected) << "best " << wanted << " of " << N << " each, from thread " << threads[0];
    }
  }
}

template <class Setting>
class top_k_in : public testing::Test {};
TYPED_TEST_SUITE(top_k_in, selecting_settings);

TYPED_TEST(top_k_in, a_few) { expect_best<TypeParam, float, 5, 7>(); }

TEST(top_k, in_a_warp_by_every_route) {
  expect_best<in_warp, float, 8, 16>();
  expect_best<in_warp, float, 1, 16>();
  expect_best<in_warp, float, 13, 16>();
  // Tied rows then reach the second half of the shortlist, and flat ones its very end.
  expect_best<in_warp, float, 2, 16>();
  expect_best<in_warp, float, 8, 8, form::without_scratch>();
  expect_best<in_warp, float, 3, 50, form::without_scratch>();
  expect_best<in_warp, float, 9, 4, form::from_function>();
}

TEST(top_k, more_than_can_be_counted) {
  expect_best<in_fixed_block<128>, float, 8, 100>();
  expect_best<in_fixed_block<128>, float, 8, 512, form::from_function>();
  expect_best<in_block<200>, float, 3, 200>();
  expect_best<in_cluster<45, 3>, float, 3, 120>();
}

// All but the first have so few that they need no selection.
TEST(top_k, of_items_in_memory) {
  expect_best<in_fixed_block<128>, float, 9, 20, form::from_memory>();
  expect_best<in_fixed_block<64>, float, 1, 20, form::from_memory>();
  expect_best<in_fixed_block<128>, float, 4, 500, form::from_memory>();
  expect_best<in_cluster<45, 3>, float, 1, 130, form::from_memory>();
  expect_best<in_warp, float, 1, 32, form::from_memory>();
}

TEST(top_k, of_fewer_items_than_k) {
  expect_best<in_lanes<4, 8>, float, 1, 7, form::without_scratch>();
  expect_best<in_fixed_block<64>, float, 1, 100>();
  expect_best<in_fixed_block<128>, float, 1, 300>();
}

template <class T>
class top_k_of : public testing::Test {};
using other_types = testing::Types<__half, __nv_bfloat16, int, unsigned, signed char, unsigned short>;
TYPED_TEST_SUITE(top_k_of, other_types);

TYPED_TEST(top_k_of, warps_and_blocks) {
  expect_best<in_warp, TypeParam, 4, 8>();
  expect_best<in_fixed_block<64>, TypeParam, 4, 20>();
}

}  // namespace
