#include <set>

#include "kernels/overlap.hpp"
#include "kernels/sampling.cuh"
#include "support/runtime.hpp"

namespace ww = warpwise;
using test::device_buffer;
using test::device_matrix;
using test::doubles;
using test::filters;
using test::infinity;

namespace {

struct request {
  doubles logits;
  filters filter;
  std::vector<bool> allowed;
  std::uint64_t seed;
};

struct drawn {
  int token;
  float log_probability;
};

template <class Member>
auto column_of(const std::vector<request>& rows, Member member) {
  std::vector<std::decay_t<decltype(member(rows[0]))>> values(rows.size());
  std::transform(rows.begin(), rows.end(), values.begin(), member);
  return values;
}

/// Gives every setting row by row. But one row alone has its top-k on the host, and no mask unless it needs one, which lets the lean kernel take it.
template <class T>
std::vector<drawn> run(const std::vector<request>& rows, test::placement where = {},
                       bool wants_logarithms = true) {
  const auto count = static_cast<int>(rows.size()), columns = static_cast<int>(rows[0].logits.size()),
             words = columns / 32 + 1;
  doubles all;
  std::vector<std::uint32_t> bits(rows.size() * words, ~0U);
  for (int row = 0; row < count; ++row) {
    all.insert(all.end(), rows[row].logits.begin(), rows[row].logits.end());
    for (std::size_t i = 0; i < rows[row].allowed.size(); ++i)
      if (!rows[row].allowed[i]) bits[i / 32 + std::size_t{1} * row * words] ^= 1U << i % 32;
  }
  const device_matrix<T> logits(count, columns, where, all);
  const device_buffer<std::uint32_t> mask(bits);
  const device_buffer<float> temperatures(
      column_of(rows, [](const request& r) { return r.filter.temperature; })),
      top_ps(column_of(rows, [](const request& r) { return r.filter.top_p; })),
      min_ps(column_of(rows, [](const request& r) { return r.filter.min_p; })), logarithms(count);
  const device_buffer<int> top_ks(column_of(rows, [](const request& r) { return r.filter.top_k; })),
      tokens(count);
  const device_buffer<std::uint64_t> seeds(column_of(rows, [](const request& r) { return r.seed; }));
  ww::sample_settings settings{{mask.data(), count, words},
                               ww::per_row(temperatures.data()),
                               ww::per_row(top_ks.data()),
                               ww::per_row(top_ps.data()),
                               ww::per_row(min_ps.data()),
                               ww::per_row(seeds.data()),
                               5,
                               wants_logarithms ? logarithms.data() : nullptr};
  if (count == 1) settings.top_k = rows[0].filter.top_k;
  if (count == 1 && rows[0].allowed.empty()) settings.allowed = {};
  test::check(ww::sample(tokens.data(), logits.view(), settings, nullptr));
  std::vector<drawn> results;
  const std::vector<float> found = logarithms.read();
  for (const int token : tokens.read()) results.push_back({token, found[results.size()]});
  return results;
}

void expect_possible(const request& asked, drawn result) {
  SCOPED_TRACE(asked.filter);
  const auto is_allowed = [&](std::size_t i) { return asked.allowed.empty() || asked.allowed[i]; };
  doubles row = asked.logits;
  for (std::size_t i = 0; i < row.size(); ++i)
    if (!is_allowed(i) || std::isnan(row[i])) row[i] = -infinity;
  const double maximum = *std::max_element(row.begin(), row.end());
  if (std::isinf(maximum)) {
    std::size_t first = 0;
    while (first < row.size() && (!is_allowed(first) || row[first] != maximum)) ++first;
    EXPECT_EQ(result.token, first % row.size());
    EXPECT_TRUE(std::isnan(result.log_probability));
    return;
  }
  // The kernel's terms are floats, so a token at a filter's very edge may fall on either side.
  filters wider = asked.filter;
  wider.top_p *= 1.00001F;
  wider.min_p *= 0.99999F;
  EXPECT_GT(test::odds_of(row, wider).at(result.token), 0);
  const float temperature = asked.filter.temperature == 0 ? 1 : asked.filter.temperature;
  EXPECT_NEAR(result.log_probability, std::log(test::odds_of(row, {temperature})[result.token]), 2e-5);
}

template <class T>
std::vector<request> random_requests(int rows, int columns, unsigned seed) {
  std::mt19937 random(seed);
  const auto one_of = [&](auto first, auto... others) {
    const decltype(first) all[] = {first, others...};
    return all[random() % std::size(all)];
  };
  std::vector<request> all(rows);
  for (request& each : all) {
    each.logits = test::row_of(static_cast<test::pattern>(random() % test::pattern_count), columns, random());
    for (double& x : each.logits) x = test::to_double(test::from_double<T>(x));
    each.filter = {one_of(0.0F, 0.3F, 1.0F, 1.0F, 1.0F, 4.0F),
                   one_of(0, 0, 0, -1, 1, 7, 50, 600, 2049, 1 << 30), one_of(1.0F, 1.0F, 0.9F, 0.3F, 0.01F),
                   one_of(0.0F, 0.0F, 0.05F, 1.0F)};
    if (const unsigned one_in = one_of(0U, 0U, 2U, 1000U); one_in != 0)
      for (int i = 0; i < columns; ++i) each.allowed.push_back(random() % one_in == 0);
    each.seed = random();
  }
  return all;
}

template <class T>
void expect_possible_tokens(int rows, int columns, test::placement where = {}) {
  SCOPED_TRACE(testing::Message() << rows << " x " << columns);
  const auto requests = random_requests<T>(rows, columns, rows + columns + sizeof(T));
  const auto results = run<T>(requests, where);
  for (int row = 0; row < rows; ++row) expect_possible(requests[row], results[row]);
}

/// Alone, a row has more blocks, and often another kernel. It may also get another alignment, and no sums unless it needs them.
template <class T>
void expect_same_tokens_alone(int rows, int columns) {
  const auto requests = random_requests<T>(rows, columns, 3);
  const auto together = run<T>(requests);
  for (int row = 0; row < std::min(rows, 40); ++row) {
    const bool wants_logarithm = row % 3 == 0;
    const drawn alone = run<T>({requests[row]}, {row % 2 == 0 ? 0 : row % 5, 0}, wants_logarithm)[0];
    EXPECT_EQ(alone.token, together[row].token) << requests[row].filter;
    if (wants_logarithm) expect_possible(requests[row], alone);
  }
}

template <class T>
class sample_of : public testing::Test {};
TYPED_TEST_SUITE(sample_of, test::float_types);

TYPED_TEST(sample_of, random_requests) {
  expect_possible_tokens<TypeParam>(6, 1);
  expect_possible_tokens<TypeParam>(20, 77, {1, 2});
  expect_possible_tokens<TypeParam>(40, 2500);
  expect_possible_tokens<TypeParam>(8, 20001);
}

TEST(sample, gives_a_row_the_same_token_in_any_batch) { expect_same_tokens_alone<float>(20, 17000); }

TEST(sample, from_segments_that_are_longer_than_a_warps_batch) {
  doubles row(1100000, -infinity);
  row[1000700] = row[1001000] = 2;
  row[1000800] = 1;
  const request asked{row, {1, 0, 0.3F}, {}, 1};
  const drawn result = run<float>({asked})[0];
  EXPECT_EQ(result.token, 1000700);
  expect_possible(asked, result);
}

/// The tokens that appear, in a short row and again in one too long to sort.
void expect_tokens(doubles row, const filters& f, const std::set<int>& expected) {
  for (const std::size_t columns : {row.size(), std::size_t{2100}}) {
    row.resize(columns, -infinity);
    const std::vector<int> tokens = test::draw(row, f.settings(), expected.size() == 1 ? 4 : 24);
    EXPECT_EQ(std::set<int>(tokens.begin(), tokens.end()), expected) << f << ", " << columns << " columns";
  }
}

// flashinfer#3774
TEST(sample, keeps_the_first_of_a_tie) {
  const doubles row{std::log(0.4), std::log(0.3), std::log(0.3), -infinity};
  expect_tokens(row, {1, 2}, {0, 1});
  expect_tokens(row, {1, 0, 0.6F}, {0, 1});
  expect_tokens({-0.0, 0.0, -0.0, 0.0}, {1, 0, 0.5F}, {0, 1});
  expect_tokens({1, 3, 3}, {0}, {1});
}

TEST(sample, keeps_exactly_k_of_more_than_it_sorts) {
  doubles row(2600, 0.0);
  row[2599] = 1;
  const std::vector<int> tokens = test::draw(row, filters{1e30F, 2050}.settings(), 40);
  EXPECT_TRUE(
      std::all_of(tokens.begin(), tokens.end(), [](int token) { return token < 2049 || token == 2599; }));
  EXPECT_GT(*std::max_element(tokens.begin(), tokens.end()), 1600);
}

// flashinfer#384
TEST(sample, takes_a_huge_k_for_all_and_always_finds_a_lone_logit) {
  expect_tokens({0, 0, 0}, {1, 1 << 30}, {0, 1, 2});
  expect_tokens({-infinity, test::nan, -1e38, -infinity}, {1, 1 << 30, 0.9F}, {2});
}

// FreeToken#345
TEST(sample, always_gives_a_token_that_holds_more_than_top_p) {
  expect_tokens({0, 2, 0}, {1, 0, 0.7F}, {1});
  expect_tokens({0, 0.25, 0}, {1, 0, 1e-30F}, {1});
  expect_tokens({0, 0.25, 0}, {1, 0, 0}, {1});
}

TEST(sample, takes_extreme_temperatures) {
  expect_tokens({3e38, -3e38, 2e38}, {1e-44F}, {0});
  expect_tokens({5, -infinity, -5}, {std::numeric_limits<float>::infinity()}, {0, 2});
}

// flashinfer#2455, TensorRT-LLM#1590
TEST(sample, gives_the_first_allowed_token_of_a_row_with_no_odds) {
  for (const int columns : {300, 2100}) {
    std::vector<bool> late(columns, true);
    std::fill_n(late.begin(), 270, false);
    doubles with_infinities(columns, 1);
    with_infinities[3] = with_infinities[280] = with_infinities[290] = infinity;
    const std::vector<request> rows{{doubles(columns, test::nan), {}, {}, 0},
                                    {doubles(columns, test::nan), {1, 5}, late, 0},
                                    {doubles(columns, -infinity), {1, 0, 0.5F}, late, 0},
                                    {with_infinities, {}, late, 0},
                                    {doubles(columns, 1), {}, std::vector<bool>(columns, false), 0}};
    const auto results = run<float>(rows);
    const int expected[] = {0, 270, 270, 280, 0};
    for (std::size_t i = 0; i < rows.size(); ++i) {
      EXPECT_EQ(results[i].token, expected[i]) << i;
      expect_possible(rows[i], run<float>({rows[i]})[0]);
    }
  }
}

TEST(sample, takes_settings_out_of_range_from_device_memory_as_the_nearest) {
  const float nan = std::numeric_limits<float>::quiet_NaN();
  doubles row(2100, 0.0);
  row[9] = 0.125;
  const auto results = run<float>({{row, {-1}, {}, 0},
                                   {row, {nan}, {}, 0},
                                   {row, {1, 0, -1}, {}, 0},
                                   {row, {1, 0, 1, 7}, {}, 0},
                                   {row, {}, {}, 0},
                                   {row, {1, -9, 7, -1}, {}, 0},
                                   {row, {1, 0, nan, nan}, {}, 0}});
  for (int i = 0; i < 7; ++i) EXPECT_EQ(results[i].token, i < 4 ? 9 : results[4].token) << i;
}

__global__ void keep_and_advance(const int* token, int* history, std::uint64_t* offset) {
  history[(*offset)++] = *token;
}

TEST(sample, draws_anew_in_each_replay_of_a_graph) {
  constexpr int replays = 6;
  const doubles row(3000, 0.0);
  const device_matrix<float> logits(1, 3000, {}, row);
  const device_buffer<std::uint64_t> offset(test::counting_from(0, 1));
  const device_buffer<int> token(1), history(replays);
  ww::sample_settings settings = filters{}.settings();
  settings.offset = ww::on_device(offset.data());
  test::replay(replays, [&](cudaStream_t stream) {
    test::check(ww::sample(token.data(), logits.view(), settings, stream));
    keep_and_advance<<<1, 1, 0, stream>>>(token.data(), history.data(), offset.data());
  });
  const std::vector<int> tokens = history.read();
  EXPECT_EQ(tokens, test::draw(row, filters{}.settings(), replays));
  EXPECT_EQ(std::set<int>(tokens.begin(), tokens.end()).size(), replays);
}

// The known answers that come with Random123.
TEST(sample, uses_philox4x32_10) {
  using words = std::vector<unsigned>;
  const auto of = [](ww::vec<unsigned, 4> counter, ww::vec<unsigned, 2> key) {
    const auto result = ww::philox(counter, key);
    return words(result.begin(), result.end());
  };
  EXPECT_EQ(of({}, {}), (words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(of({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, {0xa4093822, 0x299f31d0}),
            (words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
  // Of 1,024 equal logits, the leading ten bits of the first two words choose.
  EXPECT_EQ(test::draw(doubles(1024, 0.0), filters{}.settings(), 1)[0], 0xe169c58d >> 22);
}

TEST(sample, refuses_bad_arguments_and_writes_nothing) {
  const device_matrix<float> logits(2, 33);
  const device_matrix<int> tokens(1, 2);
  const device_buffer<std::uint32_t> mask(6);
  const auto with = [&](const ww::sample_settings& settings) {
    return ww::sample(tokens.view().data, logits.view(), settings, nullptr);
  };
  EXPECT_TRUE(test::refused(with(filters{-1}.settings()), "temperature"));
  EXPECT_TRUE(test::refused(with(filters{std::nanf("")}.settings()), "temperature"));
  EXPECT_TRUE(test::refused(with(filters{1, 0, 1.5F}.settings()), "top_p"));
  EXPECT_TRUE(test::refused(with(filters{1, 0, 1, -0.5F}.settings()), "min_p"));
  EXPECT_TRUE(test::refused(with({{mask.data(), 2, 1}}), "a bit for each column"));
  EXPECT_TRUE(test::refused(with({{mask.data(), 3, 2}}), "a row for each"));
  EXPECT_TRUE(test::refused(with({{}, ww::per_row<float>(nullptr)}), "null"));
  EXPECT_TRUE(test::refused(with({{}, ww::on_device<float>(nullptr)}), "null"));
  EXPECT_TRUE(test::refused(ww::sample(nullptr, logits.view(), {}, nullptr), "null"));
  EXPECT_TRUE(test::refused(ww::sample(tokens.view().data, ww::matrix{logits.view().data, 2, 0}, {}, nullptr),
                            "no logits"));
  EXPECT_TRUE(ww::sample(nullptr, ww::matrix<float>{nullptr, 0, 5}, {}, nullptr).ok());
  EXPECT_TRUE(tokens.is_untouched());
}

TEST(sample_soak, real_vocabularies) {
  for (const int columns : {32000, 50257, 151936, 262144}) {
    expect_possible_tokens<float>(70, columns);
    expect_possible_tokens<__nv_bfloat16>(30, columns);
    expect_possible_tokens<__half>(8, columns, {1, 1});
  }
  expect_same_tokens_alone<float>(300, 151936);
  expect_same_tokens_alone<__nv_bfloat16>(40, 128256);
}

std::set<int> tokens_of_equal_rows(ww::sample_settings settings, int steps) {
  constexpr int rows = 16, columns = 1000;
  const device_matrix<float> logits(1, columns, {}, doubles(columns, 0.0));
  const device_buffer<int> tokens(rows);
  std::set<int> seen;
  for (int step = 0; step < steps; ++step) {
    if (steps > 1) settings.offset = step;
    test::check(
        ww::sample(tokens.data(), ww::matrix{logits.view().data, rows, columns, 0}, settings, nullptr));
    for (const int token : tokens.read()) seen.insert(token);
  }
  return seen;
}

TEST(sample, draws_apart_in_rows_that_share_a_seed) {
  const device_buffer<std::uint64_t> sevens(std::vector<std::uint64_t>(16, 7));
  ww::sample_settings settings;
  settings.seed = 7;
  // Of 48 independent draws from 1,000, about one repeats.
  EXPECT_GE(tokens_of_equal_rows(settings, 3).size(), 43);
  const std::set<int> first_step = tokens_of_equal_rows(settings, 1);
  settings.seed = ww::on_device(sevens.data());
  EXPECT_EQ(tokens_of_equal_rows(settings, 1), first_step);
  settings.offset = ww::per_row(sevens.data());
  EXPECT_GE(tokens_of_equal_rows(settings, 1).size(), 14);
  settings.seed = ww::per_row(sevens.data());
  EXPECT_EQ(tokens_of_equal_rows(settings, 1).size(), 1);
}

TEST(sample, needs_a_seed_unless_it_takes_the_best_token) {
  const device_matrix<float> logits(1, 3, {}, {0, 2, 1});
  const device_matrix<int> token(1, 1);
  const auto without_seed = [&](const filters& f) {
    ww::sample_settings settings = f.settings();
    settings.seed = ww::sample_settings{}.seed;
    return ww::sample(token.view().data, logits.view(), settings, nullptr);
  };
  EXPECT_TRUE(test::refused(without_seed({}), "set sample_settings::seed"));
  EXPECT_TRUE(test::refused(without_seed({1, 2}), "set sample_settings::seed"));
  EXPECT_TRUE(token.is_untouched());
  for (const filters& greedy : {filters{0}, {1, 1}, {1, 0, 0}}) {
    test::check(without_seed(greedy));
    EXPECT_EQ(token.read(), doubles{1});
  }
}

TEST(sample, gives_int64_tokens_under_one_mask_for_all_rows) {
  const device_matrix<float> logits(3, 64, {}, test::random_values<float>(192, 1));
  const device_buffer<std::uint32_t> mask(std::vector<std::uint32_t>{0, 1 << 3});
  const device_buffer<std::int64_t> tokens(3);
  ww::sample_settings settings;
  settings.seed = 1;
  settings.allowed = ww::matrix{mask.data(), 1, 2};
  test::check(ww::sample(tokens.data(), logits.view(), settings, nullptr));
  EXPECT_EQ(tokens.read(), std::vector<std::int64_t>(3, 35));
}

TEST(sample, refuses_overlapping_arguments) {
  test::expect_overlaps_refused(
      {test::written(4), test::written(4), test::only_read(32), test::only_read(4), test::only_read(4),
       test::only_read(4), test::only_read(4), test::only_read(4), test::only_read(8), test::only_read(8)},
      [](const test::places& at) {
        const ww::sample_settings settings{at[3].as<std::uint32_t>(1, 1),
                                           ww::per_row<float>(at[4]),
                                           ww::per_row<int>(at[5]),
                                           ww::per_row<float>(at[6]),
                                           ww::on_device<float>(at[7]),
                                           ww::per_row<std::uint64_t>(at[8]),
                                           ww::on_device<std::uint64_t>(at[9]),
                                           at[1]};
        return ww::sample(at[0], at[2].as<float>(1, 8), settings, nullptr);
      });
}

}  // namespace
