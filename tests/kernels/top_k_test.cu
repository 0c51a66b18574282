#include <functional>

#include <warpwise/kernels/top_k.cuh>

#include "kernels/device_matrix.hpp"
#include "kernels/overlap.hpp"
#include "support/patterns.hpp"
#include "support/runtime.hpp"

namespace ww = warpwise;
using test::device_matrix;
using test::doubles;

namespace {

/// Row i has pattern `first + i`.
template <class T>
doubles rows_of(const test::shape& s, int first, unsigned seed) {
  doubles all;
  for (int row = 0; row < s.rows; ++row) {
    const auto kind = static_cast<test::pattern>((first + row) % test::pattern_count);
    for (const double x : test::row_of(kind, s.columns, seed + row))
      all.push_back(test::to_double(test::from_double<T>(x)));
  }
  return all;
}

bool has_same_bits(double a, double b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

template <class T>
void expect_top_k(const test::shape& s, int k, bool sorted, const doubles& x,
                  const std::vector<int>& lengths = {}) {
  SCOPED_TRACE(testing::Message() << s << ", k " << k << (sorted ? ", sorted" : ""));
  const device_matrix<T> logits(s.rows, s.columns, s.in, x), values(s.rows, k, s.out);
  const device_matrix<int> indices(s.rows, k, {s.out.gap, s.out.offset});
  const test::device_buffer<int> device_lengths(lengths);
  ww::top_k_options options;
  options.sorted = sorted;
  if (!lengths.empty()) options.lengths = device_lengths.data();
  test::check(ww::top_k(values.view(), indices.view(), logits.view(), nullptr, options));

  const doubles all_values = values.read(), all_indices = indices.read();
  for (std::size_t row = 0; row < static_cast<std::size_t>(s.rows); ++row) {
    const double* in = x.data() + row * s.columns;
    std::vector<int> expected =
        test::ranking(in, lengths.empty() ? s.columns : std::clamp(lengths[row], 0, s.columns));
    const int found = std::min(k, static_cast<int>(expected.size()));
    expected.resize(k, -1);
    const std::vector<int> columns(&all_indices[row * k], &all_indices[row * k] + k);
    std::vector<int> actual = columns;
    if (!sorted) {
      std::sort(actual.begin(), actual.begin() + found);
      std::sort(expected.begin(), expected.begin() + found);
    }
    ASSERT_TRUE(test::same(actual, expected)) << "row " << row;
    for (int i = 0; i < k; ++i)
      ASSERT_TRUE(has_same_bits(all_values[row * k + i], i < found ? in[columns[i]] : -test::infinity))
          << row << ", " << i;
  }
}

template <class T>
void expect_every_pattern(int columns, int k, bool sorted, test::placement in = {}) {
  const test::shape s{test::pattern_count, columns, in, {k % 3, k % 2}};
  expect_top_k<T>(s, k, sorted, rows_of<T>(s, 0, columns + k));
}

template <class T>
void expect_random_shapes(int cases, int most_rows, int most_columns) {
  std::mt19937 random(sizeof(T) + cases);
  const auto up_to = [&](int most) {
    return static_cast<int>(std::pow(most + 1, std::uniform_real_distribution<>()(random)));
  };
  for (int i = 0; i < cases; ++i) {
    const test::shape s{up_to(most_rows),
                        i % 2 == 0 ? up_to(most_columns) : most_columns - up_to(most_columns / 2),
                        {up_to(9) - 1, up_to(9) - 1}};
    const int k = i % 3 == 0 ? std::min(s.columns, 2049 - up_to(2048)) : up_to(std::min(s.columns, 2048));
    expect_top_k<T>(s, k, random() % 2 == 0, rows_of<T>(s, i, random()));
  }
}

template <class T>
class top_k_of : public testing::Test {};
TYPED_TEST_SUITE(top_k_of, test::float_types);

TYPED_TEST(top_k_of, short_rows) {
  expect_every_pattern<TypeParam>(1, 1, true);
  expect_every_pattern<TypeParam>(37, 37, false, {1, 0});
  expect_every_pattern<TypeParam>(1000, 8, true);
}

TYPED_TEST(top_k_of, a_few_of_many) { expect_every_pattern<TypeParam>(20000, 50, true); }

TYPED_TEST(top_k_of, random_shapes) { expect_random_shapes<TypeParam>(6, 3, 12000); }

TEST(top_k, many_of_many) {
  expect_every_pattern<float>(16001, 2048, false);
  expect_every_pattern<__nv_bfloat16>(12000, 600, true);
}

// With so few rows, each has a cluster. Unsorted, the blocks keep their candidates to themselves.
TEST(top_k, many_of_one_long_row) {
  for (const int columns : {16384, 70001, 180000}) {
    const test::shape s{1, columns};
    for (int kind = 0; kind < test::pattern_count; ++kind)
      expect_top_k<__half>(s, 2048, kind % 3 == 0, rows_of<__half>(s, kind, 2));
  }
  expect_top_k<float>({1, 152000}, 2000, true, rows_of<float>({1, 152000}, 0, 3));
}

/// Marks the pieces that `top_k` samples, so that a row can be made to mislead it.
template <int Pieces>
__global__ void mark_sample(float* row, int length, float value) {
  using namespace ww::kernels::detail;
  for (const int first : sampled_pieces<Pieces, logit_row<float>>(length))
    for (int i = 0; i < 4; ++i) atomicExch(row + first + i, value + static_cast<float>(first + i));
}

// A floor that is too high leaves too few candidates, and one that is too low more than fit.
TEST(top_k, is_exact_when_its_sample_misleads) {
  for (const int columns : {16384, 40000, 170000}) {
    for (const float value : {100.0F, -1e6F}) {
      const test::shape s{1, columns};
      const device_matrix<float> row(1, columns, {}, rows_of<float>(s, 0, 6));
      const auto mark = columns < 100000 ? mark_sample<1> : mark_sample<4>;
      mark<<<1, ww::kernels::detail::selecting_threads>>>(row.view().data, columns, value);
      for (const bool sorted : {false, true}) expect_top_k<float>(s, 2000, sorted, row.read());
    }
  }
}

TEST(top_k, rows_that_make_a_floor_hard_to_guess) {
  const test::shape s{1, 33000};
  const doubles noise = rows_of<float>(s, 0, 8);
  const std::function<double(int)> rows[] = {
      [&](int i) { return noise[i] / 2 - 1.1 * std::log1p(i); },
      [&](int i) { return std::exp(noise[i] - 20); }, [&](int i) { return 1e6 + noise[i]; },
      [&](int i) { return noise[i] * 1e-41; }, [&](int i) { return noise[i] * 2e37; },
      [&](int i) { return i % 997 == 0 ? test::infinity : noise[i]; },
      [&](int i) { return i % 41 == 0 ? noise[i] : -1e30; },
      [&](int i) { return i % 400 == 0 ? noise[i]
                          : i % 2 == 0 ? -test::infinity
                                       : test::nan; },
      [&](int i) { return noise[i] > 7 ? noise[i]
                          : i % 2 == 0 ? 0.0
                                       : -0.0; },
      // All of the best are in one block's part of the row.
      [&](int i) { return noise[i] + (i / 32 % 8 == 3 ? 50 : 0); }};
  for (const auto& value_at : rows) {
    doubles x(s.columns);
    for (int i = 0; i < s.columns; ++i) x[i] = static_cast<float>(value_at(i));
    expect_top_k<float>(s, 40, true, x);
    expect_top_k<float>(s, 600, false, x);
  }
}

TEST(top_k, gives_the_slots_of_a_paged_cache) {
  const test::shape s{3, 9000};
  constexpr int k = 300, page_size = 48, pages = 180;
  const doubles x = rows_of<float>(s, 0, 9);
  std::vector<std::int64_t> table(std::size_t{3} * pages);
  for (std::size_t i = 0; i < table.size(); ++i) table[i] = static_cast<std::int64_t>(i * 37 % 1009);
  // Pages that are missing, or whose slots no int can hold. The last 360 columns have no page either.
  for (int i = 0; i < pages; i += 9) table[i] = i % 2 == 0 ? -1 : std::int64_t{1} << (26 + i % 4 * 4);
  const std::vector<int> lengths{9000, 200, 8000};
  const device_matrix<float> logits(s.rows, s.columns, {}, x);
  const device_matrix<int> slots(s.rows, k);
  const test::device_buffer<std::int64_t> device_table(table);
  const test::device_buffer<int> device_lengths(lengths);
  ww::top_k_options options;
  options.lengths = device_lengths.data();
  options.page_table = ww::matrix{device_table.data(), s.rows, pages};
  options.page_size = page_size;
  doubles expected;
  for (std::size_t row = 0; row < lengths.size(); ++row) {
    std::vector<int> columns = test::ranking(&x[row * s.columns], lengths[row]);
    columns.resize(k, -1);
    for (const int column : columns) {
      const std::int64_t page =
          column >= 0 && column < pages * page_size ? table[row * pages + column / page_size] : -1;
      expected.push_back(
          page < 0 || page > 1009 ? -1 : static_cast<double>(page * page_size + column % page_size));
    }
  }
  test::check(ww::top_k({}, slots.view(), logits.view(), nullptr, options));
  EXPECT_EQ(slots.read(), expected);

  options.sorted = false;
  test::check(ww::top_k({}, slots.view(), logits.view(), nullptr, options));
  const doubles unsorted = slots.read();
  for (std::ptrdiff_t first = 0; first < std::ptrdiff_t{3} * k; first += k)
    EXPECT_TRUE(std::is_permutation(unsorted.begin() + first, unsorted.begin() + first + k,
                                    expected.begin() + first));

  options.page_size = 0;
  EXPECT_STREQ(ww::top_k({}, slots.view(), logits.view(), nullptr, options).message(),
               "the page size is less than 1");
  options.page_size = 2;
  options.page_table.rows = 2;
  EXPECT_FALSE(ww::top_k({}, slots.view(), logits.view(), nullptr, options).ok());
  options.page_table = ww::matrix<int>{};
  EXPECT_STREQ(ww::top_k({}, slots.view(), logits.view(), nullptr, options).message(),
               "there is a page size, but no page table");
}

TEST(top_k, rows_whose_best_segments_are_only_partly_full) {
  const test::shape s{1, 100000};
  const doubles noise = rows_of<float>(s, 0, 4), rising = rows_of<float>(s, 2, 4);
  const std::function<double(int)> rows[] = {
      [&](int i) { return i % 3 == 0 ? rising[i] : -20; },
      [&](int i) { return static_cast<float>(noise[i] + 30 * std::sin(i * 1e-3)); },
      [&](int i) { return i / 1700 == 9 ? 9 : noise[i]; }};
  for (const auto& value_at : rows) {
    doubles x(s.columns);
    for (int i = 0; i < s.columns; ++i) x[i] = value_at(i);
    for (const int k : {100, 2048}) expect_top_k<float>(s, k, true, x);
  }
}

TEST(top_k, a_row_whose_segments_are_longer_than_a_warps_batch) {
  const test::shape s{1, 530000};
  expect_top_k<float>(s, 1, true, rows_of<float>(s, 0, 1));
}

TEST(top_k, lengths_of_rows) {
  const test::shape s{7, 9000};
  for (const bool sorted : {false, true})
    expect_top_k<float>(s, 40, sorted, rows_of<float>(s, 3, 5), {0, 39, -4, 41, 8193, 9001, 1});
  expect_top_k<__half>({2, 5}, 9, true, rows_of<__half>({2, 5}, 0, 1), {5, 3});
}

// vllm#39391
TEST(top_k, a_row_of_nan_gives_its_first_columns) {
  expect_top_k<float>({1, 9000}, 20, true, doubles(9000, test::nan));
}

TEST(top_k, columns_alone_in_a_graph_past_two_to_the_31_elements) {
  const test::distant_rows<__half> logits(3, {1, 3, 2, 6, 5, 7});
  const device_matrix<int> indices(2, 2);
  test::replay(
      1, [&](cudaStream_t stream) { test::check(ww::top_k({}, indices.view(), logits.view(), stream)); });
  EXPECT_EQ(indices.read(), (doubles{1, 2, 2, 0}));
}

TEST(top_k, refuses_bad_arguments_and_writes_nothing) {
  const device_matrix<float> values(2, 2049), logits(2, 3000);
  const device_matrix<int> indices(2, 2049);
  const auto run = [&](int rows, std::int64_t columns, int k, int other_k) {
    return ww::top_k({values.view().data, 2, k}, {indices.view().data, 2, other_k},
                     ww::matrix{logits.view().data, rows, columns}, nullptr);
  };
  EXPECT_TRUE(test::refused(run(2, 3000, 2049, 2049), "k is not"));
  EXPECT_TRUE(test::refused(run(2, 3000, 0, 0), "k is not"));
  EXPECT_TRUE(test::refused(run(2, 4, 8, 8), "more than the number of columns"));
  EXPECT_TRUE(test::refused(run(2, 64, 8, 4), "differ in shape"));
  EXPECT_TRUE(test::refused(run(1, 64, 8, 8), "row counts"));
  EXPECT_TRUE(test::refused(run(2, (1 << 30) + 1, 8, 8), "2^30"));
  EXPECT_TRUE(test::refused(ww::top_k({nullptr, 2, 2049}, indices.view(), logits.view(), nullptr), "null"));
  for (const int k : {4, 16})
    EXPECT_TRUE(ww::top_k({}, {nullptr, 0, k}, ww::matrix<float>{nullptr, 0, 9}, nullptr).ok());
  EXPECT_TRUE(values.is_untouched() && indices.is_untouched());
}

TEST(top_k_soak, every_pattern_and_random_shapes) {
  for (const int columns : {32000, 50257, 151936, 262144}) {
    for (const int k : {1, 50, 700, 2048}) {
      expect_every_pattern<float>(columns, k, k != 2048);
      expect_every_pattern<__nv_bfloat16>(columns, k, k != 700);
    }
  }
  expect_random_shapes<float>(60, 300, 40000);
  expect_random_shapes<__half>(60, 8, 300000);
  expect_every_pattern<float>(3000000, 2048, true);
}

TEST(top_k, refuses_overlapping_arguments) {
  test::expect_overlaps_refused(
      {test::written(32), test::written(32), test::only_read(128), test::only_read(16)},
      [](const test::places& at) {
        return ww::top_k(at[0].as<float>(4, 2), at[1].as<int>(4, 2), at[2].as<float>(4, 8), nullptr,
                         {{}, true, at[3]});
      });
}

}  // namespace
