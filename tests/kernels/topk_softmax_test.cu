
#include <warpwise/kernels/topk_softmax.cuh>

#include "kernels/device_matrix.hpp"
#include "kernels/overlap.hpp"
#include "support/patterns.hpp"

namespace ww = warpwise;
using test::device_matrix;
using test::doubles;

namespace {

struct routes {
  doubles weights;
  doubles experts;
};

void add_route(routes& all, const double* row, int columns, int k, bool renormalize) {
  const auto rank_of = [&](int i) { return std::isnan(row[i]) ? -test::infinity : row[i]; };
  const std::vector<int> order = test::ranking(row, columns);
  const double maximum = std::max(rank_of(order[0]), -1e300);
  double sum = std::any_of(row, row + columns, [](double x) { return std::isnan(x); }) ? test::nan : 0;
  for (int i = 0; i < (renormalize ? k : columns); ++i) sum += std::exp(row[order[i]] - maximum);
  for (int i = 0; i < k; ++i) {
    all.experts.push_back(order[i]);
    all.weights.push_back(sum == 0 ? 0 : std::exp(row[order[i]] - maximum) / sum);
  }
}

template <class T>
void expect_routes(const test::shape& s, int k, const doubles& x) {
  SCOPED_TRACE(testing::Message() << s << ", k " << k);
  const device_matrix<T> logits(s.rows, s.columns, s.in, x);
  for (const bool renormalize : {false, true}) {
    const device_matrix<float> weights(s.rows, k, s.out);
    const device_matrix<int> experts(s.rows, k);
    ww::topk_softmax_options options;
    options.renormalize = renormalize;
    test::check(ww::topk_softmax(weights.view(), experts.view(), logits.view(), nullptr, options));
    routes expected;
    for (int row = 0; row < s.rows; ++row)
      add_route(expected, &x[row * s.columns], s.columns, k, renormalize);
    EXPECT_TRUE(test::same(experts.read(), expected.experts));
    EXPECT_TRUE(test::close<float>(weights.read(), expected.weights));
  }
}

template <class T>
class routing_of : public testing::Test {};
TYPED_TEST_SUITE(routing_of, test::float_types);

TYPED_TEST(routing_of, random_logits) {
  for (const int columns : {1, 8, 16, 33, 64, 65, 128, 160, 256, 384, 513, 1024}) {
    for (const int k : {1, 2, 8, 16}) {
      const test::shape s{11, columns, {k % 3, k % 4}, {1, k % 3}};
      if (k <= columns)
        expect_routes<TypeParam>(s, k, test::random_values<TypeParam>(s.size(), columns + k, 2));
    }
  }
}

// vllm#39391
TYPED_TEST(routing_of, ties_masks_and_nan) {
  using row = double (*)(int);
  const row rows[] = {[](int) { return test::nan; }, [](int) { return 1.5; },
                      [](int) { return -test::infinity; }, [](int i) { return i % 2 == 0 ? -0.0 : 0.0; },
                      [](int i) { return i == 17 ? -3 : -test::infinity; },
                      [](int i) { return i == 3 ? test::nan : i % 7; },
                      [](int i) { return i == 19 ? test::infinity : i % 5; },
                      // The best are all in a few lanes, so that many pass the bound.
                      [](int i) { return i % 32 < 7 ? 1 + (i >> 5) * 0.125 : -(i % 32); }};
  for (const int columns : {20, 256, 1000}) {
    doubles x;
    for (const row each : rows)
      for (int i = 0; i < columns; ++i) x.push_back(each(i));
    for (const int k : {8, 16}) expect_routes<TypeParam>({std::size(rows), columns}, k, x);
  }
}

TEST(topk_softmax, tells_apart_logits_that_differ_in_their_last_bits) {
  doubles x(2 * 64);
  for (int i = 0; i < 64; ++i) x[64 + i] = -(x[i] = 1 + i * 37 % 64 * 0x1p-23);
  expect_routes<float>({2, 64}, 8, x);
}

TEST(topk_softmax, past_two_to_the_31_elements) {
  const test::distant_rows<__half> logits(3, {1, 3, 2, 6, 5, 7});
  const device_matrix<float> weights(2, 2);
  const device_matrix<int> experts(2, 2);
  test::check(ww::topk_softmax(weights.view(), experts.view(), logits.view(), nullptr));
  EXPECT_EQ(experts.read(), (doubles{1, 2, 2, 0}));
}

TEST(topk_softmax, refuses_bad_arguments_and_writes_nothing) {
  const device_matrix<float> weights(2, 17), logits(2, 1025);
  const device_matrix<int> experts(2, 17);
  const auto run = [&](int rows, int columns, int k, int other_k) {
    return ww::topk_softmax({weights.view().data, 2, k}, {experts.view().data, 2, other_k},
                            ww::matrix{logits.view().data, rows, columns}, nullptr);
  };
  EXPECT_TRUE(test::refused(run(2, 1025, 8, 8), "1,024 experts"));
  EXPECT_TRUE(test::refused(run(2, 64, 17, 17), "k is not"));
  EXPECT_TRUE(test::refused(run(2, 64, 0, 0), "k is not"));
  EXPECT_TRUE(test::refused(run(2, 4, 8, 8), "more than the number of experts"));
  EXPECT_TRUE(test::refused(run(2, 64, 8, 4), "differ in shape"));
  EXPECT_TRUE(test::refused(run(1, 64, 8, 8), "row counts"));
  EXPECT_TRUE(weights.is_untouched() && experts.is_untouched());
}

TEST(topk_softmax, gives_padding_no_experts) {
  const device_matrix<float> logits(3, 4, {}, {0, 0, 9, 0, test::nan, 1, 2, 3, 9, 0, 0, 0}), weights(3, 1);
  const device_matrix<std::int64_t> experts(3, 1);
  const test::device_buffer<std::uint8_t> mask(test::bytes{0, 1, 0});
  ww::topk_softmax_options options;
  options.renormalize = true;
  options.is_padding = reinterpret_cast<const bool*>(mask.data());
  test::check(ww::topk_softmax(weights.view(), experts.view(), logits.view(), nullptr, options));
  EXPECT_EQ(experts.read(), (doubles{2, -1, 0}));
  EXPECT_TRUE(test::close<float>(weights.read(), {1, 0, 1}));
  options.is_padding = reinterpret_cast<const bool*>(weights.view().data);
  EXPECT_TRUE(test::refused(ww::topk_softmax(weights.view(), experts.view(), logits.view(), nullptr, options),
                            "overlaps the mask"));
}

TEST(topk_softmax, refuses_overlapping_arguments) {
  test::expect_overlaps_refused(
      {test::written(32), test::written(32), test::only_read(128)}, [](const test::places& at) {
        return ww::topk_softmax(at[0].as<float>(4, 2), at[1].as<int>(4, 2), at[2].as<float>(4, 8), nullptr);
      });
}

}  // namespace
