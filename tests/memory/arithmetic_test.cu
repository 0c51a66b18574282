// Element-wise arithmetic, `map`, and the first n elements of a vector.
#include <warpwise/float_formats.cuh>
#include <warpwise/warpwise.cuh>

#include "kernels/device_matrix.hpp"

namespace ww = warpwise;
using test::device_matrix;
using test::doubles;

namespace {

constexpr int results = 9;

/// The length is odd, so that a pair is left half empty.
template <class T>
__global__ void compute(ww::matrix<T> out, ww::matrix<T> in) {
  const auto own = ww::aligned<sizeof(T)>;
  const int first = 5 * static_cast<int>(threadIdx.x);
  const auto a = ww::load_vec<5>(in.row(0) + first, own), b = ww::load_vec<5>(in.row(1) + first, own);
  auto c = a;
  c *= 0.3F;
  const ww::vec<T, 5> all[results] = {
      a + b,
      a - b,
      a * b,
      a / b,
      a / 3,
      -a,
      c,
      ww::convert<T>(a - ww::convert<float>(b)),
      ww::map([](float x, float y, int z) { return fmaf(x, y, z); }, a, b, 3)};
  for (int i = 0; i < results; ++i) ww::store(out.row(i) + first, all[i], own);
}

template <class T>
class arithmetic : public testing::Test {};
TYPED_TEST_SUITE(arithmetic, test::float_types);

TYPED_TEST(arithmetic, rounds_once) {
  using T = TypeParam;
  constexpr int count = 5 * 64;
  doubles x = test::random_values<T>(2 * count, 1);
  x[0] = x[count + 1] = test::nan;
  x[2] = -0.0;
  x[3] = 0x1p-20;
  const device_matrix<T> in(2, count, {}, x), out(results, count);
  compute<<<1, 64>>>(out.view(), in.view());
  const doubles actual = out.read();
  for (int i = 0; i < count; ++i) {
    const auto a = static_cast<float>(x[i]), b = static_cast<float>(x[count + i]);
    const float exact[results] = {
        a + b, a - b, a * b, a / b, a * (1.0F / 3), -a, a * 0.3F, a - b, std::fma(a, b, 3.0F)};
    for (int r = 0; r < results; ++r) {
      const double found = actual[r * count + i], expected = test::to_double(test::from_double<T>(exact[r]));
      ASSERT_TRUE(std::isnan(expected) ? std::isnan(found)
                                       : found == expected && std::signbit(found) == std::signbit(expected))
          << "result " << r << " of " << a << " and " << b << " is " << found;
    }
  }
}

namespace mine {

/// As a program written before the library had operators would have it.
template <class T, int N>
__device__ ww::vec<T, N> operator+(const ww::vec<T, N>& a, const ww::vec<T, N>&) {
  return a;
}

__global__ void on_integers(int* out, ww::vec<int, 2> a) {
  ww::store(out, (7 - a) * a / 2);
  ww::store(out + 2, a + a);
  ww::store(out + 4, ww::map([](bool is_odd) { return is_odd ? 1 : -1; },
                             ww::map([](int x) { return x % 2 != 0; }, a)));
}

}  // namespace mine

TEST(vec, has_integer_arithmetic_and_yields_to_a_programs_own) {
  const test::device_buffer<int> out(6);
  mine::on_integers<<<1, 1>>>(out.data(), {3, 10});
  EXPECT_EQ(out.read(), (std::vector<int>{6, -15, 3, 10, 1, -1}));
}

template <class Count, class... Options>
__global__ void move_first(short* loaded, short* stored, const short* in, Count count) {
  ww::store(loaded, ww::load_first<8>(count, in, -1, Options{}...));
  ww::store_first(count, stored, ww::vec<short, 8>{1, 2, 3, 4, 5, 6, 7, 8}, Options{}...);
}

/// The source ends where its allocation does, so the checker sees any load past it.
template <class Count, class... Options>
void expect_first(Count count, int offset, Options...) {
  const int moved = static_cast<int>(std::clamp<long long>(count, 0, 8));
  std::vector<short> source(offset + moved + (moved == 0 ? 1 : 0), 9), loaded(8, -1), stored(offset + 8, 0);
  short* in = nullptr;
  test::check(cudaMalloc(&in, source.size() * sizeof(short)));
  test::check(cudaMemcpy(in, source.data(), source.size() * sizeof(short), cudaMemcpyHostToDevice));
  const test::device_buffer<short> got(8), put(stored);
  move_first<Count, Options...><<<1, 1>>>(got.data(), put.data() + offset, in + offset, count);
  for (int i = 0; i < moved; ++i) {
    loaded[i] = 9;
    stored[offset + i] = static_cast<short>(i + 1);
  }
  EXPECT_TRUE(test::same(got.read(), loaded)) << count;
  EXPECT_TRUE(test::same(put.read(), stored)) << count;
  cudaFree(in);
}

TEST(first_elements, for_any_count) {
  for (int count = -2; count <= 10; ++count) {
    expect_first(count, 0);
    expect_first(count, 1, ww::aligned<2>, ww::cache::streaming);
  }
  expect_first(1LL << 32, 0);
  expect_first(3U, 0, ww::space::global);
}

}  // namespace
