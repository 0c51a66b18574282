// The kernels that move a mixture of experts' rows: to the experts, through their activation, and back.
#include <numeric>

#include <warpwise/kernels/moe_activation.cuh>
#include <warpwise/kernels/moe_combine.cuh>
#include <warpwise/kernels/moe_scatter.cuh>

#include "kernels/block_scaled.hpp"
#include "kernels/overlap.hpp"
#include "kernels/quantized.hpp"

namespace ww = warpwise;
using test::check;
using test::device_buffer;
using test::device_matrix;
using test::doubles;

namespace {

using bf16 = __nv_bfloat16;
using fp8 = __nv_fp8_e4m3;

/// Distinct rows, of which about every fifth is replaced by one that does not exist.
std::vector<int> random_places(int count, int rows, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<int> places(rows);
  std::iota(places.begin(), places.end(), 0);
  std::shuffle(places.begin(), places.end(), random);
  places.resize(count);
  const int outside[] = {-1, rows, INT_MAX, INT_MIN};
  for (int& each : places)
    if (random() % 5 == 0) each = outside[random() % 4];
  return places;
}

bool exists(int place, int rows) { return place >= 0 && place < rows; }

std::vector<bool> rows_not_among(const std::vector<int>& places, int rows) {
  std::vector<bool> is_skipped(rows, true);
  for (const int each : places)
    if (exists(each, rows)) is_skipped[each] = false;
  return is_skipped;
}

/// Rows that get no token are left as `before`.
doubles scattered(doubles before, const doubles& x, const std::vector<int>& places, int k, int columns) {
  for (std::size_t i = 0; i < places.size(); ++i)
    if (exists(places[i], static_cast<int>(before.size()) / columns))
      std::copy_n(&x[i / k * columns], columns, &before[places[i] * columns]);
  return before;
}

std::vector<test::shape> token_shapes() {
  return {{1, 1}, {5, 64}, {7, 131, {1, 2}, {3, 1}}, {3, 7168}, {2, 8200, {0, 8}}, {90, 24}};
}

template <class T>
class moe_rows_of : public testing::Test {};
TYPED_TEST_SUITE(moe_rows_of, test::float_types);

TYPED_TEST(moe_rows_of, go_to_their_places) {
  for (const test::shape& s : token_shapes()) {
    SCOPED_TRACE(s);
    const int k = 3, rows = s.rows * k + 2;
    const std::vector<int> places = random_places(s.rows * k, rows, s.columns);
    const doubles x = test::random_values<TypeParam>(s.size(), 1), before(rows * s.columns, 5.0);
    const device_matrix<TypeParam> in(s.rows, s.columns, s.in, x), out(rows, s.columns, s.out, before);
    const device_buffer<int> given(places);
    check(ww::moe_scatter(out.view(), in.view(), {given.data(), s.rows, k}, nullptr));
    EXPECT_TRUE(test::same(out.read(), scattered(before, x, places, k, s.columns)));
  }
}

TEST(moe_scatter, takes_rows_that_end_within_a_tile) {
  const doubles x = test::random_values<bf16>(2 * 48, 1);
  const device_matrix<bf16> in(2, 48, {}, x);
  const std::vector<int> places{3, 0, 1, 2};
  const device_buffer<int> given(places);
  const test::block_scaled<ww::e2m1x2, ww::nvfp4_scales> out({4, 48});
  check(ww::moe_scatter_fp4(out.values(), out.scales(), in.view(), {given.data(), 2, 2}, nullptr));
  out.expect(scattered(doubles(4 * 48), x, places, 2, 48));
}

TEST(moe_scatter, quantises_with_every_kind_of_scales) {
  const int tokens = 32, k = 4, columns = 160, rows = tokens * k;
  const test::shape s{rows, columns};
  const doubles x = test::random_values<bf16>(tokens * columns, 1);
  const device_matrix<bf16> in(tokens, columns, {}, x);
  std::vector<int> places(rows);
  std::iota(places.rbegin(), places.rend(), 0);
  const device_buffer<int> every_row(places);
  const auto expect_fp8 = [&](const auto& out) {
    check(ww::moe_scatter_fp8(out.values(), out.scales(), in.view(), {every_row.data(), tokens, k}, nullptr));
    out.expect(scattered(doubles(s.size()), x, places, k, columns));
  };
  expect_fp8(test::quantized<fp8, ww::group_scales>(s, {}, ww::scale_layout::column_major));
  expect_fp8(test::quantized<fp8, ww::row_scales>(s));
  expect_fp8(test::block_scaled<fp8, ww::packed_group_scales>(s));
  expect_fp8(test::block_scaled<__nv_fp8_e5m2, ww::mx_scales>(s));

  places = random_places(rows, rows, 1);
  const device_buffer<int> some_rows(places);
  const test::block_scaled<ww::e2m1x2, ww::nvfp4_scales> out(s);
  check(ww::moe_scatter_fp4(out.values(), out.scales(), in.view(), {some_rows.data(), tokens, k}, nullptr));
  out.expect(scattered(doubles(s.size()), x, places, k, columns), 0, rows_not_among(places, rows));
}

double activated(double gate, double up, const ww::expert_activation& how) {
  const double limit = how.limit, x = std::min(gate, limit);
  const double share = how.activation == ww::gating::silu ? 1 / (1 + std::exp(-how.alpha * x))
                       : how.activation == ww::gating::gelu
                           ? std::erfc(-x / std::sqrt(2)) / 2
                           : (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
  return x * share * (std::clamp(up, -limit, limit) + how.up_bias);
}

doubles activated(const doubles& x, int columns, const ww::expert_activation& how,
                  const std::vector<bool>& is_skipped) {
  doubles result(x.size() / 2, 5.0);
  for (std::size_t i = 0; i < result.size(); ++i) {
    const std::size_t gate = how.is_interleaved ? 2 * i : i / columns * columns + i;
    if (!is_skipped[i / columns])
      result[i] = activated(x[gate], x[gate + (how.is_interleaved ? 1 : columns)], how);
  }
  return result;
}

/// GELU's absolute error, times the largest factor that the tests give it.
constexpr double activation_error = 2e-5;

TYPED_TEST(moe_rows_of, are_activated_where_they_are_listed) {
  const ww::expert_activation kinds[] = {{},
                                         ww::gpt_oss_activation,
                                         {ww::gating::silu, 2},
                                         {ww::gating::gelu},
                                         {ww::gating::gelu_tanh, 3, 1, 0, true}};
  for (const test::shape& s : token_shapes()) {
    doubles x = test::random_values<TypeParam>(2 * s.size(), 1, 4);
    x.front() = x.back() = test::nan;
    const device_matrix<TypeParam> in(s.rows, 2 * s.columns, s.in, x);
    const std::vector<int> places = random_places(s.rows, s.rows, s.columns);
    const device_buffer<int> given(places);
    for (const ww::expert_activation& how : kinds) {
      SCOPED_TRACE(testing::Message() << s << ", activation " << &how - kinds);
      const device_matrix<TypeParam> out(s.rows, s.columns, s.out, doubles(s.size(), 5.0));
      check(ww::moe_activation(out.view(), in.view(), ww::matrix{given.data(), s.rows, 1}, how, nullptr));
      EXPECT_TRUE(test::close<TypeParam>(
          out.read(), activated(x, s.columns, how, rows_not_among(places, s.rows)), activation_error));
    }
  }
}

TEST(moe_activation, quantises_only_the_first_rows_of_each_expert) {
  // With so many experts, a block takes several of an expert's rows.
  for (const int experts : {4, 1500}) {
    const int height = 5, columns = experts == 4 ? 384 : 8;
    const test::shape s{experts * height, columns};
    std::vector<std::int64_t> counts(experts);
    counts[0] = 4;
    counts[1] = -3;
    counts[experts - 1] = 1LL << 32;
    std::vector<bool> is_skipped(s.rows);
    for (int row = 0; row < s.rows; ++row) is_skipped[row] = row % height >= counts[row / height];
    const doubles x = test::random_values<bf16>(2 * s.size(), 1, 4);
    std::vector<bf16> narrow(x.size());
    std::transform(x.begin(), x.end(), narrow.begin(), test::from_double<bf16>);
    const device_buffer<bf16> in(narrow);
    const device_buffer<std::int64_t> given(counts);
    const test::block_scaled<fp8, ww::packed_group_scales> out(s, {}, experts);
    check(ww::moe_activation_fp8(out.values(), out.scales(), ww::matrix{in.data(), s.rows, 2 * columns},
                                 {given.data(), experts}, ww::gpt_oss_activation, nullptr));
    out.expect(activated(x, columns, ww::gpt_oss_activation, is_skipped), activation_error, is_skipped);
  }
}

TYPED_TEST(moe_rows_of, are_summed_back_into_tokens) {
  using T = TypeParam;
  int turn = 0;
  for (const test::shape& s : token_shapes()) {
    for (const int k : {1, 8, 11}) {
      SCOPED_TRACE(testing::Message() << s << ", k " << k);
      const bool has_places = ++turn % 4 != 0, has_shared = turn % 5 != 0,
                 has_shared_weights = has_shared && turn % 2 == 0;
      const int rows = s.rows * k;
      std::vector<int> places = random_places(rows, rows, turn);
      if (!has_places) std::iota(places.begin(), places.end(), 0);
      const doubles x = test::random_values<T>(s.size() * k, 1), shared = test::random_values<T>(s.size(), 2),
                    shared_weights = test::random_values<float>(s.rows, 3);
      doubles weights = test::random_values<float>(rows, 4), exact(s.size());
      for (std::size_t i = 0; i < exact.size(); ++i) {
        const std::size_t token = i / s.columns;
        for (std::size_t j = token * k; j < (token + 1) * k; ++j) {
          if (!exists(places[j], rows)) weights[j] = test::nan;
          exact[i] +=
              exists(places[j], rows) ? 2.5 * weights[j] * x[places[j] * s.columns + i % s.columns] : 0;
        }
        exact[i] += has_shared ? shared[i] * (has_shared_weights ? shared_weights[token] : 1) : 0;
      }
      const device_matrix<T> in(rows, s.columns, s.in, x), out(s.rows, s.columns, s.out, shared);
      const device_matrix<float> given_weights(s.rows, k, s.in, weights),
          gates(1, s.rows, {}, shared_weights);
      const device_buffer<int> given(places);
      check(ww::moe_combine(
          out.view(), in.view(), has_places ? ww::matrix{given.data(), s.rows, k} : ww::matrix<int>{},
          given_weights.view(),
          {has_shared ? out.view() : ww::matrix<T>{}, has_shared_weights ? gates.view().data : nullptr},
          nullptr, {{}, 2.5F, /*has_constant_routing=*/k % 2 == 0}));
      EXPECT_TRUE(test::close<T>(out.read(), exact, 2e-5));
    }
  }
}

// More than a few tokens take another kernel.
TEST(moe_combine, gives_the_same_bits_in_a_large_batch) {
  const int tokens = 66, k = 2, columns = 1024;
  const device_matrix<bf16> in(tokens * k, columns, {}, test::random_values<bf16>(tokens * k * columns, 1));
  const device_matrix<float> weights(tokens, k, {}, test::random_values<float>(tokens * k, 2));
  const auto first_token = [&](int among) {
    const device_matrix<bf16> out(among, columns);
    check(ww::moe_combine(out.view(), ww::matrix{in.view().data, std::int64_t{among} * k, columns}, {},
                          ww::matrix{weights.view().data, among, k}, {}, nullptr, {{}, 1, true}));
    doubles all = out.read();
    all.resize(columns);
    return all;
  };
  EXPECT_TRUE(test::same(first_token(1), first_token(tokens)));
}

TEST(moe_combine, does_not_read_a_row_whose_weight_is_zero) {
  const device_matrix<float> in(4, 1, {}, {3, test::nan, test::nan, test::infinity}),
      weights(2, 2, {}, {2, 0, 0, 0}), out(2, 1);
  check(ww::moe_combine(out.view(), in.view(), {}, weights.view(), {}, nullptr));
  EXPECT_EQ(out.read(), (doubles{6, 0}));
}

TEST(moe_combine, gives_a_token_the_same_bits_alone_and_at_any_alignment) {
  const int tokens = 5, k = 9, columns = 64;
  const doubles x = test::random_values<float>(tokens * k * columns, 1),
                weights = test::random_values<float>(tokens * k, 2);
  const auto first_token = [&](int among, test::placement where) {
    const device_matrix<float> in(among * k, columns, where, x), given(among, k, {}, weights),
        out(among, columns);
    check(ww::moe_combine(out.view(), in.view(), {}, given.view(), {}, nullptr));
    doubles all = out.read();
    all.resize(columns);
    return all;
  };
  EXPECT_TRUE(test::same(first_token(1, {1, 0}), first_token(tokens, {})));
}

TEST(moe_rows, refuse_bad_arguments_and_write_nothing) {
  using test::refused;
  const device_matrix<bf16> tokens(2, 32), rows(4, 32), wide(4, 64);
  const device_matrix<float> weights(2, 2);
  const device_buffer<int> integers(4);
  const ww::matrix places{integers.data(), 2, 2};
  EXPECT_TRUE(refused(ww::moe_scatter(wide.view(), tokens.view(), places, nullptr), "differ in length"));
  EXPECT_TRUE(refused(ww::moe_scatter(rows.view(), tokens.view(), {integers.data(), 4, 1}, nullptr),
                      "a row for each token"));

  const auto activate = [&](const ww::valid_rows& valid, const ww::expert_activation& how) {
    return ww::moe_activation(rows.view(), wide.view(), valid, how, nullptr);
  };
  EXPECT_TRUE(refused(ww::moe_activation(rows.view(), rows.view(), places, {}, nullptr), "twice as long"));
  EXPECT_TRUE(refused(ww::moe_activation(tokens.view(), wide.view(), places, {}, nullptr), "row counts"));
  EXPECT_TRUE(refused(activate({integers.data(), 3}, {}), "does not divide"));
  const test::block_scaled<fp8, ww::mx_scales> tiled({128, 32});
  const device_matrix<bf16> tall(128, 64);
  EXPECT_TRUE(refused(
      ww::moe_activation_fp8(tiled.values(), tiled.scales(), tall.view(), {integers.data(), 4}, {}, nullptr),
      "a multiple of 128"));
  EXPECT_TRUE(refused(activate({nullptr, 2}, {}), "null"));
  EXPECT_TRUE(refused(activate(places, {ww::gating::none}), "not silu"));
  EXPECT_TRUE(refused(activate(places, {ww::gating::silu, NAN}), "not positive"));
  EXPECT_TRUE(refused(activate(places, {ww::gating::gelu, 7, 1.702F}), "only silu"));

  const auto combine = [&](const ww::matrix<bf16>& in, const ww::matrix<const int>& from,
                           const ww::shared_expert<bf16>& shared) {
    return ww::moe_combine(tokens.view(), in, from, weights.view(), shared, nullptr);
  };
  EXPECT_TRUE(refused(combine(wide.view(), places, {}), "differ in length"));
  EXPECT_TRUE(refused(combine(rows.view(), places.slice(0, 1), {}), "differ in shape"));
  EXPECT_TRUE(refused(combine({rows.view().data, 3, 32}, {}, {}), "one for each weight"));
  EXPECT_TRUE(refused(combine(rows.view(), places, {rows.view()}), "differ in shape"));
  EXPECT_TRUE(refused(combine(rows.view(), places, {{}, weights.view().data}), "but no rows"));
  EXPECT_TRUE(tokens.is_untouched() && rows.is_untouched() && wide.is_untouched());
}

TEST(moe_rows, refuse_overlapping_arguments) {
  using test::only_read, test::written;
  test::expect_overlaps_refused(
      {written(4 * 16), written(16), only_read(2 * 32), only_read(16)}, [](const test::places& at) {
        return ww::moe_scatter_fp8(at[0].as<fp8>(4, 16), ww::row_scales{at[1]}, at[2].as<bf16>(2, 16),
                                   at[3].as<int>(2, 2), nullptr);
      });
  test::expect_overlaps_refused({written(2 * 32), only_read(2 * 64), only_read(8)},
                                [](const test::places& at) {
                                  return ww::moe_activation(at[0].as<bf16>(2, 16), at[1].as<bf16>(2, 32),
                                                            {at[2].as<int>(1, 2).data, 2}, {}, nullptr);
                                });
  test::expect_overlaps_refused(
      {written(64), only_read(128), only_read(16), only_read(16), only_read(64), only_read(8)},
      [](const test::places& at) {
        return ww::moe_combine(at[0].as<bf16>(2, 16), at[1].as<bf16>(4, 16), at[2].as<int>(2, 2),
                               at[3].as<float>(2, 2), {at[4].as<bf16>(2, 16), at[5]}, nullptr);
      });
}

}  // namespace
