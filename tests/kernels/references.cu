// The loops on the host that the kernels' tests share. This file is optimised, and they are not.
#include <numeric>

#include "kernels/quantized.hpp"
#include "support/patterns.hpp"

namespace test {

TEST_LOOPS(template)
template class quantized<__nv_fp8_e4m3, warpwise::group_scales>;
template class quantized<__nv_fp8_e4m3, warpwise::row_scales>;

doubles rms_norm_of(doubles values, const doubles& weights, double epsilon) {
  for (std::size_t start = 0; start < values.size(); start += weights.size()) {
    double squares = 0;
    for (std::size_t i = 0; i < weights.size(); ++i) squares += values[start + i] * values[start + i];
    for (std::size_t i = 0; i < weights.size(); ++i)
      values[start + i] *= weights[i] / std::sqrt(squares / static_cast<double>(weights.size()) + epsilon);
  }
  return values;
}

doubles layer_norm_of(doubles values, const doubles& weights, const doubles& biases, double epsilon) {
  const auto columns = static_cast<int>(weights.size());
  for (auto row = values.begin(); row != values.end(); row += columns) {
    const double mean = std::accumulate(row, row + columns, 0.0) / columns;
    std::for_each(row, row + columns, [&](double& x) { x -= mean; });
  }
  values = rms_norm_of(std::move(values), weights, epsilon);
  for (std::size_t i = 0; i < values.size() && !biases.empty(); ++i) values[i] += biases[i % columns];
  return values;
}

doubles softmax_of(doubles values, int columns, double temperature) {
  for (auto row = values.begin(); row != values.end(); row += columns) {
    const double maximum = *std::max_element(row, row + columns);
    double sum = 0;
    std::for_each(row, row + columns, [&](double& x) { sum += x = std::exp((x - maximum) / temperature); });
    std::for_each(row, row + columns, [&](double& x) { x /= sum; });
  }
  return values;
}

std::vector<int> ranking(const double* row, int length) {
  std::vector<std::pair<double, int>> places(length);
  for (int i = 0; i < length; ++i)
    places[i] = {std::isnan(row[i]) ? std::numeric_limits<double>::infinity() : -row[i], i};
  // With a comparison of its own, the linker cannot take a test's unoptimised copy of the sort.
  std::sort(places.begin(), places.end(), [](const auto& a, const auto& b) { return a < b; });
  std::vector<int> order(length);
  for (int i = 0; i < length; ++i) order[i] = places[i].second;
  return order;
}

}  // namespace test
