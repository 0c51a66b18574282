#include <warpwise/kernels/layer_norm.cuh>

#include "kernels/overlap.hpp"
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
  x = test::layer_norm_of(x, w, has_biases ? b : doubles{}, epsilon);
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

template <class T>
void expect_constant_rows_to_vanish(int columns) {
  SCOPED_TRACE(testing::Message() << columns << " columns");
  doubles x;
  for (const double each : {0.1, 7.0, -1000.3, 54321.7}) x.insert(x.end(), columns, each);
  const device_matrix<T> values(4, columns, {}, x), weights(1, columns, {}, doubles(columns, 1));
  test::check(ww::layer_norm(values.view(), values.view(), weights.view().data, nullptr, 1e-12F, nullptr));
  EXPECT_TRUE(test::same(values.read(), doubles(x.size())));
}

TEST(layer_norm, of_a_constant_row_is_zero) {
  for (const int columns : {3, 41, 768, 1000, 5121, 7168, 70'001}) {
    expect_constant_rows_to_vanish<float>(columns);
    expect_constant_rows_to_vanish<__nv_bfloat16>(columns);
  }
}

TEST(layer_norm, of_a_row_that_varies_only_in_its_last_bit) {
  constexpr int columns = 3000;
  doubles x, expected;
  for (int i = 0; i < columns; ++i) {
    x.push_back(100'000.5 + (i % 5 == 0 ? 0x1p-7 : 0));
    expected.push_back(i % 5 == 0 ? 2 : -0.5);
  }
  const device_matrix<float> values(1, columns, {}, x), weights(1, columns, {}, doubles(columns, 1));
  test::check(ww::layer_norm(values.view(), values.view(), weights.view().data, nullptr, 0, nullptr));
  EXPECT_TRUE(test::close<float>(values.read(), expected, 1e-5));
}

TEST(layer_norm, refuses_overlapping_arguments) {
  test::expect_overlaps_refused(
      {test::written(128), test::only_read(128), test::only_read(32), test::only_read(32)},
      [](const test::places& at) {
        return ww::layer_norm(at[0].as<float>(4, 8), at[1].as<float>(4, 8), at[2], at[3], epsilon, nullptr);
      });
}

}  // namespace
