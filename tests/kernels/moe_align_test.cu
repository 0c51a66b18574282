#include <numeric>

#include <warpwise/kernels/moe_align.cuh>

#include "kernels/overlap.hpp"
#include "support/runtime.hpp"

namespace ww = warpwise;
using test::device_buffer;

namespace {

struct sizes {
  int tokens;
  int k;
  int experts;
  int block_size;
  int first_expert = 0;
  int spare_blocks = 0;
};

template <class Index>
void expect_order(const sizes& s, const std::vector<Index>& choices) {
  SCOPED_TRACE(testing::Message() << s.tokens << " tokens, k " << s.k << ", " << s.experts
                                  << " experts, blocks of " << s.block_size);
  const int count = s.tokens * s.k;
  const auto rows =
      static_cast<int>(ww::moe_rows(count, s.experts, s.block_size)) + s.spare_blocks * s.block_size;
  std::vector<std::vector<int>> of_experts(s.experts);
  for (int i = 0; i < count; ++i)
    if (choices[i] >= s.first_expert && choices[i] < s.first_expert + s.experts)
      of_experts[choices[i] - s.first_expert].push_back(i);
  std::vector<int> places(count, -1), assignments, block_experts, starts;
  for (int expert = 0; expert < s.experts; ++expert) {
    starts.push_back(static_cast<int>(assignments.size()));
    for (const int each : of_experts[expert]) {
      places[each] = static_cast<int>(assignments.size());
      assignments.push_back(each);
    }
    while (assignments.size() % s.block_size != 0) assignments.push_back(count);
    block_experts.resize(assignments.size() / s.block_size, expert);
  }
  starts.push_back(static_cast<int>(assignments.size()));
  ASSERT_LE(starts.back(), rows);
  assignments.resize(rows, count);
  block_experts.resize(rows / s.block_size, -1);

  const device_buffer<Index> given(choices);
  const device_buffer<int> got_places(count), got_assignments(rows), got_experts(block_experts.size()),
      got_starts(starts.size());
  const std::size_t bytes = ww::moe_align_workspace_bytes(count, s.experts);
  const device_buffer<char> room(bytes);
  const ww::expert_order order{{got_places.data(), s.tokens, s.k},
                               got_assignments.data(),
                               got_experts.data(),
                               got_starts.data(),
                               rows};
  test::replay(count > 20'000 ? 1 : 2, [&](cudaStream_t stream) {
    EXPECT_OK(ww::moe_align(order, ww::matrix{given.data(), s.tokens, s.k}, s.experts, s.block_size,
                            {room.data(), bytes}, stream, {{}, s.first_expert}));
  });
  EXPECT_TRUE(test::same(got_places.read(), places));
  EXPECT_TRUE(test::same(got_assignments.read(), assignments));
  EXPECT_TRUE(test::same(got_experts.read(), block_experts));
  EXPECT_TRUE(test::same(got_starts.read(), starts));
  room.read();
}

/// Low experts are chosen more often, and a few choices are none of the experts.
std::vector<int> random_choices(const sizes& s, std::mt19937& random) {
  std::vector<int> choices(s.tokens * s.k);
  for (int& each : choices)
    each = static_cast<int>(random() % (1 + random() % (s.first_expert + s.experts + 4))) - 1;
  return choices;
}

TEST(moe_align, sorts_random_choices_in_a_stable_order) {
  std::mt19937 random(1);
  const auto up_to = [&](int most) { return 1 + static_cast<int>(random() % most); };
  for (int i = 0; i < 24; ++i) {
    const sizes s{up_to(i % 4 == 0 ? 400 : 20), up_to(9),     up_to(i % 3 == 0 ? 1024 : 70),
                  up_to(i % 2 == 0 ? 3 : 70),   up_to(3) - 1, up_to(2) - 1};
    expect_order(s, random_choices(s, random));
  }
}

TEST(moe_align, takes_one_launch_two_launches_and_several_rounds) {
  std::mt19937 random(2);
  for (const sizes& s : {sizes{1024, 8, 256, 128}, {2731, 3, 1024, 2}, {9500, 7, 300, 16}})
    expect_order(s, random_choices(s, random));
}

TEST(moe_align, takes_the_most_and_the_least_padding) {
  std::vector<int> each_once(1024);
  std::iota(each_once.rbegin(), each_once.rend(), 0);
  expect_order({128, 8, 1024, 5}, each_once);
  expect_order({1100, 2, 4, 8}, std::vector<int>(2200, 3));
  expect_order({3, 2, 4, 8}, std::vector<int>(6, -1));
  expect_order({0, 8, 4, 8, 0, 2}, std::vector<int>());
  expect_order({5, 0, 4, 8}, std::vector<int>());
}

TEST(moe_align, gives_no_row_to_a_choice_far_out_of_range) {
  expect_order<std::int64_t>({2, 4, 8, 4}, {1, (1LL << 32) + 1, INT64_MIN, INT64_MAX, -(1LL << 32), 7, 8, 1});
  expect_order<int>({1, 4, 8, 4, 1 << 30}, {INT_MIN, INT_MAX, (1 << 30) + 7, 0});
}

TEST(moe_align, follows_the_strides_of_its_matrices) {
  const device_buffer<int> choices({1, 0, 9, 0, 1, 9}), places(8), others(4 + 4 + 3);
  const ww::expert_order order{
      {places.data(), 2, 2, 4}, others.data(), others.data() + 4, others.data() + 8, 4};
  test::check(ww::moe_align(order, ww::matrix{choices.data(), 2, 2, 3}, 2, 1, {}, nullptr));
  const auto untouched = static_cast<int>(0x01010101U * test::untouched);
  EXPECT_TRUE(test::same(places.read(), {2, 0, untouched, untouched, 1, 3, untouched, untouched}));
}

TEST(moe_align, refuses_bad_arguments) {
  const device_buffer<int> memory(60'000);
  const auto with = [&](int tokens, int experts, int block_size, std::int64_t rows, int k = 2) {
    int* at = memory.data();
    return ww::moe_align({{at, tokens, k}, at + 10'000, at + 20'000, at + 30'000, rows},
                         ww::matrix{at + 40'000, tokens, 2}, experts, block_size, {}, nullptr);
  };
  EXPECT_TRUE(test::refused(with(4, 0, 4, 64), "from 1 to 1,024"));
  EXPECT_TRUE(test::refused(with(4, 1025, 4, 64), "from 1 to 1,024"));
  EXPECT_TRUE(test::refused(with(4, 8, 0, 64), "block size"));
  EXPECT_TRUE(test::refused(with(4, 8, 4, 28), "fewer than moe_rows"));
  EXPECT_TRUE(test::refused(with(4, 8, 4, 34), "no multiple"));
  EXPECT_TRUE(test::refused(with(4, 8, 4, 1LL << 31), "more than 2^30"));
  EXPECT_TRUE(test::refused(with(4, 8, 4, 64, 3), "differ in shape"));
  EXPECT_TRUE(test::refused(with(4100, 8, 1, 8200), "workspace"));
  EXPECT_TRUE(test::same(memory.read(), device_buffer<int>(60'000).read()));
}

TEST(moe_align, refuses_overlapping_arguments) {
  using test::only_read, test::written;
  test::expect_overlaps_refused({written(16), written(32), written(16), written(24), only_read(16)},
                                [](const test::places& at) {
                                  return ww::moe_align({at[0].as<int>(2, 2), at[1], at[2], at[3], 8},
                                                       at[4].as<int>(2, 2), 5, 2, {}, nullptr);
                                });
}

}  // namespace
