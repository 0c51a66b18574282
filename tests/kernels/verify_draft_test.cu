#include <warpwise/kernels/verify_draft.cuh>

#include "kernels/adjusted_requests.cuh"
#include "kernels/chi_squared.cuh"
#include "support/runtime.hpp"

namespace ww = warpwise;
using test::device_buffer;
using test::device_matrix;
using test::doubles;
using test::filters;

namespace {

struct verified {
  /// For each place in a chain, the tokens of the chains that got so far.
  std::vector<std::vector<int>> at;
  int accepted_first = 0;
};

constexpr int chain_drafts = 2;

doubles target_row(int columns) {
  doubles row = test::row_of(test::pattern::random, columns, 7);
  for (double& x : row) x = static_cast<float>(x / 2);
  return row;
}

/// Like the target, but wrong about many tokens.
doubles odds_of_drafter(const doubles& target) {
  doubles row = test::row_of(test::pattern::random, static_cast<int>(target.size()), 8);
  for (std::size_t i = 0; i < row.size(); ++i) row[i] = target[i] + row[i] / 3;
  doubles odds = test::odds_of(row, {1, 300});
  for (double& each : odds) each = static_cast<float>(each);
  return odds;
}

/// Every row has the same logits. The drafts are drawn with `drawn_with`, and the kernel is told `told`, which may be empty.
verified verify_many(const doubles& row, const filters& f, const doubles& drawn_with, const doubles& told,
                     int chains) {
  const auto columns = static_cast<int>(row.size());
  std::mt19937 random(chains + f.top_k);
  std::discrete_distribution<int> drafter(drawn_with.begin(), drawn_with.end());
  std::vector<int> drafts(std::size_t{chain_drafts} * chains);
  for (int& each : drafts) each = drafter(random);
  const device_matrix<float> logits(1, columns, {}, row),
      probabilities(1, columns, {}, told.empty() ? drawn_with : told);
  const device_buffer<int> device_drafts(drafts), tokens(drafts.size() + chains);
  ww::draft_chains proposed{ww::matrix{device_drafts.data(), chains, chain_drafts}};
  if (!told.empty())
    proposed.probabilities = {probabilities.view().data, std::int64_t{chains} * chain_drafts, columns, 0};
  test::check(
      ww::verify_draft(ww::matrix{tokens.data(), chains, chain_drafts + 1},
                       ww::matrix{logits.view().data, std::int64_t{chains} * (chain_drafts + 1), columns, 0},
                       proposed, f.settings(), nullptr));
  verified result{std::vector<std::vector<int>>(chain_drafts + 1)};
  const std::vector<int> all = tokens.read();
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (all[i] >= 0) result.at[i % (chain_drafts + 1)].push_back(all[i]);
  }
  result.accepted_first = static_cast<int>(result.at[1].size());
  return result;
}

void expect_target_odds(const doubles& row, const filters& f, bool tells_probabilities, int chains,
                        int least_tokens) {
  const doubles drafter = odds_of_drafter(row), odds = test::odds_of(row, f);
  const verified result = verify_many(row, f, drafter, tells_probabilities ? drafter : doubles{}, chains);
  for (const std::vector<int>& tokens : result.at) {
    if (static_cast<int>(tokens.size()) < least_tokens) continue;
    EXPECT_TRUE(test::follows(row, f, tokens));
  }
  // A verifier that rejected everything would keep the distribution too.
  double rate = 0;
  for (std::size_t i = 0; i < odds.size(); ++i)
    rate += tells_probabilities ? std::min(odds[i], drafter[i]) : odds[i] * drafter[i];
  EXPECT_NEAR(result.accepted_first, rate * chains, 4 * std::sqrt(rate * (1 - rate) * chains) + 1) << f;
}

const filters verified_filters[] = {
    {0.9F}, {1, 40, 0.9F}, {1, 600}, {1, 0, 0.6F}, {2, 2100, 0.3F, 0.1F, ww::filter_order::sglang}};

TEST(verify_draft, keeps_the_targets_distribution) {
  const doubles row = target_row(2300);
  for (const filters& f : verified_filters) expect_target_odds(row, f, true, 200, 100);
  expect_target_odds(row, {1, 12}, false, 200, 100);
}

