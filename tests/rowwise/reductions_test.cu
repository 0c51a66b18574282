// The reductions of a formula give right results, and the same bits for a row in any batch and at any alignment.
#include <numeric>

#include <warpwise/rowwise.cuh>

#include "kernels/device_matrix.hpp"

namespace ww = warpwise;
using test::device_matrix;
using test::doubles;

namespace {

enum result {
  plain_sum,
  mean_square,
  log_sum_exp,
  two_norm,
  top_value,
  its_column,
  least_column,
  group_sums,
  result_count
};

/// Only one row does any work, so that a batch can be large enough for every choice of the launcher.
template <class T, bool HasGroups>
struct summarise_one_row {
  ww::matrix<const T> values;
  std::int64_t chosen;
  float* results;

  template <class Row>
  __device__ void operator()(Row row) const {
    if (row.index() != chosen) return;
    const auto x = row.load(values) * 0.7F;
    ww::vec<float, result_count> all{};
    if constexpr (HasGroups) {
      all[group_sums] = row.sum(row.sum(x, ww::groups_of<64>) * x);
    } else {
      const auto top = row.arg_max(x);
      all = {row.sum(x),
             row.mean_square(x),
             row.log_sum_exp(x),
             row.reduce(ww::abs(x), [](float a, float b) { return sqrtf(fmaf(a, a, 0) + fmaf(b, b, 0)); }),
             top.value,
             static_cast<float>(top.index),
             static_cast<float>(row.arg_min(x).index)};
    }
    if (row.elect()) ww::store(results, all);
  }
};

/// The row is one of `rows`, which all lie in the same memory, `offset` elements past an aligned address.
template <class T, bool HasGroups>
doubles summarise(const doubles& row, int rows, int offset) {
  const int columns = static_cast<int>(row.size());
  const device_matrix<T> memory(1, columns, {offset, 0}, row);
  const device_matrix<float> results(1, result_count);
  const ww::matrix<const T> values{memory.view().data, rows, columns, 0};
  test::check(ww::for_each_row(ww::shape_of(values).and_no_other(), nullptr,
                               summarise_one_row<T, HasGroups>{values, rows / 2, results.view().data}));
  return results.read();
}

doubles exact_summary(doubles row, bool has_groups) {
  for (double& each : row) each = static_cast<float>(each) * 0.7F;
  doubles all(result_count);
  if (has_groups) {
    for (std::size_t first = 0; first < row.size(); first += 64)
      all[group_sums] +=
          std::pow(std::accumulate(&row[first], row.data() + std::min(first + 64, row.size()), 0.0), 2);
    return all;
  }
  for (const double each : row) {
    all[plain_sum] += each;
    all[two_norm] += each * each;
    all[log_sum_exp] += std::exp(each);
  }
  all[mean_square] = all[two_norm] / static_cast<double>(row.size());
  all[two_norm] = std::sqrt(all[two_norm]);
  all[log_sum_exp] = std::log(all[log_sum_exp]);
  const auto top = std::max_element(row.begin(), row.end());
  all[top_value] = *top;
  all[its_column] = static_cast<double>(top - row.begin());
  all[least_column] = static_cast<double>(std::min_element(row.begin(), row.end()) - row.begin());
  return all;
}

template <class T, bool HasGroups>
void expect_same_bits(int columns, std::mt19937& random) {
  SCOPED_TRACE(columns);
  doubles row = test::random_values<T>(columns, random());
  // A positive mean keeps the sums from cancelling, so that a relative error can be asked of them.
  for (double& each : row) each = test::to_double(test::from_double<T>(each + 3));
  const doubles alone = summarise<T, HasGroups>(row, 1, 0);
  EXPECT_TRUE(test::close<float>(alone, exact_summary(row, HasGroups)));
  const int beyond_short_launch = (33 << 20) / (columns * static_cast<int>(sizeof(T)));
  for (const int rows : {3, 9 + static_cast<int>(random() % 40), std::min(beyond_short_launch, 1100)}) {
    SCOPED_TRACE(rows);
    EXPECT_EQ((summarise<T, HasGroups>(row, rows, 0)), alone);
    if (rows < 100)
      EXPECT_EQ((summarise<T, HasGroups>(row, rows, 1 + static_cast<int>(random() % 3))), alone);
  }
}

/// A length of whole pieces and an odd one, between each two numbers of pieces at which the launcher chooses differently.
template <class T, bool HasGroups>
void expect_same_bits_at_any_length(unsigned seed) {
  constexpr int width = 16 / sizeof(T);
  const std::vector bounds{0, 1, 2, 8, 32, 64, 112, 768, 1024, 2048, 4096};
  std::mt19937 random(seed);
  for (std::size_t i = 1; i < bounds.size(); ++i) {
    const int whole = width * (bounds[i - 1] + 1 + static_cast<int>(random() % (bounds[i] - bounds[i - 1])));
    expect_same_bits<T, HasGroups>(whole, random);
    expect_same_bits<T, HasGroups>(whole - 1 - static_cast<int>(random() % (width - 1)), random);
  }
}

TEST(a_rows_bits, do_not_depend_on_its_batch) { expect_same_bits_at_any_length<__nv_bfloat16, false>(1); }

TEST(a_rows_bits, do_not_depend_on_its_batch_in_groups) { expect_same_bits_at_any_length<float, true>(2); }

TEST(a_rows_bits, do_not_depend_on_its_batch_if_it_is_long) {
  std::mt19937 random(3);
  for (const int columns : {151'936, 280'000}) expect_same_bits<float, true>(columns, random);
  expect_same_bits<__nv_bfloat16, false>(50'257, random);
}

TEST(a_rows_bits_soak, do_not_depend_on_its_batch) {
  for (unsigned seed = 10; seed < 30; ++seed) {
    expect_same_bits_at_any_length<__nv_bfloat16, false>(seed);
    expect_same_bits_at_any_length<float, true>(seed);
    std::mt19937 random(seed);
    expect_same_bits<__nv_bfloat16, false>(8 * static_cast<int>(4096 + random() % 100'000), random);
  }
}

TEST(arg_max, takes_the_lowest_column_of_a_tie_and_skips_nan) {
  for (const int columns : {5, 100, 3000, 40'000}) {
    SCOPED_TRACE(columns);
    doubles row(columns, test::nan);
    doubles all = summarise<__nv_bfloat16, false>(row, 1, 0);
    EXPECT_TRUE(std::isnan(all[top_value]));
    EXPECT_EQ(all[its_column], 0);
    row[1] = -1;
    row[2] = -0.0;
    row[columns - 2] = -1;
    row[columns - 1] = 0;
    all = summarise<__nv_bfloat16, false>(row, 1, 0);
    EXPECT_EQ((doubles{all[top_value], all[its_column], all[least_column]}), (doubles{0, 2, 1}));
  }
}

}  // namespace
