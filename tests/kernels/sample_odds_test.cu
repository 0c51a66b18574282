// Pearson's chi-squared test of what `sample` draws, with fixed seeds.
#include "kernels/sampling.cuh"

using test::doubles;
using test::filters;

namespace {

/// Takes the tokens in `order`, and pools neighbours until each pool expects enough draws.
double deviations_from(const doubles& odds, const std::vector<int>& tokens, const std::vector<int>& order) {
  const auto draws = static_cast<double>(tokens.size());
  doubles drawn(odds.size()), expected{0}, seen{0};
  for (const int token : tokens) {
    if (odds.at(token) == 0) return test::infinity;
    ++drawn[token];
  }
  double left = draws;
  for (const int token : order) {
    if (std::min(expected.back(), left) >= 2 * std::sqrt(draws)) {
      expected.push_back(0);
      seen.push_back(0);
    }
    expected.back() += odds[token] * draws;
    left -= odds[token] * draws;
    seen.back() += drawn[token];
  }
  if (expected.size() < 3) throw std::logic_error("too few pools to tell anything");
  double statistic = 0;
  for (std::size_t i = 0; i < seen.size(); ++i) statistic += std::pow(seen[i] - expected[i], 2) / expected[i];
  // Wilson and Hilferty: the cube root of the statistic is close to normal.
  const auto freedom = static_cast<double>(seen.size() - 1);
  return (std::cbrt(statistic / freedom) - 1 + 2 / (9 * freedom)) / std::sqrt(2 / (9 * freedom));
}

/// Pools of like logits show a wrong filter, and pools of like columns a wrong walk through the row. A right sampler is 4
/// deviations out once in 30,000 seeds.
testing::AssertionResult follows(const doubles& row, const filters& f, const std::vector<int>& tokens) {
  const doubles odds = test::odds_of(row, f);
  std::vector<int> columns(row.size());
  std::iota(columns.begin(), columns.end(), 0);
  const double worst =
      std::max(deviations_from(odds, tokens, test::ranking(row.data(), static_cast<int>(row.size()))),
               deviations_from(odds, tokens, columns));
  return (worst < 4 ? testing::AssertionSuccess() : testing::AssertionFailure())
         << f << ": " << worst << " deviations";
}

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

TEST(sample_odds, of_each_filter) {
  const doubles row = row_for(test::pattern::random, few_columns);
  for (const filters& f : each_filter) EXPECT_TRUE(follows(row, f, draw(row, f, few_draws)));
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

TEST(sample_odds_soak, are_refused_from_a_slightly_biased_sampler) {
  const doubles row = row_for(test::pattern::random, 32000);
  EXPECT_FALSE(follows(row, {1}, draw(row, {0.98F}, 1000000)));
  EXPECT_FALSE(follows(row, {1, 0, 0.9F}, draw(row, {1, 0, 0.89F}, 1000000)));
  EXPECT_FALSE(follows(row, {1, 50}, draw(row, {1, 49}, 1000000)));
  EXPECT_FALSE(follows(row, {1, 0, 1, 0.01F}, draw(row, {1, 0, 1, 0.0105F}, 1000000)));
}

}  // namespace
