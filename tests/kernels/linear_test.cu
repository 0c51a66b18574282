#include <numeric>

#include <warpwise/kernels/linear.cuh>

#include "kernels/bounded.hpp"
#include "kernels/overlap.hpp"
#include "support/runtime.hpp"

namespace ww = warpwise;
using test::bounded;
using test::device_matrix;
using test::doubles;

namespace {

using bf16 = __nv_bfloat16;
using e4m3 = __nv_fp8_e4m3;
constexpr float linear_epsilon = 1e-3F;

struct product {
  int rows;
  int columns;
  int terms;
  bool has_norm = false;
  bool has_bias = false;
  bool has_residual = false;
  bool is_in_place = false;
  bool is_constant = false;
  bool has_block_scales = false;
  ww::gating gate = ww::gating::none;
  test::placement in{};
  test::placement weights{};
  test::placement out{};
  double input_size = 1;
  unsigned seed = 1;

  int channels() const { return gate == ww::gating::none ? columns : 2 * columns; }
};

std::ostream& operator<<(std::ostream& to, const product& p) {
  return to << p.rows << " x " << p.terms << " to " << p.columns << " columns, norm " << p.has_norm
            << ", gate " << static_cast<int>(p.gate) << ", seed " << p.seed;
}

product random_product(unsigned seed, int most_columns, int most_terms) {
  test::chooser choose(seed);
  product p{choose.one_in(2) ? choose.from(1, 32) : choose.among({1, 8, 9, 16, 17, 32}),
            choose.from(1, choose.one_in(3) ? 20 : most_columns), choose.from(1, most_terms)};
  if (choose.one_in(4)) {
    p.in = {choose.from(0, 1), choose.from(0, 3)};
    p.weights = {choose.from(0, 1), choose.from(0, 3)};
  } else {
    p.terms = (p.terms + 15) / 16 * 16;
    p.in.gap = p.weights.gap = choose.among({0, 16});
  }
  p.out = {choose.from(0, 1), choose.from(0, 3)};
  for (bool* each :
       {&p.has_norm, &p.has_bias, &p.has_residual, &p.is_in_place, &p.is_constant, &p.has_block_scales})
    *each = choose.one_in(2);
  p.gate = choose.one_in(2) ? ww::gating::none
                            : choose.among({ww::gating::silu, ww::gating::gelu, ww::gating::gelu_tanh});
  p.seed = seed;
  return p;
}

double activation_of(ww::gating gate, double x) {
  if (gate == ww::gating::silu) return x / (1 + std::exp(-x));
  if (gate == ww::gating::gelu) return x / 2 * std::erfc(-x / std::sqrt(2.0));
  return x / 2 * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
}

template <class T, class Weight>
class linear_case {
 public:
  explicit linear_case(const product& p)
      : p_(p),
        x_(test::random_values<T>(std::size_t{1} * p.rows * p.terms, p.seed, p.input_size)),
        w_(test::random_values<Weight>(std::size_t{1} * p.channels() * p.terms, p.seed + 1,
                                       is_scaled ? 30 : 0.05)),
        norm_(test::random_values<T>(p.terms, p.seed + 2, 2)),
        bias_(test::random_values<T>(p.channels(), p.seed + 3)),
        residual_(test::random_values<T>(p.rows * p.columns, p.seed + 4)),
        scales_(test::random_values<float>(scale_rows() * scale_columns(), p.seed + 5, 0.002)),
        x_on_device_(p.rows, p.terms, p.in, x_),
        w_on_device_(p.channels(), p.terms, p.weights, w_),
        norm_on_device_(1, p.terms, p.in, norm_),
        bias_on_device_(1, p.channels(), p.out, bias_),
        scales_on_device_(scale_rows(), scale_columns(), {0, p.has_block_scales ? 3 : 0}, scales_) {}

  /// The result of some of the rows, as a batch of their own.
  doubles run(int first, int rows) const {
    const doubles own(residual_.begin() + first * p_.columns,
                      residual_.begin() + (first + rows) * p_.columns);
    const device_matrix<T> out(rows, p_.columns, p_.out, own), apart(rows, p_.columns, {1, 2}, own);
    const ww::matrix<T> x{x_on_device_.view().row(first), rows, p_.terms, x_on_device_.view().stride};
    ww::epilogue<T> after = p_.gate;
    if (p_.has_bias) after.bias = bias_on_device_.view().data;
    if (p_.has_residual) after.residual = (p_.is_in_place ? out : apart).view();
    const ww::linear_input<T> in =
        p_.has_norm ? ww::normalized(x, norm_on_device_.view().data, linear_epsilon) : x;
    test::check(p_.is_constant ? ww::linear(out.view(), in, ww::constant(weights()), after, nullptr)
                               : ww::linear(out.view(), in, weights(), after, nullptr));
    return out.read();
  }

