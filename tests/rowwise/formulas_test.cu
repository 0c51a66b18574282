#include <numeric>

#include <unistd.h>

#include <warpwise/rowwise.cuh>

#include "kernels/quantized.hpp"

namespace ww = warpwise;
using bf16 = __nv_bfloat16;
using test::device_matrix;
using test::doubles;

// Extended lambdas cannot stand in a test's body, which is a private function.
namespace formulas {

/// The launcher hears of `in` alone.
ww::status add_norm_quantize(ww::matrix<__nv_fp8_e4m3> out, ww::matrix<float> scales,
                             ww::matrix<bf16> residual, ww::matrix<bf16> in, const float* weights) {
  return ww::for_each_row(in, nullptr, [=] __device__(auto row) {
    auto x = row.load(in) + row.load(residual);
    x = row.store(residual, x);
    const auto y = x * rsqrtf(row.sum(x * x) / row.size() + 1e-3F) * row.load(weights);
    row.store_quantized(out, scales, y);
  });
}

/// Padding would show in each of these, since none is 0 where the input is.
ww::status describe(ww::matrix<float> results, ww::matrix<float> values, int rounds = 3) {
  return ww::for_each_row(values, nullptr, [=] __device__(auto row) {
    if (row.index() % 5 == 3) return;
    const auto x = row.load(values);
    const auto column = ww::map([](int i) { return static_cast<float>(i); }, row.columns());
    const auto [count, top, bottom] =
        row.reduce(ww::tuple{0 * x + 1, x - 100, x + 100}, ww::tuple{ww::op::sum, ww::op::max, ww::op::min});
    // Before the reductions that still need what it overwrites.
    if (row.index() % 2 == 0) row.store(values, x - top + column);
    float limit = 1000;
    for (int i = 0; i < rounds; ++i)
      limit = row.max(ww::map([=](float each) { return each < limit ? each : -1000; }, x));
    const float log_sum = row.log_sum_exp(x);
    if (row.elect()) {
      ww::store(results.row(row.index()), ww::vec<float, 4>{count, bottom, limit, log_sum});
      ww::update(results.row(row.index()) + 4, 1.0F, ww::op::sum, ww::relaxed<ww::scope::device>);
    }
  });
}

}  // namespace formulas

