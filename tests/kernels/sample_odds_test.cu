// Pearson's chi-squared test of what `sample` draws, with fixed seeds.
#include "kernels/chi_squared.cuh"

using test::doubles;
using test::filters;
using test::follows;

namespace {

template <class T = float>
doubles row_for(test::pattern kind, int columns) {
  doubles row = test::row_of(kind, columns, 7);
  for (double& x : row) x = test::to_double(test::from_double<T>(x / 2));
  return row;
}

template <class T = float>
std::vector<int> draw(const doubles& row, const filters& f, int draws) {
  auto settings = f.settings();
  settings.seed = 0x1234'5678'9abc'def0U + f.top_k;
  return test::draw<T>(row, settings, draws);
}

/// Enough that the row is not sorted unless top-k asks for it.
constexpr int few_columns = 2300;
constexpr int few_draws = 300;

const filters each_filter[] = {{0.8F},       {1.3F, 20},      {1, 600, 0.6F},       {1, 50, 1, 0.15F},
                               {1, 0, 0.5F}, {1, 0, 1, 0.1F}, {9, 2100, 0.8F, 0.3F}};

const filters each_order[] = {{1, 200, 0.7F, 0.2F, warpwise::filter_order::vllm},
                              {1, 0, 0.7F, 0.03F, warpwise::filter_order::vllm},
                              {1, 200, 0.4F, 0, warpwise::filter_order::sglang},
                              {9, 2100, 0.5F, 0, warpwise::filter_order::sglang}};

TEST(sample_odds, of_each_filter) {
  const doubles row = row_for(test::pattern::random, few_columns);
  for (const filters& f : each_filter) EXPECT_TRUE(follows(row, f, draw(row, f, few_draws)));
}

TEST(sample_odds, of_the_engines_orders) {
  const doubles row = row_for(test::pattern::random, few_columns);
  for (const filters& f : each_order) {
    EXPECT_TRUE(follows(row, f, draw(row, f, few_draws)));
    const filters usual{f.temperature, f.top_k, f.top_p, f.min_p};
    EXPECT_NE(test::odds_of(row, f), test::odds_of(row, usual)) << f;
  }
}

TEST(sample_odds, of_rows_that_share_a_seed_and_an_offset) {
  const doubles row = row_for(test::pattern::random, few_columns);
  const test::device_matrix<float> logits(1, few_columns, {}, row);
  const test::device_buffer<int> tokens(few_draws);
  // Top-p takes several passes, each with random numbers of its own.
  const filters f{1, 0, 0.5F};
  test::check(warpwise::sample(tokens.data(), warpwise::matrix{logits.view().data, few_draws, few_columns, 0},
                               f.settings(), nullptr));
  EXPECT_TRUE(follows(row, f, tokens.read()));
}

// Each of these samplers draws only tokens that the right one can, so the statistic alone has to tell.
TEST(sample_odds, are_refused_from_a_biased_sampler) {
  const doubles row = row_for(test::pattern::random, few_columns);
  EXPECT_FALSE(follows(row, {1}, draw(row, {0.7F}, few_draws)));
  EXPECT_FALSE(follows(row, {1, 0, 0.8F}, draw(row, {1, 0, 0.6F}, few_draws)));
  EXPECT_FALSE(follows(row, {1, 50}, draw(row, {1, 25}, few_draws)));
}

TEST(sample_odds_soak, of_each_filter_in_real_vocabularies) {
  using test::pattern;
  for (const int columns : {few_columns, 32000, 151936, 600001}) {
    const int draws = columns > 200000 ? 30000 : 200000;
    for (const pattern kind : {pattern::random, pattern::flat, pattern::sorted, pattern::tied}) {
      const doubles row = row_for(kind, columns), narrow = row_for<__nv_bfloat16>(kind, columns);
      for (const filters& f : each_filter) {
        SCOPED_TRACE(testing::Message() << columns << " columns, pattern " << static_cast<int>(kind));
        EXPECT_TRUE(follows(row, f, draw(row, f, draws)));
        EXPECT_TRUE(follows(narrow, f, draw<__nv_bfloat16>(narrow, f, draws / 4)));
      }
    }
  }
}

TEST(sample_odds_soak, of_the_engines_orders) {
  const doubles row = row_for(test::pattern::random, 32000);
  for (const filters& f : each_order) EXPECT_TRUE(follows(row, f, draw(row, f, 200000)));
}

TEST(sample_odds_soak, are_refused_from_a_slightly_biased_sampler) {
  const doubles row = row_for(test::pattern::random, 32000);
  EXPECT_FALSE(follows(row, {1}, draw(row, {0.98F}, 1000000)));
  EXPECT_FALSE(follows(row, {1, 0, 0.9F}, draw(row, {1, 0, 0.89F}, 1000000)));
  EXPECT_FALSE(follows(row, {1, 50}, draw(row, {1, 49}, 1000000)));
  EXPECT_FALSE(follows(row, {1, 0, 1, 0.01F}, draw(row, {1, 0, 1, 0.0105F}, 1000000)));
}

}  // namespace