  std::vector<bounded> expected() const {
    std::vector<bounded> all;
    for (int row = 0; row < p_.rows; ++row) {
      const doubles x = input_row(row);
      for (int column = 0; column < p_.columns; ++column) {
        bounded own = product_of(x, column);
        if (p_.gate != ww::gating::none) {
          const bounded other = product_of(x, p_.columns + column);
          // No activation is steeper than 1.13, and the GPU's are approximate.
          const double active = activation_of(p_.gate, own.value),
                       error = 1.13 * own.error + 1e-6 * (1 + std::abs(active));
          own = {active * other.value,
                 error * (std::abs(other.value) + other.error) + std::abs(active) * other.error};
        }
        if (p_.has_residual) own.value += residual_[row * p_.columns + column];
        all.push_back(own);
      }
    }
    return all;
  }

 private:
  static constexpr bool is_scaled = sizeof(Weight) == 1;

  int scale_rows() const { return p_.has_block_scales ? (p_.channels() + 127) / 128 : p_.channels(); }
  int scale_columns() const { return p_.has_block_scales ? (p_.terms + 127) / 128 : 1; }

  auto weights() const {
    if constexpr (is_scaled) {
      return p_.has_block_scales ? ww::block_scaled(w_on_device_.view(), scales_on_device_.view())
                                 : ww::channel_scaled(w_on_device_.view(), scales_on_device_.view().data);
    } else {
      return w_on_device_.view();
    }
  }

  doubles input_row(int row) const {
    doubles x(x_.begin() + row * p_.terms, x_.begin() + (row + 1) * p_.terms);
    if (!p_.has_norm) return x;
    const double squares = std::inner_product(x.begin(), x.end(), x.begin(), 0.0);
    for (int i = 0; i < p_.terms; ++i) x[i] *= norm_[i] / std::sqrt(squares / p_.terms + linear_epsilon);
    return x;
  }

  bounded product_of(const doubles& x, int channel) const {
    const double *w = &w_[std::size_t{1} * channel * p_.terms], *values = x.data();
    const double* scales = &scales_[p_.has_block_scales ? channel / 128 * scale_columns() : channel];
    double sum = 0, squares = 0;
    for (int i = 0; i < p_.terms; ++i) {
      const double term = values[i] * w[i] * (!is_scaled ? 1 : scales[p_.has_block_scales ? i / 128 : 0]);
      sum += term;
      squares += term * term;
    }
    // A norm rounds each term to T. Such errors add up as a random walk does, and so do those of the sums in f32.
    return {sum + (p_.has_bias ? bias_[channel] : 0),
            std::sqrt(squares) * (p_.has_norm ? 2.5 * test::relative_error<T> : 1e-5) + 1e-6};
  }