// The drafts come from a sharper distribution than the kernel is told, so it accepts the likely ones too often.
TEST(verify_draft, fails_that_test_when_it_is_misled) {
  const doubles row = target_row(2300);
  for (const filters& f : {filters{1}, filters{1, 600}})
    EXPECT_FALSE(test::follows(
        row, f, verify_many(row, f, test::odds_of(row, {0.6F}), odds_of_drafter(row), 200).at[0]));
}

TEST(verify_draft_soak, keeps_the_targets_distribution_in_real_vocabularies) {
  for (const int columns : {2300, 151936}) {
    const doubles row = target_row(columns);
    for (const filters& f : verified_filters) {
      for (const bool tells_probabilities : {false, true})
        expect_target_odds(row, f, tells_probabilities, columns > 10000 ? 20000 : 200000, 300);
    }
  }
}

TEST(verify_draft_soak, fails_that_test_when_it_is_slightly_misled) {
  const doubles row = target_row(2300);
  EXPECT_FALSE(test::follows(
      row, {1}, verify_many(row, {1}, test::odds_of(row, {0.97F}), test::odds_of(row, {1}), 500000).at[0]));
}

// With the drafter's random numbers, a drafter that has the target's odds would be right every time.
TEST(verify_draft, does_not_repeat_the_random_numbers_of_sample) {
  constexpr int chains = 40, columns = 64;
  const device_matrix<float> logits(1, columns, {}, doubles(columns, 0));
  const device_buffer<int> drafts(chains), tokens(std::size_t{2} * chains), counts(chains);
  test::check(ww::sample(drafts.data(), ww::matrix{logits.view().data, chains, columns, 0},
                         filters{}.settings(), nullptr));
  test::check(ww::verify_draft(ww::matrix{tokens.data(), chains, 2},
                               ww::matrix{logits.view().data, std::int64_t{2} * chains, columns, 0},
                               {ww::matrix{drafts.data(), chains, 1}}, filters{}.settings(), nullptr,
                               {{}, counts.data()}));
  const std::vector<int> lengths = counts.read();
  EXPECT_LT(std::count(lengths.begin(), lengths.end(), 2), 6);
}

// Rounding may reject a draft that is as likely as the target says, and then leave nothing to draw from.
TEST(verify_draft, draws_from_the_target_if_the_drafts_probabilities_leave_nothing) {
  const doubles row = target_row(2300), drafter = odds_of_drafter(row), huge(row.size(), 1e30);
  for (const filters& f : {filters{1}, filters{1, 40}}) {
    const verified result = verify_many(row, f, drafter, huge, 150);
    EXPECT_TRUE(test::follows(row, f, result.at[0]));
  }
}

