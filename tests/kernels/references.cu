// The loops on the host that the kernels' tests share. This file is optimised, and they are not.
#include "kernels/quantized.hpp"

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

}  // namespace test