  product p_;
  doubles x_, w_, norm_, bias_, residual_, scales_;
  device_matrix<T> x_on_device_;
  device_matrix<Weight> w_on_device_;
  device_matrix<T> norm_on_device_, bias_on_device_;
  device_matrix<float> scales_on_device_;
};

/// A few rows alone must also give the bits that they have in the batch.
template <class T, class Weight>
void expect_product(const product& p) {
  SCOPED_TRACE(testing::Message() << p);
  const linear_case<T, Weight> own(p);
  const doubles all = own.run(0, p.rows);
  EXPECT_TRUE(test::within<T>(all, own.expected()));
  test::chooser choose(p.seed);
  const int rows = choose.from(1, std::min(p.rows, choose.among({1, 8, 16}))),
            first = choose.from(0, p.rows - rows);
  EXPECT_TRUE(test::same(own.run(first, rows),
                         {all.begin() + first * p.columns, all.begin() + (first + rows) * p.columns}))
      << rows << " rows from " << first;
}

void expect_random_products(unsigned first_seed, unsigned count, int most_columns, int most_terms) {
  for (unsigned seed = first_seed; seed < first_seed + 3 * count; seed += 3) {
    expect_product<bf16, bf16>(random_product(seed, most_columns, most_terms));
    expect_product<__half, __half>(random_product(seed + 1, most_columns, most_terms));
    expect_product<bf16, e4m3>(random_product(seed + 2, most_columns, most_terms));
  }
}

TEST(linear, of_random_shapes_and_forms) {
  expect_random_products(0, 4, 300, 300);
  expect_random_products(100, 4, 40, 3300);
}

TEST(linear_soak, of_random_shapes_and_forms) {
  expect_random_products(1000, 30, 300, 9000);
  expect_random_products(2000, 8, 20000, 600);
}

TEST(linear, with_several_groups_of_several_chunks) {
  for (const int rows : {3, 17}) {
    product p{rows, rows == 3 ? 70 : 40, 2064};
    p.has_norm = p.has_residual = p.has_block_scales = true;
    p.gate = ww::gating::silu;
    expect_product<bf16, bf16>(p);
    expect_product<bf16, e4m3>(p);
  }
}

TEST(linear, normalises_f16_that_is_huge_or_tiny) {
  for (const double size : {15000.0, 1e-4}) {
    product p{2, 9, 256};
    p.has_norm = true;
    p.input_size = size;
    expect_product<__half, __half>(p);
  }
}

TEST(linear, of_no_terms_is_the_epilogue) {
  for (const int rows : {2, 20}) {
    const device_matrix<bf16> out(rows, 3), bias(1, 3, {}, {1, 2, 3});
    test::check(ww::linear(out.view(), ww::normalized(ww::matrix<bf16>{nullptr, rows, 0}, nullptr, 0),
                           ww::matrix<bf16>{nullptr, 3, 0}, ww::plus_bias<bf16>(bias.view().data), nullptr));
    const doubles all = out.read();
    EXPECT_EQ(doubles(all.end() - 3, all.end()), (doubles{1, 2, 3}));
  }
}

TEST(linear, keeps_nan_and_infinity_to_their_own_row_and_column) {
  doubles x(2 * 24, 1), w(3 * 24, 1);
  x[24] = test::nan;
  w[2 * 24 + 23] = test::infinity;
  const device_matrix<bf16> in(2, 24, {0, 8}, x), weights(3, 24, {0, 8}, w), out(2, 3);
  test::check(ww::linear(out.view(), in.view(), weights.view(), nullptr));
  EXPECT_TRUE(
      test::within<bf16>(out.read(), {{24}, {24}, {test::infinity}, {test::nan}, {test::nan}, {test::nan}}));
}

__global__ void fill_after_trigger(ww::matrix<bf16> values, float value) {
  ww::dependency_trigger();
  for (int i = threadIdx.x; i < values.rows * values.columns; i += blockDim.x)
    values.data[i] = ww::convert<bf16>(value);
}

TEST(linear, sees_what_the_kernel_before_it_writes_in_a_graph_too) {
  const device_matrix<bf16> all(8, 64), out(1, 5);
  const ww::matrix<bf16> in{all.view().row(0), 1, 64}, weights{all.view().row(3), 5, 64};
  const auto queue = [&](float value, cudaStream_t stream) {
    test::check(ww::launch({1, 32, 0, stream}, fill_after_trigger, all.view(), value));
    test::check(ww::linear(out.view(), ww::normalized(in, all.view().row(1), 0), weights,
                           ww::plus_bias<bf16>(all.view().row(2)), stream));
  };
  queue(1, nullptr);
  EXPECT_EQ(out.read(), doubles(5, 65));
  test::replay(2, [&](cudaStream_t stream) { queue(2, stream); });
  EXPECT_EQ(out.read(), doubles(5, 258));
}

TEST(linear, refuses_bad_arguments_and_writes_nothing) {
  const device_matrix<bf16> out(33, 4), in(33, 8), weights(8, 8);
  const device_matrix<e4m3> narrow(4, 8);
  const device_matrix<float> scales(2, 2);
  const auto top = [](const auto& all, int rows) {
    return ww::matrix{all.view().data, rows, all.view().columns};
  };
  const ww::matrix<bf16> o = top(out, 2), x = top(in, 2), w = top(weights, 4);
  EXPECT_TRUE(test::refused(ww::linear(out.view(), in.view(), w, nullptr), "at most 32 rows"));
  EXPECT_TRUE(test::refused(ww::linear(o, top(in, 3), w, nullptr), "row counts"));
  EXPECT_TRUE(test::refused(ww::linear(o, x.slice(0, 7), w, nullptr), "a column for each"));
  EXPECT_TRUE(test::refused(ww::linear(o, x, weights.view(), nullptr), "a row for each"));
  EXPECT_TRUE(test::refused(ww::linear(o, x, w, ww::silu_gated{}, nullptr), "with a gate"));
  EXPECT_TRUE(test::refused(ww::linear(o, x, w, ww::plus_residual(x), nullptr), "residual does not"));
  EXPECT_TRUE(test::refused(ww::linear(o, ww::normalized(x, nullptr, 0), w, nullptr), "null"));
  EXPECT_TRUE(test::refused(ww::linear(o, ww::normalized(x, w.data, -1), w, nullptr), "epsilon"));
  EXPECT_TRUE(test::refused(ww::linear(o, x, ww::channel_scaled(narrow.view(), nullptr), nullptr), "null"));
  EXPECT_TRUE(test::refused(ww::linear(o, x, ww::block_scaled(narrow.view(), scales.view()), nullptr),
                            "one scale for each"));
  EXPECT_TRUE(out.is_untouched());
}

TEST(linear, refuses_overlapping_arguments) {
  using test::only_read;
  test::expect_overlaps_refused({test::written(32), only_read(64), only_read(32), only_read(128),
                                 only_read(32), only_read(16), only_read(32)},
                                [](const test::places& at) {
                                  ww::epilogue<bf16> after = ww::plus_bias<bf16>(at[5]);
                                  after.residual = at[6].as<bf16>(2, 8);
                                  return ww::linear(
                                      at[0].as<bf16>(2, 8), ww::normalized(at[1].as<bf16>(2, 16), at[2], 0),
                                      ww::channel_scaled(at[3].as<e4m3>(8, 16), at[4]), after, nullptr);
                                });
}

}  // namespace
