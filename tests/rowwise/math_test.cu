// The functions on vecs, conversion to integers, and a formula's access to rows that an index names.
#include <warpwise/rowwise.cuh>

#include "kernels/device_matrix.hpp"

namespace ww = warpwise;
using test::device_buffer;
using test::device_matrix;
using test::doubles;

namespace on_vecs {

using four = ww::vec<float, 4>;

template <class Result, class Function>
__global__ void apply(Result* out, Function function, four x) {
  ww::store(out, function(x));
}

template <class Result, class Function>
std::vector<Result> results_of(Function function, four x) {
  const device_buffer<Result> out(4);
  apply<<<1, 1>>>(out.data(), function, x);
  return out.read();
}

template <class Function, class Exact>
void expect_function(const char* name, Function function, Exact exact) {
  const doubles x{0.25, 0.5, 2.5, 7};
  const std::vector<float> actual = results_of<float>(function, {0.25F, 0.5F, 2.5F, 7});
  for (int i = 0; i < 4; ++i)
    EXPECT_NEAR(actual[i], exact(x[i]), 4e-6 * std::abs(exact(x[i]))) << name << " of " << x[i];
}

#define EXPECT_FUNCTION(of_vec, of_double) \
  expect_function(#of_vec, [] __device__(four x) { return of_vec; }, [](double x) { return of_double; })

void expect_functions() {
  EXPECT_FUNCTION(fabsf(-x) + abs(x - 1), x + std::abs(x - 1));
  EXPECT_FUNCTION(exp(x) + exp2f(x) + expm1(x), std::exp(x) + std::exp2(x) + std::expm1(x));
  EXPECT_FUNCTION(log(x) + 2 * log2(x) + log1p(x), std::log(x) + 2 * std::log2(x) + std::log1p(x));
  EXPECT_FUNCTION(sqrt(x) + 2 * rsqrt(x) + pow(x, 1.5F), std::sqrt(x) + 2 / std::sqrt(x) + std::pow(x, 1.5));
  EXPECT_FUNCTION(sin(x) + 2 * cos(x) + 4 * tanh(x) + erf(x),
                  std::sin(x) + 2 * std::cos(x) + 4 * std::tanh(x) + std::erf(x));
  EXPECT_FUNCTION(floor(-x) + 2 * ceil(x) + 4 * trunc(-x),
                  std::floor(-x) + 2 * std::ceil(x) + 4 * std::trunc(-x));
  EXPECT_FUNCTION(asin(x / 8) + 2 * acos(x / 8) + atan(x) + atan2(x, 3),
                  std::asin(x / 8) + 2 * std::acos(x / 8) + std::atan(x) + std::atan2(x, 3));
  EXPECT_FUNCTION(sinh(x) + 2 * cosh(x) + tan(x) + exp10(x / 4),
                  std::sinh(x) + 2 * std::cosh(x) + std::tan(x) + std::pow(10, x / 4));
  EXPECT_FUNCTION(
      cbrt(x) + erfc(x) + fmod(x, 2) + hypot(x, 3) + lgamma(x) + log10(x),
      std::cbrt(x) + std::erfc(x) + std::fmod(x, 2) + std::hypot(x, 3) + std::lgamma(x) + std::log10(x));
  EXPECT_FUNCTION(rint(x) + 2 * round(x), std::rint(x) + 2 * std::round(x));
  EXPECT_FUNCTION(fma(x, 3, x) + copysign(x, x - 1), 4 * x + std::copysign(x, x - 1));
  EXPECT_FUNCTION(ww::sigmoid(x) + 2 * ww::silu(x), (1 + 2 * x) / (1 + std::exp(-x)));
  EXPECT_FUNCTION(ww::gelu(x), x * (1 + std::erf(x / std::sqrt(2))) / 2);
  EXPECT_FUNCTION(ww::gelu_tanh(x), x * (1 + std::tanh(0.7978845608 * (x + 0.044715 * x * x * x))) / 2);
  EXPECT_FUNCTION(ww::clamp(x, 0.375F, 3), std::clamp(x, 0.375, 3.0));
  EXPECT_FUNCTION(ww::where((x > 0.25F && x <= 2.5F) || !(x != 7), x, -1), x == 0.25 ? -1 : x);
  EXPECT_FUNCTION(ww::where(x < 0.5F || x >= 7 || x == 2.5F, 1.0F, x), x == 0.5 ? x : 1);
}

void expect_nan_to_stay() {
  const auto bounded = [] __device__(four x) { return ww::minimum(ww::maximum(x, -1), 1); };
  const std::vector<float> actual = results_of<float>(bounded, {NAN, -2, 0.5F, INFINITY});
  EXPECT_TRUE(test::close<float>({actual.begin(), actual.end()}, {test::nan, -1, 0.5, 1}));
}

template <class Integer>
void expect_conversion() {
  using limits = std::numeric_limits<Integer>;
  const auto converted = [] __device__(four x) { return ww::convert<Integer>(x); };
  EXPECT_EQ(results_of<Integer>(converted, {2.5F, 3.5F, 99.6F, NAN}), (std::vector<Integer>{2, 4, 100, 0}));
  EXPECT_EQ(results_of<Integer>(converted, {1e20F, -1e20F, INFINITY, -0.4F}),
            (std::vector<Integer>{limits::max(), limits::min(), limits::max(), 0}));
}

/// The cache has a type so wide that no one access moves a piece of it.
struct copy_between_slots {
  ww::matrix<std::int64_t> cache;
  ww::matrix<const __nv_bfloat16> table;
  ww::matrix<const std::int64_t> offsets;
  const int* tokens;
  const int* slots;

  template <class Row>
  __device__ void operator()(Row row) const {
    const auto whole = ww::convert<std::int64_t>(row.load_at(table, tokens[row.index()]));
    row.store_at(cache, slots[row.index()], whole + row.load_raw_at(offsets, 0));
  }
};

struct spread_maximum {
  ww::matrix<float> values;

  template <class Row>
  __device__ void operator()(Row row) const {
    row.store(values, row.max(row.load(values)));
  }
};

}  // namespace on_vecs

namespace {

TEST(vecs, take_the_usual_functions) { on_vecs::expect_functions(); }

TEST(vecs, keep_nan_in_minimum_and_maximum) { on_vecs::expect_nan_to_stay(); }

TEST(vecs, convert_to_the_nearest_integer_and_saturate) {
  on_vecs::expect_conversion<std::int8_t>();
  on_vecs::expect_conversion<std::uint8_t>();
  on_vecs::expect_conversion<std::int16_t>();
  on_vecs::expect_conversion<int>();
  on_vecs::expect_conversion<unsigned>();
  on_vecs::expect_conversion<std::int64_t>();
  on_vecs::expect_conversion<std::uint64_t>();
}

TEST(a_formula, stores_one_number_in_every_column) {
  const device_matrix<float> values(2, 3, {}, {1, 3, 2, 6, 5, 4});
  const auto shape = ww::row_shape<float, 8>(2, 3).with(values.view());
  test::check(ww::for_each_row(shape, nullptr, on_vecs::spread_maximum{values.view()}));
  EXPECT_EQ(values.read(), (doubles{3, 3, 3, 6, 6, 6}));
}

TEST(a_formula, loads_and_stores_the_rows_that_indices_name) {
  const std::vector<int> tokens{2, 3, 0, 1}, slots{4, 0, -1, 5};
  const device_buffer<int> from(tokens), to(slots);
  for (const int columns : {7, 64, 131, 2048}) {
    const doubles values = test::random_values<__nv_bfloat16>(std::size_t{3} * columns, 1, 50);
    const device_matrix<__nv_bfloat16> table(3, columns, {}, values);
    const device_matrix<std::int64_t> offsets(1, columns, {}, doubles(columns, 0x1p40));
    doubles expected(std::size_t{5} * columns, 7);
    const device_matrix<std::int64_t> cache(5, columns, {}, expected);
    const on_vecs::copy_between_slots formula{cache.view(), table.view(), offsets.view(), from.data(),
                                              to.data()};
    const auto shape = ww::row_shape<__nv_bfloat16, 2048>(4, columns);
    test::check(ww::for_each_row(
        shape.with_indexed(formula.cache).with_indexed(formula.table).with_indexed(formula.offsets), nullptr,
        formula));
    for (int i = 0; i < columns; ++i) {
      expected[4 * columns + i] = 0x1p40 + std::rint(values[2 * columns + i]);
      expected[i] = 0x1p40;
    }
    EXPECT_TRUE(test::same(cache.read(), expected)) << columns;
  }
}

}  // namespace