namespace {

TEST(for_each_row, takes_a_lambda_and_matrices_that_its_shape_lacks) {
  for (const test::shape& s : test::row_shapes()) {
    SCOPED_TRACE(s);
    const doubles x = test::random_values<bf16>(s.size(), 1), w = test::random_values<float>(s.columns, 2);
    doubles sums = test::random_values<bf16>(s.size(), 3);
    const device_matrix<bf16> in(s.rows, s.columns, s.in, x),
        residual(s.rows, s.columns, {s.rows % 2, s.rows % 3}, sums);
    const device_matrix<float> weights(1, s.columns, {s.rows % 3, 0}, w);
    const test::quantized<__nv_fp8_e4m3, ww::group_scales> out(s);
    test::check(formulas::add_norm_quantize(out.values(), out.scales().values, residual.view(), in.view(),
                                            weights.view().data));
    for (std::size_t i = 0; i < sums.size(); ++i)
      sums[i] = test::to_double(test::from_double<bf16>(sums[i] + x[i]));
    EXPECT_TRUE(test::same(residual.read(), sums));
    out.expect(test::rms_norm_of(sums, w, 1e-3));
  }
}

void expect_described(const test::shape& s) {
  SCOPED_TRACE(s);
  // Whole numbers of 1/64, so that the sums below are exact.
  doubles x = test::random_values<float>(s.size(), 1);
  for (double& each : x) each = std::round(each * 64) / 64;
  const device_matrix<float> values(s.rows, s.columns, s.in, x), results(s.rows, 8, {}, doubles(s.rows * 8));
  test::check(formulas::describe(results.view(), values.view()));
  doubles expected(s.rows * 8);
  for (int r = 0; r < s.rows; ++r) {
    if (r % 5 == 3) continue;
    double* row = &x[std::size_t{1} * r * s.columns];
    doubles ranked(row, row + s.columns);
    std::sort(ranked.rbegin(), ranked.rend());
    const double sum = std::accumulate(row, row + s.columns, 0.0,
                                       [](double total, double each) { return total + std::exp(each); });
    const double bottom = ranked.back();
    ranked.erase(std::unique(ranked.begin(), ranked.end()), ranked.end());
    const doubles own{static_cast<double>(s.columns), bottom + 100, ranked.size() >= 3 ? ranked[2] : -1000,
                      std::log(sum), 1};
    std::copy(own.begin(), own.end(), &expected[r * 8]);
    for (int c = 0; c < s.columns && r % 2 == 0; ++c)
      row[c] = static_cast<float>(row[c] - (ranked[0] - 100) + c);
  }
  EXPECT_TRUE(test::close<float>(results.read(), expected));
  EXPECT_TRUE(test::same(values.read(), x));
}

TEST(for_each_row, reduces_in_turn_and_at_once_and_lets_rows_differ) {
  for (const test::shape& s : test::row_shapes()) expect_described(s);
}

TEST(for_each_row, gives_the_same_for_rows_that_no_cluster_holds) {
  expect_described({1, 600'000});
  expect_described({2, 300'001});
}

/// Exits with 1 if the kernel stopped. Its message goes where a death test looks.
template <class Launch>
[[noreturn]] void exit_after(Launch launch) {
  dup2(STDERR_FILENO, STDOUT_FILENO);
  test::check(launch());
  const bool stopped = cudaDeviceSynchronize() != cudaSuccess;
  std::fflush(stdout);
  std::exit(stopped ? 1 : 0);
}

/// With two more in the formula.
[[noreturn]] void exit_after_rounds(int rounds) {
  const device_matrix<float> values(1, 600'000, {}, doubles(600'000)), results(1, 8, {}, doubles(8));
  exit_after([&] { return formulas::describe(results.view(), values.view(), rounds); });
}

TEST(for_each_row, stops_at_a_long_rows_33rd_reduction) {
  EXPECT_EXIT(exit_after_rounds(30), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(exit_after_rounds(31), testing::ExitedWithCode(1), "more than 32 reductions");
}

/// It reduces no whole row, so its rows are split among independent blocks.
struct in_groups {
  ww::matrix<__half> values;
  ww::matrix<const int> narrow;
  ww::matrix<const float> per_16;
  ww::matrix<float> per_32;

  template <class Row>
  __device__ void operator()(Row row) const {
    const auto x = row.load(values) + 1;
    const auto extra = ww::map([](int i) { return static_cast<float>(i); }, row.load_raw(narrow));
    row.store(per_32, row.sum(x, ww::groups_of<32>), ww::groups_of<32>);
    row.store(values, row.min(x, ww::groups_of<8>) + row.sum(x, ww::groups_of<128>) +
                          row.load(per_16, ww::groups_of<16>) + extra);
  }
};

doubles small_integers(std::size_t count, unsigned seed) {
  doubles values = test::random_values<float>(count, seed, 3);
  for (double& each : values) each = std::round(each);
  return values;
}

TEST(for_each_row, works_on_groups_and_narrower_matrices) {
  std::vector<test::shape> shapes = test::row_shapes();
  shapes.insert(shapes.end(), {{5, 24}, {40, 48}, {7, 95}, {6, 190}, {3, 380}, {3, 500}, {280, 8192}});
  for (const test::shape& s : shapes) {
    SCOPED_TRACE(s);
    const int sixteenths = (s.columns + 15) / 16, thirty_seconds = (s.columns + 31) / 32,
              some = (s.columns + 1) / 2;
    const doubles x = small_integers(s.size(), 1), extra = small_integers(s.rows * some, 2),
                  terms = small_integers(s.rows * sixteenths, 3);
    const device_matrix<__half> values(s.rows, s.columns, s.in, x);
    const device_matrix<int> narrow(s.rows, some, {}, extra);
    const device_matrix<float> per_16(s.rows, sixteenths, {}, terms), per_32(s.rows, thirty_seconds, s.out);
    test::check(ww::for_each_row(ww::shape_of(values.view()).with(narrow.view()), nullptr,
                                 in_groups{values.view(), narrow.view(), per_16.view(), per_32.view()}));

    doubles expected, expected_sums;
    for (int r = 0; r < s.rows; ++r) {
      const auto start = [&](int column) { return x.begin() + r * s.columns + std::min(column, s.columns); };
      const auto sum = [&](int first, int size) {
        return std::accumulate(start(first), start(first + size), 0.0) +
               static_cast<double>(start(first + size) - start(first));
      };
      double sum_of_128 = 0;
      for (int c = 0; c < s.columns; ++c) {
        if (c % 32 == 0) expected_sums.push_back(sum(c, 32));
        if (c % 128 == 0) sum_of_128 = sum(c, 128);
        expected.push_back(*std::min_element(start(c & -8), start((c & -8) + 8)) + 1 + sum_of_128 +
                           terms[r * sixteenths + c / 16] + (c < some ? extra[r * some + c] : 0));
      }
    }
    EXPECT_TRUE(test::same(values.read(), expected));
    EXPECT_TRUE(test::same(per_32.read(), expected_sums));
  }
}

struct to_both {
  ww::matrix<float> first, second;

  template <class Row>
  __device__ void operator()(Row row) const {
    const auto x = row.load(first);
    row.store(first, -x);
    row.store(second, 2 * x);
  }
};

TEST(for_each_row, stores_short_rows_twice) {
  doubles x = test::random_values<float>(100 * 7, 1), negated, doubled;
  const device_matrix<float> first(100, 7, {1, 0}, x), second(100, 7);
  test::check(
      ww::for_each_row(ww::row_shape<float, 8>(100, 7), nullptr, to_both{first.view(), second.view()}));
  for (const double each : x) {
    negated.push_back(-each);
    doubled.push_back(2 * each);
  }
  EXPECT_TRUE(test::same(first.read(), negated));
  EXPECT_TRUE(test::same(second.read(), doubled));
}

TEST(for_each_row, refuses_a_bad_shape_and_launches_nothing) {
  const device_matrix<float> memory(4, 9);
  const ww::matrix<float> values = memory.view();
  const auto run = [&](const auto& shape) {
    return ww::for_each_row(shape, nullptr, to_both{values, values});
  };
  using short_rows = ww::row_shape<float, 8>;
  EXPECT_TRUE(test::refused(run(short_rows(4, 9)), "MostColumns"));
  EXPECT_TRUE(test::refused(run(short_rows(-1, 8)), "negative"));
  EXPECT_TRUE(test::refused(run(short_rows(1, 1LL << 31)), "2^30"));
  EXPECT_TRUE(test::refused(run(short_rows(1LL << 50, 8)), "too large for one launch"));
  EXPECT_TRUE(test::refused(run(short_rows(4, 8).with(static_cast<float*>(nullptr))), "null"));
  EXPECT_TRUE(test::refused(run(short_rows(4, 8).requiring(ww::require_that(false, "mine"))), "mine"));
  EXPECT_TRUE(test::refused(run(ww::shape_of(values, values.slice(0, 8))), "differ in shape"));
  const ww::matrix<float> left = values.slice(0, 8), right = values.slice(1, 8);
  EXPECT_TRUE(test::refused(run(ww::shape_of(left, ww::matrix<const float>(right))), "overlaps"));
  EXPECT_TRUE(test::refused(run(ww::shape_of(left, values.row(3))), "overlaps"));
  EXPECT_TRUE(test::refused(run(ww::shape_of(left).beside(left)), "overlaps"));
  auto crowded = ww::shape_of(left);
  for (int i = 0; i < 16; ++i) crowded = crowded.with(left);
  EXPECT_TRUE(test::refused(run(crowded), "more than 16"));
  EXPECT_TRUE(run(short_rows(0, 8)).ok() && run(short_rows(4, 0)).ok());
  EXPECT_TRUE(memory.is_untouched());
}

enum class step { copy, reload, reload_shifted, reload_ahead, store_groups, load_groups, quantize };

/// All in one formula, since each takes seconds to compile.
struct chosen_step {
  step chosen;
  ww::matrix<float> out, in;
  ww::matrix<__nv_fp8_e4m3> narrow{};

  template <class Row>
  __device__ void operator()(Row row) const {
    const auto x = row.load(in);
    switch (chosen) {
      case step::copy: row.store(out, x); break;
      case step::reload:
        row.store(out, x);
        row.store(in, x / row.mean(row.load(out)));
        break;
      case step::reload_shifted:
        row.store(out, x);
        row.store(in, row.load(out.row(row.index()) + 1, row.size() - 1));
        break;
      case step::reload_ahead: {
        const auto old = row.load_ahead(out.row(row.index()));
        row.store(out, x);
        const float sum = row.sum(x);
        row.store(in, sum * old());
        break;
      }
      case step::store_groups: row.store(out, x, ww::groups_of<8>); break;
      case step::load_groups: row.store(in, row.load(out, ww::groups_of<8>)); break;
      case step::quantize:
        row.store_quantized(narrow, ww::group_scales{out, {}, ww::scale_layout::column_major}, x);
        break;
    }
  }
};

template <class Shape>
void expect_stop(const Shape& shape, const chosen_step& formula, const char* message) {
  EXPECT_EXIT(exit_after([&] { return ww::for_each_row(shape, nullptr, formula); }),
              testing::ExitedWithCode(1), message);
}

TEST(for_each_row, stops_a_load_of_what_it_stored_at_every_length) {
  for (const int columns : {100, 300'000}) {
    const device_matrix<float> out(1, columns), in(1, columns);
    for (const step each : {step::reload, step::reload_shifted, step::reload_ahead})
      expect_stop(in.view(), {each, out.view(), in.view()}, "loads what it has stored");
  }
}

struct in_mxfp8 {
  ww::matrix<__nv_fp8_e4m3> out;
  ww::mx_scales scales;
  ww::matrix<const float> in;

  template <class Row>
  __device__ void operator()(Row row) const {
    row.store_quantized(out, scales, row.load(in));
  }
};

TEST(for_each_row, stops_at_tiled_scales_that_lack_their_padding) {
  const device_matrix<float> in(2, 32);
  const device_matrix<__nv_fp8_e4m3> out(2, 32);
  const test::device_buffer<ww::ue8m0> scales(2 * 4);
  const in_mxfp8 formula{out.view(), {{scales.data(), 2, 4}}, in.view()};
  EXPECT_EXIT(exit_after([&] { return ww::for_each_row(ww::row_shape<float, 32>(2, 32), nullptr, formula); }),
              testing::ExitedWithCode(1), "scales that do not suit its shape");
}

TEST(for_each_row, stops_at_a_matrix_of_another_shape) {
  const char* message = "do not match its shape";
  const device_matrix<float> in(2, 200), fewer(1, 200), narrower(2, 100), wider(2, 300), few_groups(2, 24),
      few_scales(1, 2);
  const device_matrix<__nv_fp8_e4m3> narrow(2, 200);
  for (const auto* other : {&fewer, &narrower, &wider})
    expect_stop(in.view(), {step::copy, other->view(), in.view()}, message);
  expect_stop(in.view(), {step::copy, in.view(), narrower.view()}, message);
  const device_matrix<float> long_row(1, 300'000);
  expect_stop(long_row.view(), {step::reload, fewer.view(), long_row.view()}, message);
  expect_stop(ww::shape_of(in.view()).with(wider.view()), {step::copy, wider.view().slice(0, 7), in.view()},
              message);
  expect_stop(in.view(), {step::store_groups, few_groups.view(), in.view()}, message);
  expect_stop(in.view(), {step::load_groups, few_groups.view(), in.view()}, message);
  expect_stop(in.view(), {step::quantize, few_scales.view(), in.view(), narrow.view()}, message);
}

TEST(for_each_row, stays_within_a_declared_matrix_of_another_shape) {
  const device_matrix<float> in(2, 200, {}, doubles(400, 448));
  const device_matrix<__nv_fp8_e4m3> narrow(2, 200);
  const auto written_by = [&](step chosen, int rows, int columns) {
    const device_matrix<float> out(rows, columns, {0, 1}, doubles(rows * columns));
    test::check(ww::for_each_row(ww::shape_of(in.view()).with(out.view()), nullptr,
                                 chosen_step{chosen, out.view(), in.view(), narrow.view()}));
    const doubles all = out.read();
    return std::count_if(all.begin(), all.end(), [](double each) { return each != 0; });
  };
  EXPECT_EQ(written_by(step::copy, 1, 200), 200);
  EXPECT_EQ(written_by(step::copy, 2, 100), 200);
  EXPECT_EQ(written_by(step::copy, 3, 300), 400);
  EXPECT_EQ(written_by(step::store_groups, 1, 24), 24);
  EXPECT_EQ(written_by(step::quantize, 1, 1), 1);
}

struct from_table {
  ww::matrix<float> values;
  const float* table;

  template <class Row>
  __device__ void operator()(Row row) const {
    const auto entries = ww::map([&](int column) { return table[column]; }, row.columns());
    // A GPU seldom notices a read just past the table.
    for (const int column : row.columns())
      if (column < 0 || column >= row.size()) __trap();
    const auto x = row.load(values);
    row.store(values, x - row.mean(x) + entries);
  }
};

// The rows are constant, and their sums exact, so the mean must be too.
TEST(for_each_row, gives_columns_that_are_safe_as_indices_and_an_exact_mean) {
  for (const test::shape& s : test::row_shapes()) {
    SCOPED_TRACE(s);
    const doubles entries = test::random_values<float>(s.columns, 1);
    const device_matrix<float> values(s.rows, s.columns, s.in, doubles(s.size(), 7)),
        table(1, s.columns, {}, entries);
    test::check(ww::for_each_row(values.view(), nullptr, from_table{values.view(), table.view().data}));
    doubles expected;
    for (int row = 0; row < s.rows; ++row) expected.insert(expected.end(), entries.begin(), entries.end());
    EXPECT_TRUE(test::same(values.read(), expected));
  }
}

}  // namespace