/// Chains with a bias, penalties and reports. Their drafts are the target's best tokens, up to a place that differs between them.
template <class T>
void expect_chains(int chains, int drafted, int columns, unsigned seed) {
  SCOPED_TRACE(testing::Message() << columns << " columns, seed " << seed);
  const int rows = chains * (drafted + 1);
  std::vector<test::adjusted_request> all;
  std::vector<doubles> raw, adjusted;
  std::vector<std::int64_t> drafts;
  doubles logits, probabilities;
  for (int chain = 0; chain < chains; ++chain) {
    all.push_back(test::adjusted_request::random(columns, 100 * seed + chain));
    if (chain % 2 == 0) all.back().filter.temperature = 0;
    test::adjusted_request later = all.back();
    for (int position = 0; position <= drafted; ++position) {
      // The same row comes again, so that only the penalties for the drafts can change the best token.
      raw.push_back(test::coarse_row(columns, seed + chain));
      adjusted.push_back(later.adjusted(raw.back()));
      logits.insert(logits.end(), raw.back().begin(), raw.back().end());
      if (position == drafted) break;
      const int place = position == chain ? columns - 1 : 0,
                token = test::ranking(adjusted.back().data(), columns)[place];
      const std::int64_t no_token[] = {-1, columns, (std::int64_t{1} << 32) + token};
      drafts.push_back(position == chain && chain % 4 >= 2 ? no_token[seed % 3] : token);
      ++later.counts[token];
      probabilities.insert(probabilities.end(), columns, 0.25 / columns);
    }
  }
  const device_matrix<T> device_logits(rows, columns, {}, logits);
  const device_matrix<float> device_probabilities(chains * drafted, columns, {1, 0}, probabilities);
  const device_buffer<std::int64_t> device_drafts(drafts), tokens(rows);
  const device_buffer<int> counts(chains);
  const test::requests_on_device state(all);
  ww::sample_settings settings = state.settings();
  test::reports reported(rows, 3);
  reported.ask(settings, static_cast<ww::sampling_stage>(seed % 3));
  ww::draft_chains proposed{ww::matrix{device_drafts.data(), chains, drafted}};
  if (seed % 2 == 0) proposed.probabilities = device_probabilities.view();
  test::replay(1, [&](cudaStream_t stream) {
    test::check(ww::verify_draft(ww::matrix{tokens.data(), chains, drafted + 1}, device_logits.view(),
                                 proposed, settings, stream, {{}, counts.data()}));
  });

  const std::vector<std::int64_t> drawn = tokens.read();
  for (int chain = 0; chain < chains; ++chain) {
    const filters& f = all[chain].filter;
    SCOPED_TRACE(testing::Message() << "chain " << chain << ", " << f);
    const int count = counts.read()[chain];
    if (f.temperature == 0) {
      EXPECT_EQ(count, std::min(chain, drafted) + 1);
    }
    for (int position = 0, row = chain * (drafted + 1); position <= drafted; ++position, ++row) {
      const auto token = static_cast<int>(drawn[row]);
      if (position >= count) {
        EXPECT_EQ(drawn[row], -1);
        reported.expect_unused(row);
        continue;
      }
      EXPECT_EQ(position < drafted && token == drafts[row - chain], position + 1 < count);
      EXPECT_GT(test::odds_of(adjusted[row], f).at(token), 0);
      reported.expect_right(row, token, raw[row], adjusted[row], f);
    }
  }
}

TEST(verify_draft, follows_each_chain_to_its_first_rejection) {
  for (unsigned seed = 0; seed < 6; ++seed) expect_chains<float>(5, 3, seed == 2 ? 9001 : 2500, seed);
  expect_chains<__nv_bfloat16>(3, 2, 9000, 8);
  expect_chains<__half>(34, 32, 70, 6);
  expect_chains<float>(2, 0, 100, 1);
}

TEST(verify_draft_soak, follows_chains_in_real_vocabularies) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    expect_chains<float>(6, 4, 151936, seed);
    expect_chains<__nv_bfloat16>(seed % 6 == 0 ? 70 : 2, 2, 32000, seed);
  }
}

