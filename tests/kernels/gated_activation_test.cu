#include <warpwise/kernels/gated_activation.cuh>

#include "kernels/overlap.hpp"
#include "kernels/quantized.hpp"

namespace ww = warpwise;
using bf16 = __nv_bfloat16;
using test::device_matrix;
using test::doubles;

namespace {

double silu(double x) { return x / (1 + std::exp(-x)); }
double gelu(double x) { return x * std::erfc(-x / std::sqrt(2.0)) / 2; }
double gelu_by_tanh(double x) {
  return x * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
}

/// Where GELU is tiny, its error is that of the 1 to which erf or tanh is added, as in PyTorch.
constexpr double gelu_error = 2e-6;

template <class T>
struct gate_and_up {
  explicit gate_and_up(const test::shape& s)
      : columns(s.columns),
        x(test::random_values<T>(2 * s.size(), 1, 2)),
        in(s.rows, 2 * s.columns, s.in, x) {}

  doubles through(double (*activation)(double)) const {
    doubles result;
    for (std::size_t start = 0; start < x.size(); start += 2 * columns)
      for (int c = 0; c < columns; ++c) result.push_back(activation(x[start + c]) * x[start + columns + c]);
    return result;
  }

  int columns;
  doubles x;
  device_matrix<T> in;
};

const test::shape shapes[] = {{1, 1},
                              {70, 7},
                              {37, 64},
                              {9, 131, {1, 2}},
                              {5, 100},
                              {3, 3584},
                              {2, 4099},
                              {3, 18944, {0, 8}, {8, 16}},
                              {2, 2048, {}, {1, 0}}};

template <class T>
class gating : public testing::Test {};
TYPED_TEST_SUITE(gating, test::float_types);

TYPED_TEST(gating, by_silu) {
  for (const test::shape& s : shapes) {
    SCOPED_TRACE(s);
    const gate_and_up<TypeParam> given(s);
    const device_matrix<TypeParam> out(s.rows, s.columns, s.out);
    test::check(ww::silu_mul(out.view(), given.in.view(), nullptr));
    EXPECT_TRUE(test::close<TypeParam>(out.read(), given.through(silu)));
  }
}

TEST(gelu_mul, in_both_forms) {
  for (const test::shape& s : shapes) {
    SCOPED_TRACE(s);
    const gate_and_up<float> given(s);
    const device_matrix<float> out(s.rows, s.columns, s.out);
    const test::quantized<__nv_fp8_e4m3, ww::row_scales> narrow(s);
    for (const auto form : {ww::gelu_form::erf, ww::gelu_form::tanh}) {
      const doubles expected = given.through(form == ww::gelu_form::erf ? gelu : gelu_by_tanh);
      test::check(ww::gelu_mul(out.view(), given.in.view(), form, nullptr));
      EXPECT_TRUE(test::close<float>(out.read(), expected, gelu_error));
      test::check(ww::gelu_mul_fp8(narrow.values(), narrow.scales(), given.in.view(), form, nullptr));
      narrow.expect(expected, gelu_error);
    }
  }
}

TEST(silu_mul, into_fp8) {
  for (const test::shape& s : shapes) {
    SCOPED_TRACE(s);
    const gate_and_up<bf16> given(s);
    const test::quantized<__nv_fp8_e4m3, ww::group_scales> out(s, ww::scale_rounding::power_of_two,
                                                               ww::scale_layout::column_major);
    test::check(ww::silu_mul_fp8(out.values(), out.scales(), given.in.view(), nullptr));
    out.expect(given.through(silu));
  }
}

TEST(silu_mul, of_extremes_in_place) {
  const doubles x{-1e30, -200, 0, 200, 1e30, test::nan, 2, 2, 2, 2, 2, 2};
  const device_matrix<float> values(1, 12, {}, x);
  test::check(ww::silu_mul(values.view().slice(0, 6), values.view(), nullptr));
  EXPECT_TRUE(test::close<float>(values.read(), {0, 0, 0, 400, 2e30, test::nan, 2, 2, 2, 2, 2, 2}));
}

TEST(silu_mul, refuses_bad_arguments_and_writes_nothing) {
  const device_matrix<bf16> out(4, 8), in(4, 17);
  const device_matrix<__nv_fp8_e4m3> narrow(4, 8);
  const ww::matrix<bf16> even = in.view().slice(0, 16);
  EXPECT_TRUE(test::refused(ww::silu_mul(out.view(), in.view(), nullptr), "twice as long"));
  EXPECT_TRUE(test::refused(ww::silu_mul(out.view(), {even.data, 3, 16}, nullptr), "differ in shape"));
  EXPECT_TRUE(test::refused(ww::silu_mul(out.view(), {nullptr, 4, 16}, nullptr), "null"));
  EXPECT_TRUE(test::refused(ww::silu_mul(ww::matrix{even.data, 4, 8}, even, nullptr), "overlaps"));
  EXPECT_TRUE(test::refused(ww::silu_mul_fp8(narrow.view(), ww::group_scales{}, even, nullptr), "one scale"));
  EXPECT_TRUE(out.is_untouched() && in.is_untouched() && narrow.is_untouched());
}

TEST(silu_mul, into_fp8_saturates_a_product_that_overflows) {
  const device_matrix<bf16> in(1, 6, {}, {0x1p100, 64, 32, -0x1p100, 7, 7});
  const test::quantized<__nv_fp8_e4m3, ww::group_scales> out({1, 3});
  test::check(ww::silu_mul_fp8(out.values(), out.scales(), in.view(), nullptr));
  out.expect({-test::infinity, 448, 224});
}

TEST(silu_mul, refuses_overlapping_arguments) {
  test::expect_overlaps_refused({test::written(128), test::only_read(256)}, [](const test::places& at) {
    return ww::silu_mul(at[0].as<float>(4, 8), at[1].as<float>(4, 16), nullptr);
  });
}

TEST(gelu_mul_fp8, refuses_overlapping_arguments) {
  test::expect_overlaps_refused(
      {test::written(32), test::written(16), test::only_read(256)}, [](const test::places& at) {
        return ww::gelu_mul_fp8(at[0].as<__nv_fp8_e4m3>(4, 8), ww::row_scales{at[1]}, at[2].as<float>(4, 16),
                                ww::gelu_form::erf, nullptr);
      });
}

}  // namespace
