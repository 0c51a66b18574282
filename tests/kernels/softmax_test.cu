#include <cfloat>

#include <warpwise/kernels/softmax.cuh>

#include "kernels/overlap.hpp"
#include "kernels/quantized.hpp"
#include "support/runtime.hpp"

namespace ww = warpwise;
using test::device_matrix;
using test::doubles;

namespace {

template <class T>
void expect_softmax(const test::shape& s) {
  SCOPED_TRACE(s);
  const doubles x = test::random_values<T>(s.size(), 1, 2);
  const device_matrix<T> in(s.rows, s.columns, s.in, x), out(s.rows, s.columns, s.out);
  test::check(ww::softmax(out.view(), in.view(), 0.75F, nullptr));
  EXPECT_TRUE(test::close<T>(out.read(), test::softmax_of(x, s.columns, 0.75)));
}

template <class T>
class softmax_in : public testing::Test {};
TYPED_TEST_SUITE(softmax_in, test::float_types);

TYPED_TEST(softmax_in, any_shape) {
  for (const test::shape& each : test::row_shapes()) expect_softmax<TypeParam>(each);
}

// flashinfer#4401
TYPED_TEST(softmax_in, masked_rows) {
  using T = TypeParam;
  const double lowest = std::is_same_v<T, __half> ? -65504 : -0x1.fep127;
  for (const int columns : {5, 4096, 40'001}) {
    SCOPED_TRACE(columns);
    doubles x, expected;
    const auto add_row = [&](double most, double last, double most_give, double last_gives) {
      x.insert(x.end(), columns - 1, most);
      x.push_back(last);
      expected.insert(expected.end(), columns - 1, most_give);
      expected.push_back(last_gives);
    };
    add_row(-60'000, -60'000, 1.0 / columns, 1.0 / columns);
    add_row(lowest, lowest, 1.0 / columns, 1.0 / columns);
    add_row(-test::infinity, -test::infinity, 0, 0);
    add_row(-test::infinity, -60'000, 0, 1);
    add_row(1, test::nan, test::nan, test::nan);
    add_row(-test::infinity, test::nan, test::nan, test::nan);
    add_row(1, test::infinity, test::nan, test::nan);
    const device_matrix<T> values(7, columns, {}, x);
    test::check(ww::softmax(values.view(), values.view(), 0.5F, nullptr));
    EXPECT_TRUE(test::close<T>(values.read(), expected));
  }
}

TEST(softmax, of_over_a_million_elements) {
  expect_softmax<__nv_bfloat16>({1, 1'100'000});
  expect_softmax<float>({1, 1'200'001, {1, 0}});
}

TEST(softmax, replays_in_a_graph_with_the_same_bits) {
  const doubles x = test::random_values<float>(2 * 40'000, 1);
  const device_matrix<float> in(2, 40'000, {}, x), middle(2, 40'000), first(2, 40'000), second(2, 40'000);
  test::check(ww::softmax(middle.view(), in.view(), 1, nullptr, {false}));
  test::check(ww::softmax(first.view(), middle.view(), 1e-4F, nullptr, {false}));
  test::check(cudaMemset(middle.view().data, 0, x.size() * sizeof(float)));
  const doubles expected = first.read();

  const test::stream stream;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  test::check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  test::check(ww::softmax(middle.view(), in.view(), 1, stream));
  test::check(ww::softmax(second.view(), middle.view(), 1e-4F, stream));
  test::check(cudaStreamEndCapture(stream, &graph));
  test::check(cudaGraphInstantiate(&replay, graph, 0));
  for (int i = 0; i < 2; ++i) {
    test::check(cudaGraphLaunch(replay, stream));
    EXPECT_TRUE(test::same(second.read(), expected));
  }
  EXPECT_OK(cudaGraphExecDestroy(replay));
  EXPECT_OK(cudaGraphDestroy(graph));
}

TEST(softmax, refuses_bad_arguments_and_writes_nothing) {
  const device_matrix<float> out(4, 8), in(4, 8);
  for (const float temperature : {0.0F, -1.0F, FLT_MIN, INFINITY, NAN})
    EXPECT_TRUE(test::refused(ww::softmax(out.view(), in.view(), temperature, nullptr), "temperature"));
  EXPECT_TRUE(test::refused(ww::softmax(out.view(), {in.view().data, 8, 4}, 1, nullptr), "differ in shape"));
  EXPECT_TRUE(out.is_untouched());
}

TEST(softmax, refuses_overlapping_arguments) {
  test::expect_overlaps_refused({test::written(128), test::only_read(128)}, [](const test::places& at) {
    return ww::softmax(at[0].as<float>(4, 8), at[1].as<float>(4, 8), 1, nullptr);
  });
}

}  // namespace
