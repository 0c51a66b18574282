#include <warpwise/kernels/route_grouped.cuh>

#include "kernels/device_matrix.hpp"
#include "kernels/overlap.hpp"
#include "support/patterns.hpp"
#include "support/runtime.hpp"

namespace ww = warpwise;
using test::device_matrix;
using test::doubles;

namespace {

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

/// The kernel's scores are floats, so a row is checked only if float64 decides each choice by an exact tie or a clear margin.
bool is_clear(const doubles& scores, const std::vector<int>& order, std::size_t chosen) {
  for (std::size_t i = 1; i <= chosen && i < order.size(); ++i)
    if (const double gap = scores[order[i - 1]] - scores[order[i]]; gap > 0 && gap < 1e-6) return false;
  return true;
}

/// Empty if the row is not clear.
std::vector<int> experts_of(const double* row, int columns, const doubles& bias, ww::expert_groups groups,
                            int k) {
  const int size = columns / groups.count;
  doubles scores(columns), group_scores;
  for (int i = 0; i < columns; ++i)
    scores[i] = std::fmax(sigmoid(row[i]) + (bias.empty() ? 0 : bias[i]), -test::infinity);
  for (int first = 0; first < columns; first += size) {
    const std::vector<int> order = test::ranking(&scores[first], size);
    group_scores.push_back(scores[first + order[0]] +
                           (size > 1 && !bias.empty() ? scores[first + order[1]] : 0));
  }
  const std::vector<int> best_groups = test::ranking(group_scores.data(), groups.count);
  std::vector<int> experts;
  for (const int expert : test::ranking(scores.data(), columns))
    if (std::count(best_groups.begin(), best_groups.begin() + groups.kept, expert / size) != 0)
      experts.push_back(expert);
  experts.resize(is_clear(group_scores, best_groups, groups.kept) && is_clear(scores, experts, k) ? k : 0);
  return experts;
}

template <class T>
void expect_routes(const test::shape& s, ww::expert_groups groups, int k, const doubles& x,
                   const doubles& bias) {
  SCOPED_TRACE(testing::Message() << s << ", " << groups.kept << " of " << groups.count << " groups, k "
                                  << k);
  const device_matrix<T> logits(s.rows, s.columns, s.in, x);
  const device_matrix<float> biases(1, static_cast<int>(bias.size()), {s.out.offset}, bias),
      weights(s.rows, k, s.out);
  const device_matrix<int> experts(s.rows, k);
  ww::route_grouped_options options;
  options.renormalize = k % 2 == 0;
  options.scale = k == 1 ? 1 : 2.5F;
  test::replay(1, [&](cudaStream_t stream) {
    test::check(ww::route_grouped(weights.view(), experts.view(), logits.view(),
                                  bias.empty() ? nullptr : biases.view().data, groups, stream, options));
  });
  const doubles all_experts = experts.read(), all_weights = weights.read();
  int checked = 0;
  for (std::size_t row = 0; row < static_cast<std::size_t>(s.rows); ++row) {
    const double* in = &x[row * s.columns];
    const std::vector<int> expected = experts_of(in, s.columns, bias, groups, k);
    if (expected.empty()) continue;
    ++checked;
    ASSERT_EQ(std::vector<int>(&all_experts[row * k], &all_experts[row * k] + k), expected) << "row " << row;
    double sum = 1e-20;
    for (const int expert : expected) sum += sigmoid(in[expert]);
    doubles wanted;
    for (const int expert : expected)
      wanted.push_back(sigmoid(in[expert]) / (options.renormalize ? sum : 1) * options.scale);
    ASSERT_TRUE(test::close<float>(doubles(&all_weights[row * k], &all_weights[row * k] + k), wanted))
        << "row " << row;
  }
  EXPECT_GE(checked, s.rows * 3 / 4);
}

struct model {
  int experts;
  ww::expert_groups groups;
  int k;
};

const model models[] = {{256, {8, 4}, 8}, {384, {1, 1}, 8}, {160, {8, 3}, 6}, {1024, {32, 2}, 16},
                        {1, {1, 1}, 1},   {20, {20, 7}, 7}, {90, {5, 1}, 16}, {768, {3, 2}, 5},
                        {64, {2, 1}, 3},  {128, {4, 4}, 8}};

template <class T>
class grouped_routing_of : public testing::Test {};
TYPED_TEST_SUITE(grouped_routing_of, test::float_types);

TYPED_TEST(grouped_routing_of, random_logits) {
  for (const auto& [experts, groups, k] : models) {
    for (const int offset : {0, 1}) {
      const test::shape s{13, experts, {offset, offset}, {offset, 1}};
      expect_routes<TypeParam>(s, groups, k, test::random_values<TypeParam>(s.size(), experts),
                               test::random_values<float>(experts, k, 0.2));
    }
  }
}

TYPED_TEST(grouped_routing_of, flat_sorted_tied_and_masked_rows) {
  using test::pattern;
  for (const auto& [experts, groups, k] : models) {
    doubles x;
    for (const pattern kind :
         {pattern::flat, pattern::sorted, pattern::reversed, pattern::tied, pattern::masked})
      for (const double each : test::row_of(kind, experts, k))
        x.push_back(test::to_double(test::from_double<TypeParam>(each / 4)));
    x.insert(x.end(), experts, test::nan);
    x.insert(x.end(), experts, -test::infinity);
    for (int i = 0; i < experts; ++i)
      x.push_back(i % 3 == 0 ? test::nan : i % 11 == 0 ? test::infinity : i % 4);
    expect_routes<TypeParam>({8, experts}, groups, k, x, {});
  }
}

TEST(route_grouped, never_takes_an_expert_of_another_group_over_a_negative_score) {
  expect_routes<float>({1, 4}, {2, 1}, 2, {0, 0, 0, 0}, {-9, -8, -3, -2});
}

TEST(route_grouped, refuses_bad_arguments_and_writes_nothing) {
  const device_matrix<float> weights(2, 17), logits(2, 1025);
  const device_matrix<int> experts(2, 17);
  const auto run = [&](int columns, ww::expert_groups groups, int k) {
    return ww::route_grouped({weights.view().data, 2, k}, {experts.view().data, 2, k},
                             ww::matrix{logits.view().data, 2, columns}, nullptr, groups, nullptr);
  };
  EXPECT_TRUE(test::refused(run(1025, {}, 8), "1,024 experts"));
  EXPECT_TRUE(test::refused(run(1000, {5, 2}, 8), "rounded up"));
  EXPECT_TRUE(test::refused(run(64, {}, 17), "k is not"));
  EXPECT_TRUE(test::refused(run(64, {0, 0}, 8), "number of groups"));
  EXPECT_TRUE(test::refused(run(64, {64, 8}, 8), "number of groups"));
  EXPECT_TRUE(test::refused(run(64, {5, 2}, 8), "does not divide"));
  EXPECT_TRUE(test::refused(run(64, {4, 5}, 8), "kept groups are not"));
  EXPECT_TRUE(test::refused(run(64, {16, 1}, 8), "kept groups hold"));
  EXPECT_TRUE(weights.is_untouched() && experts.is_untouched());
}

TEST(route_grouped, scores_a_group_by_its_best_expert_when_there_is_no_bias) {
  const device_matrix<float> logits(1, 4, {}, {3, -9, 1, 1}), zeros(1, 4, {}, doubles(4)), weights(1, 1);
  const device_matrix<int> expert(1, 1);
  test::check(ww::route_grouped(weights.view(), expert.view(), logits.view(), nullptr, {2, 1}, nullptr));
  EXPECT_EQ(expert.read(), doubles{0});
  test::check(
      ww::route_grouped(weights.view(), expert.view(), logits.view(), zeros.view().data, {2, 1}, nullptr));
  EXPECT_EQ(expert.read(), doubles{2});
  for (const auto& [experts, groups, k] : models)
    expect_routes<float>({13, experts}, groups, k, test::random_values<float>(13 * experts, k), {});
}

TEST(route_grouped, gives_padding_no_experts) {
  const device_matrix<float> logits(3, 4, {}, {0, 0, 9, 0, test::nan, 1, 2, 3, 9, 0, 0, 0}), weights(3, 1);
  const device_matrix<std::int64_t> experts(3, 1);
  const test::device_buffer<std::uint8_t> mask(test::bytes{0, 1, 0});
  ww::route_grouped_options options;
  options.renormalize = true;
  options.is_padding = reinterpret_cast<const bool*>(mask.data());
  test::check(
      ww::route_grouped(weights.view(), experts.view(), logits.view(), nullptr, {2, 1}, nullptr, options));
  EXPECT_EQ(experts.read(), (doubles{2, -1, 0}));
  EXPECT_TRUE(test::close<float>(weights.read(), {1, 0, 1}));
  options.is_padding = reinterpret_cast<const bool*>(weights.view().data);
  EXPECT_TRUE(test::refused(
      ww::route_grouped(weights.view(), experts.view(), logits.view(), nullptr, {2, 1}, nullptr, options),
      "overlaps the mask"));
}

TEST(route_grouped, refuses_overlapping_arguments) {
  test::expect_overlaps_refused(
      {test::written(32), test::written(32), test::only_read(128), test::only_read(32)},
      [](const test::places& at) {
        return ww::route_grouped(at[0].as<float>(4, 2), at[1].as<int>(4, 2), at[2].as<float>(4, 8), at[3],
                                 {2, 1}, nullptr);
      });
}

}  // namespace