/// A top-k of 0 in device memory takes another kernel than one on the host, and the size of the batch decides whether a chain's rows are read at once, ahead or in turn.
template <class T>
void expect_same_tokens_in_every_launch(int columns, int drafted, const filters& f, bool has_probabilities,
                                        bool has_mask) {
  SCOPED_TRACE(testing::Message() << columns << " columns, " << drafted << " drafts, " << f);
  constexpr int chains = 4, padded = 33;
  const int rows = chains * (drafted + 1), words = (columns + 31) / 32;
  doubles logits, probabilities;
  std::vector<int> drafts(std::size_t{1} * padded * drafted), requests(padded, -1);
  std::iota(requests.begin(), requests.begin() + chains, 0);
  for (int i = 0; i < rows; ++i) {
    // The draft has about two thirds of the probability. The last chain's first row has no odds.
    doubles row = test::row_of(test::pattern::random, columns, columns + i);
    for (double& x : row) x /= 16;
    const int favoured = (i * 2999 + 2) % columns | 2;
    row.at(favoured) = std::log(2.0 * columns);
    if (i == rows - drafted - 1) row[columns / 2 | 2] = test::infinity;
    logits.insert(logits.end(), row.begin(), row.end());
    if (i % (drafted + 1) == drafted) continue;
    drafts[i - i / (drafted + 1)] = i == 1 ? -1 : favoured;
    probabilities.insert(probabilities.end(), columns, 0.1 / columns);
    probabilities.end()[favoured - columns] = 0.9;
  }
  logits.resize(logits.size() / chains * padded);
  probabilities.resize(probabilities.size() / chains * padded);
  const device_matrix<T> device_logits(padded * (drafted + 1), columns, {}, logits);
  const device_matrix<float> device_probabilities(padded * drafted, columns, {}, probabilities);
  const device_buffer<int> device_drafts(drafts), device_requests(requests), zero(std::vector<int>{0});
  const device_buffer<std::uint32_t> mask(std::vector<std::uint32_t>(words, 0xeeee'eeeeU));
  const device_buffer<float> temperatures(std::vector<float>{1, 1.1F, 0, 0.9F});
  const auto launch = [&](int batch, bool is_top_k_on_device) {
    const device_buffer<int> tokens(std::size_t{1} * batch * (drafted + 1)), counts(batch);
    ww::sample_settings settings = f.settings();
    settings.requests = {device_requests.data(), chains};
    settings.temperature = ww::per_request(temperatures.data());
    if (has_mask) settings.allowed = {mask.data(), 1, words};
    if (is_top_k_on_device) settings.top_k = ww::on_device(zero.data());
    ww::draft_chains proposed{ww::matrix{device_drafts.data(), batch, drafted}};
    if (has_probabilities)
      proposed.probabilities = {device_probabilities.view().data, batch * drafted, columns};
    test::check(ww::verify_draft(ww::matrix{tokens.data(), batch, drafted + 1},
                                 ww::matrix{device_logits.view().data, batch * (drafted + 1), columns},
                                 proposed, settings, nullptr, {{}, counts.data()}));
    std::vector<int> drawn = tokens.read();
    auto chain = drawn.begin();
    for (const int count : counts.read()) {
      const bool is_padding = chain - drawn.begin() >= rows;
      EXPECT_EQ(count, is_padding ? 0 : std::find(chain, chain + drafted + 1, -1) - chain);
      chain += drafted + 1;
    }
    drawn.resize(std::min<std::size_t>(drawn.size(), rows));
    return drawn;
  };
  const std::vector<int> expected = launch(padded, true);
  EXPECT_EQ(launch(chains, true), expected);
  EXPECT_EQ(launch(chains, false), expected);
  EXPECT_EQ(launch(padded, false), expected);
  EXPECT_EQ(launch(2, false), std::vector<int>(expected.begin(), expected.begin() + rows / 2));
}

TEST(verify_draft, gives_the_same_tokens_in_every_kernel_and_batch) {
  expect_same_tokens_in_every_launch<float>(8200, 2, {}, true, false);
  expect_same_tokens_in_every_launch<float>(2301, 1, {1, 0, 0.9F}, false, false);
  expect_same_tokens_in_every_launch<__nv_bfloat16>(2400, 2, {1, 0, 1, 2e-4F}, true, true);
}

TEST(verify_draft_soak, gives_the_same_tokens_in_every_kernel_and_batch) {
  for (const int columns : {50257, 151936, 262208}) {
    expect_same_tokens_in_every_launch<float>(columns, 4, {}, true, false);
    expect_same_tokens_in_every_launch<float>(columns, 4, {1, 0, 0.9F}, false, true);
    expect_same_tokens_in_every_launch<__half>(columns, 4, {1, 0, 1, 1e-7F}, true, false);
  }
  expect_same_tokens_in_every_launch<float>(1100000, 1, {}, true, false);
}

TEST(verify_draft, refuses_bad_arguments) {
  const device_matrix<float> logits(6, 40), probabilities(4, 40);
  const device_matrix<int> drafts(2, 2), tokens(2, 3);
  const auto reason = [&](ww::matrix<int> out, ww::matrix<float> in, const ww::draft_chains& proposed) {
    return std::string(ww::verify_draft(out, in, proposed, filters{}.settings(), nullptr).message());
  };
  const auto has = [](const std::string& message, const char* part) {
    return message.find(part) != std::string::npos;
  };
  EXPECT_PRED2(has, reason(tokens.view().slice(0, 2), logits.view(), {drafts.view()}), "one more column");
  EXPECT_PRED2(has, reason(tokens.view(), probabilities.view(), {drafts.view()}), "a row for each draft");
  EXPECT_PRED2(has, reason(tokens.view(), logits.view(), {drafts.view(), probabilities.view().slice(0, 39)}),
               "the logits' columns");
  EXPECT_PRED2(has, reason(tokens.view(), logits.view(), {tokens.view().slice(0, 2)}), "overlaps the drafts");
  EXPECT_PRED2(has, reason(tokens.view(), logits.view(), {ww::matrix{drafts.view().data, 2, 33}}),
               "more than 32");
}

}  // namespace
