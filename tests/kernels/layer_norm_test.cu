#include <numeric>

#include <warpwise/kernels/layer_norm.cuh>

#include "kernels/quantized.hpp"

namespace ww = warpwise;
using test::device_matrix;
using test::doubles;

namespace {

constexpr float epsilon = 1e-3F;

template <class T>
void expect_layer_norm(const test::shape& s, bool has_biases, double mean = 0) {
  SCOPED_TRACE(s);
  doubles x = test::random_values<T>(s.size(), 1);
  for (double& each : x) each = test::to_double(test::from_double<T>(each + mean));
  const doubles w = test::random_values<T>(s.columns, 2), b = test::random_values<T>(s.columns, 3);
  const device_matrix<T> values(s.rows, s.columns, s.in, x), weights(1, s.columns, {}, w),
      biases(1, s.columns, s.out, b);
  test::check(ww::layer_norm(values.view(), values.view(), weights.view().data,
                             has_biases ? biases.view().data : nullptr, epsilon, nullptr));
  for (auto row = x.begin(); row != x.end(); row += s.columns) {
    const double its_mean = std::accumulate(row, row + s.columns, 0.0) / s.columns;
    std::for_each(row, row + s.columns, [&](double& each) { each -= its_mean; });
  }
  x = test::rms_norm_of(x, w, epsilon);
  for (std::size_t i = 0; i < x.size() && has_biases; ++i) x[i] += b[i % s.columns];
  // The mean and the bias cancel, so the error of f32 is relative to them.
  EXPECT_TRUE(test::close<T>(values.read(), x, 2e-6 * (1 + mean)));
}

TEST(layer_norm, of_any_shape) {
  for (const test::shape& s : test::row_shapes()) {
    expect_layer_norm<__nv_bfloat16>(s, true);
    expect_layer_norm<float>(s, s.rows % 2 == 0);
  }
}

TEST(layer_norm, keeps_the_variance_beside_a_large_mean) { expect_layer_norm<float>({3, 4096}, false, 3000); }

TEST(layer_norm, refuses_bad_arguments_and_writes_nothing) {
  const device_matrix<float> out(4, 8), in(4, 8);
  const float* weights = in.view().data;
  EXPECT_TRUE(
      test::refused(ww::layer_norm(out.view(), in.view(), nullptr, weights, epsilon, nullptr), "null"));
  EXPECT_TRUE(test::refused(ww::layer_norm(out.view(), in.view(), weights, nullptr, -1, nullptr), "epsilon"));
  EXPECT_TRUE(test::refused(ww::layer_norm(out.view(), in.view().slice(0, 7), weights, nullptr, 0, nullptr),
                            "differ in shape"));
  EXPECT_TRUE(out.is_untouched());
}

}  // namespace
