// The bias, the penalties, the index of requests and the reports of `sample`, against float64.
#include "kernels/adjusted_requests.cuh"
#include "support/runtime.hpp"

namespace ww = warpwise;
using test::adjusted_request;
using test::device_buffer;
using test::device_matrix;
using test::doubles;

namespace {

/// The rows name their requests backwards, and a last row only pads the batch.
template <class T>
void expect_adjusted_draws(int requests, int columns, int best, unsigned seed) {
  SCOPED_TRACE(testing::Message() << columns << " columns, seed " << seed);
  const int rows = requests + 1;
  std::vector<adjusted_request> all;
  std::vector<int> of_rows(rows, seed % 2 == 0 ? -1 : requests);
  doubles raw;
  for (int i = 0; i < rows; ++i) {
    const doubles row = test::coarse_row(columns, seed + i);
    raw.insert(raw.end(), row.begin(), row.end());
    if (i == requests) break;
    all.push_back(adjusted_request::random(columns, 100 * seed + i));
    all.back().filter.order = static_cast<ww::filter_order>(seed / 3 % 3);
    of_rows[i] = requests - 1 - i;
  }
  const device_matrix<T> logits(rows, columns, {static_cast<int>(seed % 2), 0}, raw);
  const test::requests_on_device state(all);
  const device_buffer<int> index(of_rows), tokens(rows), unreported(rows), of_copy(rows);
  ww::sample_settings settings = state.settings();
  settings.requests = {index.data(), requests};
  test::check(ww::sample(unreported.data(), logits.view(), settings, nullptr));
  test::reports reported(rows, best);
  reported.ask(settings, static_cast<ww::sampling_stage>(seed % 3));
  test::check(ww::sample(tokens.data(), logits.view(), settings, nullptr));
  const std::vector<int> drawn = tokens.read();
  EXPECT_EQ(drawn, unreported.read());

  doubles adjusted = raw;
  for (int i = 0; i < requests; ++i) {
    const adjusted_request& request = all[of_rows[i]];
    SCOPED_TRACE(request.filter);
    const doubles given(&raw[std::size_t{1} * i * columns], &raw[std::size_t{1} * i * columns] + columns),
        row = request.adjusted(given);
    EXPECT_GT(test::odds_of(row, request.filter).at(drawn[i]), 0);
    reported.expect_right(i, drawn[i], given, row, request.filter);
    std::copy(row.begin(), row.end(), &adjusted[std::size_t{1} * i * columns]);
  }
  EXPECT_EQ(drawn.back(), 0);
  reported.expect_unused(requests);

  // The plain kernel, whose odds have tests of their own, draws the same from logits that were adjusted beforehand.
  if constexpr (std::is_same_v<T, float>) {
    ww::sample_settings plain = state.settings();
    plain.requests = settings.requests;
    plain.bias = {};
    plain.penalties = {};
    const device_matrix<float> copy(rows, columns, {}, adjusted);
    test::check(ww::sample(of_copy.data(), copy.view(), plain, nullptr));
    EXPECT_EQ(drawn, of_copy.read());
  }
}

TEST(sample_requests, in_every_order_and_at_every_stage) {
  for (unsigned seed = 0; seed < 9; ++seed)
    expect_adjusted_draws<float>(4, seed % 2 == 0 ? 2501 : 9000, 5, seed);
}

TEST(sample_requests, of_narrow_types_and_any_length) {
  expect_adjusted_draws<__nv_bfloat16>(3, 17000, 600, 11);
  expect_adjusted_draws<__half>(4, 37, 37, 14);
  expect_adjusted_draws<__half>(2, 5003, 0, 17);
}

TEST(sample_requests_soak, in_real_vocabularies) {
  for (unsigned seed = 0; seed < 36; ++seed) {
    expect_adjusted_draws<float>(1 + static_cast<int>(seed) % 7, 151936, 20, seed);
    expect_adjusted_draws<__nv_bfloat16>(seed % 9 == 0 ? 150 : 3, 50257, 5, seed);
  }
}

TEST(sample_requests, report_the_raw_logits_of_masked_tokens) {
  const doubles raw{3, 1, 2, 0};
  const device_matrix<float> logits(1, 4, {}, raw);
  const device_buffer<std::uint32_t> mask(std::vector<std::uint32_t>{0b1010});
  const device_buffer<int> token(1);
  for (const auto stage :
       {ww::sampling_stage::raw, ww::sampling_stage::before_filters, ww::sampling_stage::after_filters}) {
    ww::sample_settings settings;
    settings.temperature = 0;
    settings.allowed = {mask.data(), 1, 1};
    test::reports reported(1, 3);
    reported.ask(settings, stage);
    test::check(ww::sample(token.data(), logits.view(), settings, nullptr));
    ASSERT_EQ(token.read()[0], 1);
    reported.expect_right(0, 1, raw, {-test::infinity, 1, -test::infinity, 0}, {0});
  }
}

TEST(sample_requests, take_a_penalty_out_of_range_from_device_memory_as_none) {
  const device_matrix<float> logits(3, 2, {}, {2, 1, 2, 1, 2, 1});
  const device_buffer<int> counts(std::vector<int>{5, 0, 5, 0, 5, 0}), tokens(3);
  const device_buffer<float> repetitions(std::vector<float>{-4, NAN, 4}),
      frequencies(std::vector<float>{NAN, INFINITY, 0});
  ww::sample_settings settings;
  settings.temperature = 0;
  settings.penalties = {
      {counts.data(), 3, 2}, {}, ww::per_row(repetitions.data()), ww::per_row(frequencies.data())};
  test::check(ww::sample(tokens.data(), logits.view(), settings, nullptr));
  EXPECT_EQ(tokens.read(), (std::vector<int>{0, 0, 1}));
}

// Top-p ends within a few roundings of the second token, so the third is kept in some rows and dropped in others.
TEST(sample_requests, report_finite_odds_for_a_token_at_the_edge_of_top_p) {
  constexpr int columns = 2100, rows = 150;
  doubles all;
  std::vector<float> edges;
  for (int row = 0; row < rows; ++row) {
    const double second = static_cast<float>(-0.001 * (row + 1)), better = 1 + std::exp(second);
    all.insert(all.end(), {0, second, -0.25});
    all.insert(all.end(), columns - 3, -test::infinity);
    edges.push_back(static_cast<float>(better / (better + std::exp(-0.25))));
  }
  const device_matrix<float> logits(rows, columns, {}, all);
  const device_buffer<float> top_ps(edges), logarithms(rows);
  const device_buffer<int> tokens(rows);
  ww::sample_settings settings = test::filters{}.settings();
  settings.top_p = ww::per_row(top_ps.data());
  settings.log_probabilities = logarithms.data();
  settings.stage = ww::sampling_stage::after_filters;
  test::check(ww::sample(tokens.data(), logits.view(), settings, nullptr));
  const std::vector<int> drawn = tokens.read();
  EXPECT_GT(std::count(drawn.begin(), drawn.end(), 2), 0);
  for (const float each : logarithms.read()) EXPECT_GT(each, -2);
}

// The third token is too light to change a sum in f32, but it decides whether top-p keeps the second.
TEST(sample_requests, draw_the_same_tokens_with_and_without_log_probabilities) {
  constexpr int rows = 24;
  const doubles row{0, 0, -17.5};
  const device_buffer<float> logarithms(rows);
  ww::sample_settings settings = test::filters{1, 0, 0.5F, 0, ww::filter_order::sglang}.settings();
  const std::vector<int> without = test::draw(row, settings, rows);
  settings.log_probabilities = logarithms.data();
  EXPECT_EQ(test::draw(row, settings, rows), without);
}

TEST(sample_requests, drop_the_neighbour_of_a_huge_logit_below_min_p) {
  EXPECT_EQ(test::draw({16777216, 16777215}, test::filters{1, 0, 1, 0.55F}.settings(), 24),
            std::vector<int>(24, 0));
}

TEST(sample_requests, may_have_no_row_in_a_batch) {
  const device_matrix<int> counts(5, 40);
  ww::sample_settings settings = test::filters{}.settings();
  settings.requests.count = 5;
  settings.penalties = {counts.view(), {}, 1, 0.5F};
  int* const no_tokens = nullptr;
  EXPECT_TRUE(ww::sample(no_tokens, ww::matrix<float>{nullptr, 0, 40}, settings, nullptr).ok());
}

TEST(sample_requests, are_refused_with_the_reason) {
  const device_matrix<float> logits(2, 40), values(2, 40);
  const device_matrix<int> numbers(2, 40), tokens(1, 2);
  const ww::matrix<int> integers = numbers.view();
  const auto expect_refused = [&](const char* reason, auto change) {
    ww::sample_settings settings;
    settings.temperature = 0;
    change(settings);
    const std::string message = ww::sample(tokens.view().data, logits.view(), settings, nullptr).message();
    EXPECT_NE(message.find(reason), std::string::npos) << message;
  };
  expect_refused("needs the counts", [](auto& s) { s.penalties.presence = 1; });
  expect_refused("needs the counts", [](auto& s) { s.penalties.repetition = 2; });
  expect_refused("not above 0", [&](auto& s) { s.penalties = {integers, {}, 0}; });
  expect_refused("not finite", [&](auto& s) { s.penalties = {integers, {}, 1, NAN}; });
  expect_refused("a column for each token", [&](auto& s) { s.penalties.counts = integers.slice(0, 39); });
  expect_refused("a count from 1", [&](auto& s) { s.requests.of_rows = integers.data; });
  expect_refused("a count from 1", [](auto& s) { s.requests.count = 2; });
  expect_refused("a row for each request", [&](auto& s) {
    s.requests = {integers.data, 3};
    s.penalties.counts = integers;
  });
  expect_refused("differ in shape", [&](auto& s) { s.bias.tokens = integers; });
  expect_refused("more than 1,024", [&](auto& s) {
    s.bias = {ww::matrix{integers.data, 2, 1025}, {values.view().data, 2, 1025}};
  });
  expect_refused("differ in shape", [&](auto& s) { s.best_tokens = integers; });
  expect_refused("than a row has", [&](auto& s) {
    s.best_tokens = {integers.data, 2, 41};
    s.best_log_probabilities = {values.view().data, 2, 41};
  });
  expect_refused("overlaps another", [&](auto& s) { s.ranks = tokens.view().data; });
  expect_refused("overlaps a setting", [&](auto& s) {
    s.ranks = integers.data;
    s.penalties.counts = integers;
  });
}

}  // namespace
