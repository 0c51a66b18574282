#include <array>

#include <warpwise/kernels/transpose.cuh>

#include "kernels/device_matrix.hpp"
#include "kernels/overlap.hpp"

namespace ww = warpwise;
using test::device_matrix;
using test::doubles;

namespace {

template <class T>
class transposing : public testing::Test {};
using element_types = testing::Types<std::uint8_t, std::uint16_t, std::uint32_t>;
TYPED_TEST_SUITE(transposing, element_types);

template <class T>
void expect_transposed(const test::shape& s) {
  SCOPED_TRACE(s);
  std::mt19937 random(1);
  doubles x(s.size()), expected(s.size());
  for (std::size_t i = 0; i < x.size(); ++i)
    expected[i % s.columns * s.rows + i / s.columns] = x[i] = static_cast<T>(random());
  const device_matrix<T> in(s.rows, s.columns, s.in, x), out(s.columns, s.rows, s.out);
  test::check(ww::transpose(out.view(), in.view(), nullptr));
  EXPECT_TRUE(test::same(out.read(), expected));
}

TYPED_TEST(transposing, any_shape) {
  const test::shape shapes[] = {{1, 1},
                                {1, 3000},
                                {1, 4096},
                                {1, 300, {}, {0, 1}},
                                {8, 24},
                                {300, 1},
                                {16, 16},
                                {272, 400},
                                {65, 129},
                                {48, 144, {16, 32}, {0, 16}},
                                {48, 144, {1, 0}},
                                {48, 144, {}, {0, 1}},
                                {48, 150, {0, 10}},
                                {80, 144, {1, 0}},
                                {80, 144, {}, {0, 1}},
                                {150, 17},
                                {300, 1, {0, 2}}};
  for (const test::shape& each : shapes) expect_transposed<TypeParam>(each);
}

TYPED_TEST(transposing, a_thin_matrix_of_several_tiles) {
  for (const int breadth : {2, 3, 5, 8, 9, 16, 17, 63}) {
    const int length = 9000 / breadth | 1;
    expect_transposed<TypeParam>({breadth, length});
    expect_transposed<TypeParam>({length, breadth});
    expect_transposed<TypeParam>({breadth, length, {1, 2}, {3, 1}});
    expect_transposed<TypeParam>({length, breadth, {1, 2}, {3, 1}});
  }
}

// Large enough for the wide tiles.
TYPED_TEST(transposing, a_large_matrix) {
  constexpr int rows = 4112 / sizeof(TypeParam) / 16 * 16 + 16, columns = 4144;
  std::vector<TypeParam> values(rows * columns);
  TypeParam* from = values.data();
  for (unsigned i = 0; i < rows * columns; ++i) from[i] = static_cast<TypeParam>(i * 0x9e3779b9U >> 8);
  const test::device_buffer<TypeParam> in(values), out(rows * columns);
  test::check(ww::transpose(ww::matrix{out.data(), columns, rows}, {in.data(), rows, columns}, nullptr));
  const std::vector<TypeParam> transposed = out.read();
  const TypeParam* to = transposed.data();
  int wrong = 0;
  for (int i = 0; i < rows * columns; ++i) wrong += to[i % columns * rows + i / columns] != from[i] ? 1 : 0;
  EXPECT_EQ(wrong, 0);
}

TEST(transpose, past_two_to_the_31_elements) {
  const test::distant_rows<std::uint8_t> in(2, {1, 2, 3, 4}), out(2, {});
  test::check(ww::transpose(out.view(), in.view(), nullptr));
  EXPECT_EQ(out.read(), (doubles{1, 3, 2, 4}));
}

TEST(transpose, refuses_bad_arguments_and_writes_nothing) {
  const device_matrix<float> in(2, 3), out(3, 2);
  EXPECT_TRUE(test::refused(ww::transpose(out.view(), {in.view().data, 3, 2}, nullptr), "not the transpose"));
  EXPECT_TRUE(test::refused(ww::transpose(out.view(), {out.view().data, 2, 3}, nullptr), "in place"));
  EXPECT_TRUE(test::refused(ww::transpose(out.view(), {nullptr, 2, 3}, nullptr), "null"));
  using four_bytes = std::array<char, 4>;
  auto* const odd = reinterpret_cast<four_bytes*>(reinterpret_cast<char*>(in.view().data) + 1);
  EXPECT_TRUE(test::refused(
      ww::transpose(ww::matrix{reinterpret_cast<four_bytes*>(out.view().data), 2, 2}, {odd, 2, 2}, nullptr),
      "not aligned"));
  EXPECT_TRUE(out.is_untouched());
}

TEST(transpose, refuses_overlapping_arguments) {
  test::expect_overlaps_refused({test::written(128), test::only_read(128)}, [](const test::places& at) {
    return ww::transpose(at[0].as<float>(8, 4), at[1].as<float>(4, 8), nullptr);
  });
}

}  // namespace
