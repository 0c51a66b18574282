// An fp8 output with its scales, and references that several tests share.
#pragma once

#include <warpwise/rowwise/scales.cuh>

#include "kernels/device_matrix.hpp"

namespace test {

doubles rms_norm_of(doubles values, const doubles& weights, double epsilon);
/// The biases may be empty.
doubles layer_norm_of(doubles values, const doubles& weights, const doubles& biases, double epsilon);
doubles softmax_of(doubles values, int columns, double temperature);

template <class Fp8, class Scales>
class quantized {
 public:
  explicit quantized(const shape& s, warpwise::scale_rounding rounding = {},
                     warpwise::scale_layout layout = {})
      : shape_(s),
        rounding_(rounding),
        layout_(layout),
        run_(by_groups ? 128 : s.columns),
        runs_((s.columns + run_ - 1) / run_),
        values_(s.rows, s.columns, s.out),
        scales_(is_transposed() ? runs_ : s.rows, is_transposed() ? s.rows : runs_,
                by_groups ? s.out : placement{}) {
    if (is_given) check(cudaMemcpy(scales_.view().data, &given, sizeof given, cudaMemcpyHostToDevice));
  }

  const warpwise::matrix<Fp8>& values() const { return values_.view(); }

  Scales scales() const {
    if constexpr (by_groups) {
      return {scales_.view(), rounding_, layout_};
    } else if constexpr (is_given) {
      return {scales_.view().data};
    } else {
      return {scales_.view().data, rounding_};
    }
  }

  /// Each scale is the right one, and each value the nearest fp8, but for the error of a computation in f32.
  void expect(const doubles& exact, double absolute_error = 0) const {
    const doubles values = values_.read(), scales = scales_.read();
    for (int row = 0; row < shape_.rows; ++row) {
      for (int run = 0; run < runs_; ++run) {
        const std::size_t start = std::size_t{1} * row * shape_.columns,
                          first = start + std::size_t{1} * run * run_,
                          end = std::min(first + run_, start + shape_.columns);
        const double scale =
            is_given ? given : scales[is_transposed() ? run * shape_.rows + row : row * runs_ + run];
        double magnitude = 1e-10;
        for (std::size_t i = first; i < end; ++i)
          if (std::isfinite(exact[i])) magnitude = std::max(magnitude, std::abs(exact[i]));
        const double slack = magnitude * 4e-6 + absolute_error, low = rounded(magnitude - slack),
                     high = rounded(magnitude + slack);
        ASSERT_TRUE(is_given || scale == low || scale == high ||
                    (rounding_ == warpwise::scale_rounding::none && scale > low && scale < high))
            << "row " << row << ", scale " << run << " is " << scale << ", not " << high;
        for (std::size_t i = first; i < end; ++i) {
          const double error = std::isinf(exact[i]) ? 0 : std::abs(exact[i]) * 4e-6 + absolute_error;
          ASSERT_GE(values[i], to_double(Fp8((exact[i] - error) / scale))) << "element " << i;
          ASSERT_LE(values[i], to_double(Fp8((exact[i] + error) / scale))) << "element " << i;
        }
      }
    }
  }

 private:
  static constexpr bool by_groups = std::is_same_v<Scales, warpwise::group_scales>;
  static constexpr bool is_given = std::is_same_v<Scales, warpwise::tensor_scale>;
  /// Small enough that some values saturate.
  static constexpr float given = 0.007F;

  bool is_transposed() const { return layout_ == warpwise::scale_layout::column_major; }

  double rounded(double magnitude) const {
    const double scale = std::max(magnitude, 0.99e-10) / (std::is_same_v<Fp8, __nv_fp8_e4m3> ? 448 : 57344);
    return rounding_ == warpwise::scale_rounding::none ? scale : std::exp2(std::ceil(std::log2(scale)));
  }

  shape shape_;
  warpwise::scale_rounding rounding_;
  warpwise::scale_layout layout_;
  int run_;
  int runs_;
  device_matrix<Fp8> values_;
  device_matrix<float> scales_;
};

extern template class quantized<__nv_fp8_e4m3, warpwise::group_scales>;
extern template class quantized<__nv_fp8_e4m3, warpwise::row_scales>;

}  // namespace test
