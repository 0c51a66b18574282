// The reference is the toolkit's host code, which shares nothing with the library's routes.
#include <cmath>
#include <cstdint>
#include <cstring>
#include <random>
#include <type_traits>
#include <vector>

#include <warpwise/float_formats.cuh>
#include <warpwise/warpwise.cuh>

#include "support/device_buffer.hpp"

namespace ww = warpwise;

namespace {

using f16 = __half;
using bf16 = __nv_bfloat16;
using e4m3 = __nv_fp8_e4m3;
using e5m2 = __nv_fp8_e5m2;

template <class T>
T from_bits(std::uint32_t bits) {
  T value;
  std::memcpy(static_cast<void*>(&value), &bits, sizeof value);
  return value;
}

template <class T>
std::uint32_t bits_of(T value) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  return bits;
}

float widen(float value) { return value; }
float widen(f16 value) { return __half2float(value); }
float widen(bf16 value) { return __bfloat162float(value); }
float widen(e4m3 value) { return static_cast<float>(value); }
float widen(e5m2 value) { return static_cast<float>(value); }

template <class T>
T narrow(float value) {
  if constexpr (std::is_same_v<T, f16>) {
    return __float2half_rn(value);
  } else if constexpr (std::is_same_v<T, bf16>) {
    return __float2bfloat16_rn(value);
  } else {
    return T(value);
  }
}

/// A multiple of every vector length tested.
constexpr std::size_t granule = 24;

/// Every value of a narrow type. Of f32: every exponent and leading mantissa, with the low bits at, and on
/// both sides of, each narrow format's ties.
template <class T>
std::vector<T> samples() {
  std::vector<T> values;
  for (std::uint32_t high = 0; high < (sizeof(T) == 1 ? 0x100U : 0x10000U); ++high) {
    if constexpr (sizeof(T) < 4) {
      values.push_back(from_bits<T>(high));
    } else if (high % 16 <= 1 || high % 16 == 15) {
      for (const std::uint32_t low :
           {0x0, 0x1, 0xfff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001, 0xffff}) {
        values.push_back(from_bits<T>(high << 16 | low));
      }
    }
  }
  values.resize((values.size() + granule - 1) / granule * granule, values[1]);
  return values;
}

template <class T>
testing::AssertionResult agree(T actual, T expected) {
  if (bits_of(actual) == bits_of(expected) || (std::isnan(widen(actual)) && std::isnan(widen(expected)))) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "got " << widen(actual) << ", not " << widen(expected);
}

/// Each thread takes 12 values: a whole vector, an odd one and a scalar.
template <class To, class From>
__global__ void convert_all(To* out, const From* in, std::size_t count) {
  const std::size_t i = (blockIdx.x * blockDim.x + threadIdx.x) * 12;
  if (i >= count) return;
  ww::store(out + i, ww::convert<To>(ww::load_vec<8>(in + i, ww::aligned<4>)), ww::aligned<4>);
  ww::store(out + i + 8, ww::convert<To>(ww::load_vec<3>(in + i + 8)));
  out[i + 11] = ww::convert<To>(in[i + 11]);
}

template <class Sum, class From>
__global__ void accumulate_all(Sum* sums, const From* in, std::size_t count) {
  const std::size_t i = (blockIdx.x * blockDim.x + threadIdx.x) * 8;
  if (i >= count) return;
  auto four = ww::load_vec<4>(sums + i);
  auto three = ww::load_vec<3>(sums + i + 4);
  ww::accumulate(four, ww::load_vec<4>(in + i));
  ww::accumulate(three, ww::load_vec<3>(in + i + 4));
  ww::store(sums + i, four);
  ww::store(sums + i + 4, three);
  ww::accumulate(sums[i + 7], in[i + 7]);
}

template <class To, class From>
void expect_conversions() {
  const std::vector<From> input = samples<From>();
  const test::device_buffer<From> in(input);
  const test::device_buffer<To> out(input.size());
  convert_all<<<input.size() / 12 / 128 + 1, 128>>>(out.data(), in.data(), input.size());
  const std::vector<To> results = out.read();
  for (std::size_t i = 0; i < input.size(); ++i) {
    const To expected =
        std::is_same_v<To, From> ? from_bits<To>(bits_of(input[i])) : narrow<To>(widen(input[i]));
    ASSERT_TRUE(agree(results[i], expected)) << "from bits " << std::hex << bits_of(input[i]);
  }
}

template <class Sum, class From>
void expect_sums() {
  constexpr std::size_t count = 8192;
  std::mt19937 random(sizeof(Sum) * 8 + sizeof(From));
  std::vector<Sum> before(count);
  std::vector<From> input(count);
  for (std::size_t i = 0; i < count; ++i) {
    input[i] = from_bits<From>(random());
    // Half the sums are near their addend, where rounding and cancellation happen.
    const float scale = std::uniform_real_distribution<float>(-4, 4)(random);
    before[i] = i % 16 < 8 ? from_bits<Sum>(random()) : narrow<Sum>(widen(input[i]) * scale);
  }
  const test::device_buffer<From> in(input);
  const test::device_buffer<Sum> sums(before);
  accumulate_all<<<count / 8 / 128, 128>>>(sums.data(), in.data(), count);
  const std::vector<Sum> results = sums.read();
  // Sums of f32 are ordinary additions, which this file's --use_fast_math flushes.
  const auto flush = [](float x) {
    return std::is_same_v<Sum, float> && std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x;
  };
  for (std::size_t i = 0; i < count; ++i) {
    const Sum expected = narrow<Sum>(flush(flush(widen(before[i])) + flush(widen(input[i]))));
    ASSERT_TRUE(agree(results[i], expected)) << widen(before[i]) << " + " << widen(input[i]);
  }
}

template <class T>
class from_each_format : public testing::Test {};
using formats = testing::Types<float, f16, bf16, e4m3, e5m2>;
TYPED_TEST_SUITE(from_each_format, formats);

TYPED_TEST(from_each_format, convert) {
  expect_conversions<float, TypeParam>();
  expect_conversions<f16, TypeParam>();
  expect_conversions<bf16, TypeParam>();
  expect_conversions<e4m3, TypeParam>();
  expect_conversions<e5m2, TypeParam>();
}

TYPED_TEST(from_each_format, accumulate) {
  expect_sums<float, TypeParam>();
  expect_sums<f16, TypeParam>();
  expect_sums<bf16, TypeParam>();
  expect_sums<e4m3, TypeParam>();
}

}  // namespace
