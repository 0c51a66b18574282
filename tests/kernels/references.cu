// The loops on the host that the kernels' tests share. This file is optimised, and they are not.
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
