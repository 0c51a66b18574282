// The odds that `sample` should give, in float64, and a way to draw many times from one row.
#pragma once

#include <warpwise/kernels/sample.cuh>

#include "kernels/device_matrix.hpp"
#include "support/patterns.hpp"

namespace test {

struct filters {
  float temperature = 1;
  int top_k = 0;
  float top_p = 1;
  float min_p = 0;
  warpwise::filter_order order = warpwise::filter_order::transformers;

  warpwise::sample_settings settings() const {
    warpwise::sample_settings result;
    result.temperature = temperature;
    result.top_k = top_k;
    result.top_p = top_p;
    result.min_p = min_p;
    result.order = order;
    result.seed = 0;
    return result;
  }
};

inline std::ostream& operator<<(std::ostream& to, const filters& f) {
  return to << "temperature " << f.temperature << ", top_k " << f.top_k << ", top_p " << f.top_p << ", min_p "
            << f.min_p << ", order " << static_cast<int>(f.order);
}

/// For a row whose best logit is finite.
inline doubles odds_of(const doubles& row, const filters& f) {
  std::vector<int> kept = ranking(row.data(), static_cast<int>(row.size()));
  const double maximum = row[kept[0]];
  const auto term = [&](int i) {
    return row[i] == maximum ? 1 : row[i] > -infinity ? std::exp((row[i] - maximum) / f.temperature) : 0;
  };
  const auto total = [&] {
    return std::accumulate(kept.begin(), kept.end(), 0.0, [&](double sum, int i) { return sum + term(i); });
  };
  const double of_row = total();
  if (f.temperature == 0) kept.resize(1);
  if (f.top_k > 0) kept.resize(std::min<std::size_t>(f.top_k, kept.size()));
  while (f.order == warpwise::filter_order::vllm && term(kept.back()) < f.min_p) kept.pop_back();
  const double wanted =
      f.top_p < 1 ? f.top_p * (f.order == warpwise::filter_order::sglang ? of_row : total()) : infinity;
  std::size_t count = 1;
  for (double sum = 1; count < kept.size() && sum < wanted; ++count) sum += term(kept[count]);
  kept.resize(count);
  while (term(kept.back()) < f.min_p) kept.pop_back();

  doubles odds(row.size());
  const double sum = total();
  for (const int i : kept) odds[i] = term(i) / sum;
  return odds;
}

inline std::vector<std::uint64_t> counting_from(std::uint64_t first, int count) {
  std::vector<std::uint64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

/// Every draw has an offset of its own, and all have the seed of `settings` as theirs.
template <class T = float>
std::vector<int> draw(const doubles& row, warpwise::sample_settings settings, int draws) {
  const auto length = static_cast<int>(row.size());
  const device_matrix<T> logits(1, length, {}, row);
  const device_buffer<std::uint64_t> offsets(counting_from(0, draws)),
      seeds(std::vector<std::uint64_t>(draws, settings.seed.value));
  const device_buffer<int> tokens(draws);
  settings.seed = warpwise::per_row(seeds.data());
  settings.offset = warpwise::per_row(offsets.data());
  check(warpwise::sample(tokens.data(), warpwise::matrix{logits.view().data, draws, length, 0}, settings,
                         nullptr));
  return tokens.read();
}

}  // namespace test
