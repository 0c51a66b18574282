// The reference is the toolkit's host code, which shares nothing with the library's routes. It has these types from CUDA 12.8.
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <vector>

#include <cuda_fp4.h>

#include <warpwise/float_formats.cuh>
#include <warpwise/warpwise.cuh>

#include "support/device_buffer.hpp"

namespace ww = warpwise;

namespace {

using test::bytes;

template <class To, class From>
std::vector<To> same_bits(const std::vector<From>& from) {
  std::vector<To> to(from.size() * sizeof(From) / sizeof(To));
  std::memcpy(static_cast<void*>(to.data()), from.data(), from.size() * sizeof(From));
  return to;
}

/// Each thread takes 12 elements: eight, which fill words, then two, and then two again.
constexpr std::size_t run = 12;

template <int N, class To, class From, class... Rounding>
__device__ void convert_some(To* out, const From* in, std::size_t first, Rounding... rounding) {
  const auto results = ww::convert<To>(ww::load_vec<N>(in + first, ww::aligned<sizeof(From)>), rounding...);
  for (int i = 0; i < results.size(); ++i) out[first * results.size() / N + i] = results[i];
}

template <class To, class From, class... Rounding>
__global__ void convert_runs(To* out, const From* in, std::size_t count, Rounding... rounding) {
  const std::size_t first = (blockIdx.x * blockDim.x + threadIdx.x) * run;
  if (first >= count) return;
  convert_some<8>(out, in, first, rounding...);
  convert_some<2>(out, in, first + 8, rounding...);
  convert_some<2>(out, in, first + 10, rounding...);
}

template <class To, class From, class... Rounding>
std::vector<To> converted(const std::vector<From>& input, std::size_t result_count, Rounding... rounding) {
  const test::device_buffer<From> in(input);
  const test::device_buffer<To> out(result_count);
  convert_runs<<<input.size() / run / 128 + 1, 128>>>(out.data(), in.data(), input.size(), rounding...);
  return out.read();
}

/// Every sign and exponent, with each of eight leading mantissas and the floats on both sides. That has every value and tie of both formats.
std::vector<float> boundaries() {
  std::vector<std::uint32_t> bits;
  for (std::uint32_t high = 0; high < 1 << 12; ++high)
    bits.insert(bits.end(), {(high << 20) - 1, high << 20, (high << 20) + 1});
  return same_bits<float>(bits);
}

/// Each byte comes at every place of a run.
bytes every_byte() {
  bytes all;
  for (std::size_t i = 0; i < 256 * run; ++i)
    all.push_back(static_cast<std::uint8_t>(i / run + i % run * 37));
  return all;
}

template <class Packed, class From, class Widen>
void expect_fp4_of(const std::vector<From>& input, Widen widen) {
  bytes expected;
  for (std::size_t i = 0; i < input.size(); i += 2)
    expected.push_back(
        __nv_cvt_float2_to_fp4x2({widen(input[i]), widen(input[i + 1])}, __NV_E2M1, cudaRoundNearest));
  EXPECT_TRUE(test::same(same_bits<std::uint8_t>(converted<Packed>(input, input.size() / 2)), expected));
}

TEST(fp4, from_floats_at_every_boundary) {
  expect_fp4_of<ww::e2m1x2>(boundaries(), [](float x) { return x; });
}

TEST(fp4, from_every_half_into_the_toolkits_type) {
  std::vector<std::uint16_t> all(0x10008);
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = static_cast<std::uint16_t>(i);
  expect_fp4_of<__nv_fp4x2_e2m1>(same_bits<__half>(all), [](__half x) { return __half2float(x); });
}

TEST(fp4, every_value_to_wider_types) {
  std::vector<__half> halves;
  std::vector<float> floats;
  std::vector<int> integers;
  for (const std::uint8_t each : every_byte()) {
    for (const int shift : {0, 4}) {
      halves.emplace_back(__nv_cvt_fp4_to_halfraw(each >> shift & 15, __NV_E2M1));
      floats.push_back(__half2float(halves.back()));
      integers.push_back(static_cast<int>(nearbyintf(floats.back())));
    }
  }
  const auto input = same_bits<ww::e2m1x2>(every_byte());
  EXPECT_TRUE(test::same(same_bits<std::uint16_t>(converted<__half>(input, halves.size())),
                         same_bits<std::uint16_t>(halves)));
  EXPECT_TRUE(test::same(same_bits<std::uint32_t>(converted<float>(input, floats.size())),
                         same_bits<std::uint32_t>(floats)));
  EXPECT_TRUE(test::same(converted<int>(input, integers.size()), integers));
}

TEST(ue8m0, from_floats_at_every_boundary) {
  const std::vector<float> input = boundaries();
  bytes up, down;
  for (const float each : input) {
    up.push_back(__nv_cvt_float_to_e8m0(each, __NV_SATFINITE, cudaRoundPosInf));
    down.push_back(__nv_cvt_float_to_e8m0(each, __NV_SATFINITE, cudaRoundZero));
  }
  EXPECT_TRUE(test::same(same_bits<std::uint8_t>(converted<ww::ue8m0>(input, input.size())), up));
  EXPECT_TRUE(test::same(same_bits<std::uint8_t>(converted<__nv_fp8_e8m0>(
                             input, input.size(), std::remove_const_t<decltype(ww::toward_zero)>{})),
                         down));
}

TEST(ue8m0, every_value_to_float) {
  std::vector<std::uint32_t> expected;
  for (const std::uint8_t each : every_byte())
    expected.push_back(std::uint32_t{__nv_cvt_e8m0_to_bf16raw(each).x} << 16);
  const auto floats = converted<float>(same_bits<ww::ue8m0>(every_byte()), expected.size());
  EXPECT_TRUE(test::same(same_bits<std::uint32_t>(floats), expected));
}

}  // namespace
