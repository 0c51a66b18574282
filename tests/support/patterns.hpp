// Rows of the kinds that trouble a selection, and the plain ranking that they are checked against.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <vector>

namespace test {

enum class pattern { random, flat, sorted, reversed, tied, close, masked, strange };
inline constexpr int pattern_count = 8;

/// Every value is a float.
inline std::vector<double> row_of(pattern kind, int length, unsigned seed) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const double oddities[] = {std::nan(""), -infinity, infinity, 0.0,     -0.0,
                             0x1p-140,     -0x1p-140, 0x1p127,  -0x1p127};
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, 3);
  std::vector<double> row(length);
  for (double& x : row) {
    x = normal(random);
    if (kind == pattern::flat) x = -1.5;
    if (kind == pattern::tied) x = std::round(x / 4);
    if (kind == pattern::close) x = 1 + static_cast<double>(random() % 512) * 0x1p-23;
    if (kind == pattern::masked && random() % 64 != 0) x = -infinity;
    if (kind == pattern::strange && random() % 2 == 0) x = oddities[random() % std::size(oddities)];
  }
  if (kind == pattern::sorted) std::sort(row.begin(), row.end());
  if (kind == pattern::reversed) std::sort(row.rbegin(), row.rend());
  return row;
}

/// The columns, best first, as the ready kernels rank them: NaN counts as -inf, and the lowest column wins a tie.
std::vector<int> ranking(const double* row, int length);

}  // namespace test
