#include <warpwise/kernels/quantize_fp8.cuh>

#include "kernels/overlap.hpp"
#include "kernels/quantized.hpp"

namespace ww = warpwise;
using test::device_matrix;
using test::doubles;

namespace {

int groups_of(int columns) { return (columns + 127) / 128; }

/// The toolkit's host conversion is the reference, and every bit must agree.
template <class Fp8, class T>
void expect_quantized(const test::shape& s, const doubles& x) {
  SCOPED_TRACE(s);
  const device_matrix<T> in(s.rows, s.columns, s.in, x);
  const device_matrix<Fp8> out(s.rows, s.columns, s.out);
  const device_matrix<float> scales(s.rows, groups_of(s.columns), s.out);
  test::check(ww::quantize_fp8(out.view(), scales.view(), in.view(), nullptr));

  doubles expected, expected_scales;
  for (std::size_t start = 0; start < x.size(); start = expected.size()) {
    const std::size_t end = std::min(start + 128, (start / s.columns + 1) * s.columns);
    float magnitude = 1e-10F;
    for (std::size_t i = start; i < end; ++i)
      if (std::isfinite(x[i])) magnitude = std::fmax(magnitude, static_cast<float>(std::abs(x[i])));
    const float scale = magnitude * (1.0F / (std::is_same_v<Fp8, __nv_fp8_e4m3> ? 448 : 57344));
    expected_scales.push_back(scale);
    for (std::size_t i = start; i < end; ++i)
      expected.push_back(test::to_double(Fp8(static_cast<float>(x[i]) * (1 / scale))));
  }
  EXPECT_TRUE(test::same(scales.read(), expected_scales));
  EXPECT_TRUE(test::close<float>(out.read(), expected));
}

const test::shape shapes[] = {{1, 1},    {3, 128},          {37, 256, {0, 16}, {16, 32}}, {5, 2880},
                              {70, 131}, {3, 1024, {1, 0}}, {3, 1024, {}, {1, 1}},        {9, 100},
                              {5, 350},  {2, 9001}};

template <class T>
class quantizing : public testing::Test {};
TYPED_TEST_SUITE(quantizing, test::float_types);

TYPED_TEST(quantizing, any_shape) {
  for (const test::shape& s : shapes)
    expect_quantized<__nv_fp8_e4m3, TypeParam>(s, test::random_values<TypeParam>(s.size(), 1, 30));
}

TYPED_TEST(quantizing, zeros_and_nan) {
  doubles x = test::random_values<TypeParam>(3 * 128, 1);
  std::fill_n(x.begin(), 128, 0);
  x[130] = test::nan;
  expect_quantized<__nv_fp8_e4m3, TypeParam>({1, 3 * 128}, x);
}

TEST(quantize_fp8, into_e5m2) {
  for (const test::shape& s : shapes)
    expect_quantized<__nv_fp8_e5m2, float>(s, test::random_values<float>(s.size(), 1));
}

template <class Scales, class... Choices>
void expect_scaled(const test::shape& s, const doubles& x, Choices... choices) {
  SCOPED_TRACE(s);
  const device_matrix<__half> in(s.rows, s.columns, s.in, x);
  const test::quantized<__nv_fp8_e4m3, Scales> out(s, choices...);
  test::check(ww::quantize_fp8(out.values(), out.scales(), in.view(), nullptr));
  out.expect(x);
}

TEST(quantize_fp8, with_each_kind_of_scale) {
  for (const test::shape& s : test::row_shapes()) {
    const doubles x = test::random_values<__half>(s.size(), 1);
    expect_scaled<ww::group_scales>(s, x, ww::scale_rounding::power_of_two, ww::scale_layout::column_major);
    expect_scaled<ww::row_scales>(
        s, x, s.rows % 2 == 0 ? ww::scale_rounding::none : ww::scale_rounding::power_of_two);
    expect_scaled<ww::tensor_scale>(s, x);
  }
}

// vllm#53339
TEST(quantize_fp8, rounds_scales_up_to_a_finite_power_of_two) {
  const device_matrix<float> in(5, 1, {}, {0, 1e-30, -448, 449, 3e38}), scales(5, 1);
  const device_matrix<__nv_fp8_e4m3> out(5, 1);
  test::check(ww::quantize_fp8(out.view(), ww::group_scales{scales.view(), ww::scale_rounding::power_of_two},
                               in.view(), nullptr));
  EXPECT_EQ(scales.read(), (doubles{0x1p-42, 0x1p-42, 1, 2, 0x1p120}));
  EXPECT_EQ(out.read(), (doubles{0, 0, -448, 224, 224}));
}

TEST(find_tensor_scale, of_any_shape) {
  const device_matrix<float> scale(1, 1, {}, {1e9});
  for (const test::shape& s : test::row_shapes()) {
    doubles x = test::random_values<__half>(s.size(), 1);
    x[x.size() * 2 / 3] = -7 - s.rows;
    const device_matrix<__half> in(s.rows, s.columns, s.in, x);
    test::check(ww::find_tensor_scale<__nv_fp8_e4m3>(scale.view().data, in.view(), ww::scale_rounding::none,
                                                     nullptr));
    EXPECT_TRUE(test::close<float>(scale.read(), {(7.0 + s.rows) / 448})) << s;
  }
}

TEST(quantize_fp8, past_two_to_the_31_elements) {
  const test::distant_rows<__half> in(2, {1, -2, 8, 2});
  const test::distant_rows<__nv_fp8_e4m3> out(2, {});
  const device_matrix<float> scales(2, 1);
  test::check(ww::quantize_fp8(out.view(), scales.view(), in.view(), nullptr));
  EXPECT_EQ(out.read(), (doubles{224, -448, 448, 112}));
}

TEST(quantize_fp8, refuses_bad_arguments_and_writes_nothing) {
  const device_matrix<float> in(2, 129), scales(2, 2);
  const device_matrix<__nv_fp8_e4m3> out(2, 129);
  EXPECT_TRUE(test::refused(ww::quantize_fp8(out.view(), {scales.view().data, 2, 1}, in.view(), nullptr),
                            "one scale"));
  EXPECT_TRUE(test::refused(ww::quantize_fp8(out.view(), {nullptr, 2, 2}, in.view(), nullptr), "null"));
  EXPECT_TRUE(
      test::refused(ww::quantize_fp8(out.view(), scales.view(), ww::matrix{in.view().data, 2, 130}, nullptr),
                    "differ in shape"));
  EXPECT_TRUE(test::refused(
      ww::quantize_fp8(out.view(),
                       ww::group_scales{{scales.view().data, 1, 2}, {}, ww::scale_layout::column_major},
                       in.view(), nullptr),
      "one scale"));
  EXPECT_TRUE(out.is_untouched() && scales.is_untouched());
}

// sglang#32188
TYPED_TEST(quantizing, an_infinity_leaves_the_scale_to_its_finite_neighbours) {
  for (const test::shape& s : {test::shape{3, 5}, {2, 384}, {2, 1001}}) {
    doubles x = test::random_values<TypeParam>(s.size(), 1);
    x[1] = test::infinity;
    x[x.size() - 2] = -test::infinity;
    expect_quantized<__nv_fp8_e4m3, TypeParam>(s, x);
  }
  expect_quantized<__nv_fp8_e4m3, TypeParam>({1, 128}, doubles(128, test::infinity));
}

__global__ void scale_in_place(float* magnitude) { *magnitude = ww::fp8_scale<__nv_fp8_e4m3>(*magnitude); }

TEST(fp8_scale, of_an_infinity_is_finite) {
  const device_matrix<float> magnitude(1, 1, {}, {test::infinity});
  scale_in_place<<<1, 1>>>(magnitude.view().data);
  EXPECT_TRUE(test::close<float>(magnitude.read(), {FLT_MAX / 448}));
}

TEST(quantize_fp8, saturates_an_infinity_with_each_kind_of_scale) {
  for (const test::shape& s : {test::shape{2, 5}, {2, 7168}, {1, 70'001}}) {
    doubles x = test::random_values<__half>(s.size(), 1);
    x[1] = -test::infinity;
    x[2] = 7;
    x.back() = test::infinity;
    expect_scaled<ww::group_scales>(s, x, ww::scale_rounding::power_of_two, ww::scale_layout::column_major);
    expect_scaled<ww::row_scales>(s, x);
    expect_scaled<ww::tensor_scale>(s, x);
    const device_matrix<__half> in(s.rows, s.columns, {}, x);
    const device_matrix<float> scale(1, 1);
    test::check(ww::find_tensor_scale<__nv_fp8_e4m3>(scale.view().data, in.view(), {}, nullptr));
    EXPECT_TRUE(test::close<float>(scale.read(), {7.0 / 448}));
  }
}

TEST(quantize_fp8, refuses_overlapping_arguments) {
  test::expect_overlaps_refused(
      {test::written(32), test::written(16), test::only_read(64)}, [](const test::places& at) {
        return ww::quantize_fp8(at[0].as<__nv_fp8_e4m3>(4, 8), at[1].as<float>(4, 1), at[2].as<__half>(4, 8),
                                nullptr);
      });
}

TEST(quantize_fp8, refuses_an_output_that_overlaps_a_given_scale) {
  test::expect_overlaps_refused(
      {test::written(32), test::only_read(4), test::only_read(64)}, [](const test::places& at) {
        return ww::quantize_fp8(at[0].as<__nv_fp8_e4m3>(4, 8), ww::tensor_scale{at[1]},
                                at[2].as<__half>(4, 8), nullptr);
      });
}

TEST(find_tensor_scale, refuses_overlapping_arguments) {
  test::expect_overlaps_refused({test::written(4), test::only_read(64)}, [](const test::places& at) {
    return ww::find_tensor_scale<__nv_fp8_e4m3>(at[0], at[1].as<__half>(4, 8), {}, nullptr);
  });
}

}  // namespace
