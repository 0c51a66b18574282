// Pearson's test of whether tokens were drawn with the right odds.
#pragma once

#include "kernels/sampling.cuh"

namespace test {

/// Takes the tokens in `order`, and pools neighbours until each pool expects enough draws.
inline double deviations_from(const doubles& odds, const std::vector<int>& tokens,
                              const std::vector<int>& order) {
  const auto draws = static_cast<double>(tokens.size());
  doubles drawn(odds.size()), expected{0}, seen{0};
  for (const int token : tokens) {
    if (odds.at(token) == 0) return infinity;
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
inline testing::AssertionResult follows(const doubles& row, const filters& f,
                                        const std::vector<int>& tokens) {
  const doubles odds = odds_of(row, f);
  std::vector<int> columns(row.size());
  std::iota(columns.begin(), columns.end(), 0);
  const double worst =
      std::max(deviations_from(odds, tokens, ranking(row.data(), static_cast<int>(row.size()))),
               deviations_from(odds, tokens, columns));
  return (worst < 4 ? testing::AssertionSuccess() : testing::AssertionFailure())
         << f << ": " << worst << " deviations";
}

}  // namespace test
