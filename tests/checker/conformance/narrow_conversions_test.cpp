// Blackwell's forms of cvt. The reference is the toolkit's host code, or for the forms that it lacks, the PTX manual.
#include <bit>
#include <cmath>
#include <functional>

#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>

#include "ptx_kernel.hpp"

namespace {

using std::uint32_t;
using test::words;

class narrow_conversions : public testing::Test {
  void SetUp() override {
    if (test::device_arch() / 10 != 10) GTEST_SKIP();
  }
};

struct narrow_format {
  std::string name;
  /// From one value of a pair to the other.
  int stride;
  uint32_t value_count;
  std::function<uint32_t(float)> narrow;
  std::function<__half_raw(uint32_t)> widen;
};

std::vector<narrow_format> narrow_formats() {
  const auto fp8 = [](const char* name, __nv_fp8_interpretation_t kind) {
    // The toolkit keeps some bits of a NaN, where an H100 gives 0x7f.
    return narrow_format{
        name, 8, 256,
        [=](float x) { return std::isnan(x) ? 0x7f : __nv_cvt_float_to_fp8(x, __NV_SATFINITE, kind); },
        [=](uint32_t x) { return __nv_cvt_fp8_to_halfraw(x, kind); }};
  };
  const auto fp6 = [](const char* name, __nv_fp6_interpretation_t kind) {
    return narrow_format{name, 8, 64,
                         [=](float x) { return __nv_cvt_float_to_fp6(x, kind, cudaRoundNearest); },
                         [=](uint32_t x) { return __nv_cvt_fp6_to_halfraw(x, kind); }};
  };
  return {fp8("e4m3x2", __NV_E4M3),
          fp8("e5m2x2", __NV_E5M2),
          fp6("e2m3x2", __NV_E2M3),
          fp6("e3m2x2", __NV_E3M2),
          {"e2m1x2", 4, 16, [](float x) { return __nv_cvt_float_to_fp4(x, __NV_E2M1, cudaRoundNearest); },
           [](uint32_t x) { return __nv_cvt_fp4_to_halfraw(x, __NV_E2M1); }}};
}

float from_f16(uint32_t bits) { return __half2float(__half_raw{static_cast<unsigned short>(bits)}); }
float from_bf16(uint32_t bits) { return std::bit_cast<float>(bits << 16); }
uint32_t to_bf16(float value) { return __nv_bfloat16_raw(__float2bfloat16_rn(value)).x; }
float after_relu(float value, bool relu) { return relu && value <= 0 ? 0 : value; }

/// Values of one type, each in a word of its own.
struct wide_values {
  std::string type;
  words bits;
  float (*value_of)(uint32_t);

  /// The PTX that takes the words i0 and i1 as the upper and the lower value of a pair, and gives `narrow`.
  std::string narrowing(const std::string& form) const {
    const std::string head = "cvt." + form + "." + type + " narrow, ";
    return type == "f32" ? head + "i0, i1;" : "prmt.b32 i0, i1, i0, 0x5410; " + head + "i0;";
  }
};

/// Every f16 and bf16. Of f32, every sign and exponent with each of 16 leading mantissas, and the floats on both sides, which has every value and tie of each narrow format.
std::vector<wide_values> wide_inputs() {
  words floats, halves;
  for (uint32_t high = 0; high < 1 << 13; ++high)
    floats.insert(floats.end(), {(high << 19) - 1, high << 19, (high << 19) + 1});
  for (uint32_t i = 0; i < 1 << 16; ++i) halves.push_back(i);
  return {{"f32", floats, [](uint32_t bits) { return std::bit_cast<float>(bits); }},
          {"bf16x2", halves, from_bf16},
          {"f16x2", halves, from_f16}};
}

std::string with_narrow_result(const std::string& code, int stride) {
  return stride == 4 ? ".reg .b8 narrow; " + code + " cvt.u32.u8 o0, narrow;"
                     : ".reg .b16 narrow; " + code + " cvt.u32.u16 o0, narrow;";
}

void expect_narrowing(const std::string& form, const wide_values& from, int stride,
                      const std::function<uint32_t(float)>& narrow) {
  words expected;
  for (std::size_t i = 0; i < from.bits.size(); i += 2)
    expected.push_back(narrow(from.value_of(from.bits[i])) << stride |
                       narrow(from.value_of(from.bits[i + 1])));
  const std::string code = with_narrow_result(from.narrowing(form), stride);
  EXPECT_TRUE(test::same(test::run_ptx(code, from.bits, 2, 1), expected)) << code;
}

/// Each value is the upper one of a pair, and the lower one of another.
void expect_widening(const std::string& form, int stride, uint32_t value_count,
                     const std::function<uint32_t(uint32_t)>& widen) {
  words pairs, expected;
  for (uint32_t i = 0; i < 256; ++i) {
    const uint32_t high = i % value_count, low = (5 * i + 3) % value_count;
    pairs.push_back(high << stride | low);
    expected.push_back(widen(high) << 16 | widen(low));
  }
  const std::string code = (stride == 4 ? ".reg .b8 narrow; cvt.u8.u32" : ".reg .b16 narrow; cvt.u16.u32") +
                           (" narrow, i0; cvt." + form + " o0, narrow;");
  EXPECT_TRUE(test::same(test::run_ptx(code, pairs, 1, 1), expected)) << code;
}

TEST_F(narrow_conversions, to_floats_of_four_six_and_eight_bits) {
  for (const wide_values& from : wide_inputs()) {
    for (const narrow_format& to : narrow_formats()) {
      for (const bool relu : {false, true})
        expect_narrowing((relu ? "rn.satfinite.relu." : "rn.satfinite.") + to.name, from, to.stride,
                         [&](float x) { return to.narrow(after_relu(x, relu)); });
    }
  }
}

TEST_F(narrow_conversions, from_floats_of_four_six_and_eight_bits) {
  for (const narrow_format& from : narrow_formats()) {
    for (const bool relu : {false, true}) {
      const std::string rounding = relu ? "rn.relu." : "rn.";
      const auto as_f16 = [&](uint32_t x) {
        return relu && from_f16(from.widen(x).x) <= 0 ? 0 : from.widen(x).x;
      };
      expect_widening(rounding + "f16x2." + from.name, from.stride, from.value_count, as_f16);
      expect_widening(rounding + "bf16x2." + from.name, from.stride, from.value_count,
                      [&](uint32_t x) { return to_bf16(from_f16(as_f16(x))); });
    }
  }
}

TEST_F(narrow_conversions, to_and_from_scales) {
  for (const wide_values& from : wide_inputs()) {
    if (from.type == "f16x2") continue;
    for (const cudaRoundMode rounding : {cudaRoundZero, cudaRoundPosInf}) {
      for (const __nv_saturation_t saturation : {__NV_NOSAT, __NV_SATFINITE}) {
        const std::string form = std::string(rounding == cudaRoundZero ? "rz" : "rp") +
                                 (saturation == __NV_SATFINITE ? ".satfinite" : "") + ".ue8m0x2";
        expect_narrowing(form, from, 8,
                         [&](float x) { return __nv_cvt_float_to_e8m0(x, saturation, rounding); });
      }
    }
  }
  expect_widening("rn.bf16x2.ue8m0x2", 8, 256, [](uint32_t x) { return __nv_cvt_e8m0_to_bf16raw(x).x; });
}

TEST_F(narrow_conversions, to_and_from_fixed_point) {
  const auto steps_in = [](float x, float least) {
    return std::isnan(x) ? 127 : static_cast<int>(std::clamp(std::rint(64 * x), least, 127.0F)) & 0xff;
  };
  for (const wide_values& from : wide_inputs()) {
    if (from.type == "f16x2") continue;
    expect_narrowing("rn.satfinite.s2f6x2", from, 8, [&](float x) { return steps_in(x, -128); });
    expect_narrowing("rn.satfinite.relu.s2f6x2", from, 8, [&](float x) { return steps_in(x, 0); });
  }
  expect_widening("rn.bf16x2.s2f6x2", 8, 256,
                  [](uint32_t x) { return to_bf16(static_cast<std::int8_t>(x) / 64.0F); });

  // The upper value has the scale 4, and the lower one 1/2.
  const words scaled = test::run_ptx(R"(.reg .b16 narrow, scales; mov.b16 scales, 0x817e;
      cvt.rn.satfinite.scaled::n2::ue8m0.s2f6x2.f32 narrow, i0, i0, scales; cvt.u32.u16 o0, narrow;
      cvt.rn.scaled::n2::ue8m0.bf16x2.s2f6x2 o1, narrow, scales;)",
                                     words(32, std::bit_cast<uint32_t>(-0.75F)), 1, 2);
  EXPECT_EQ(scaled[0], (256 - 12) << 8 | (256 - 96));
  EXPECT_EQ(scaled[1], to_bf16(-0.75F) * 0x10001);
}

/// The manual adds the random bits to those that are dropped. With `least`, the first float that is a normal f16, both formats have all their bits.
TEST_F(narrow_conversions, stochastic_rounding_adds_the_random_bits) {
  constexpr uint32_t least = 0x38800000, past_f16 = 0x47800000, sign = 0x80000000;
  for (const int dropped : {13, 16}) {
    const uint32_t mask = (1U << dropped) - 1, end = dropped == 13 ? past_f16 : 0x7f800000;
    const auto truncated = [&](uint32_t bits, bool finite) -> uint32_t {
      if (finite) bits = (bits & sign) | std::min(bits & ~sign, end - 1);
      const auto value = std::bit_cast<float>(bits & ~mask);
      return dropped == 13 ? __half_raw(__float2half_rn(value)).x : to_bf16(value);
    };
    std::mt19937 random(dropped);
    words in, expected;
    for (int i = 0; i < 4096; ++i) {
      const uint32_t a =
          (i < 64 ? end - 1 - random() % mask : least + random() % (end - least)) | (random() & sign);
      const uint32_t b = least + random() % (end - least);
      // Those of `a` just reach a carry, or just miss it.
      const uint32_t for_a = (0 - a - i % 2) & mask, for_b = random() & mask;
      in.insert(in.end(), {a, b, for_a << 16 | for_b});
      expected.push_back(truncated(a + for_a, false) << 16 | truncated(b + for_b, false));
      expected.push_back((a < sign ? truncated(a + for_a, true) << 16 : 0) | truncated(b + for_b, true));
    }
    const std::string types = dropped == 13 ? "f16x2.f32" : "bf16x2.f32";
    const std::string code =
        "cvt.rs." + types + " o0, i0, i1, i2; cvt.rs.relu.satfinite." + types + " o1, i0, i1, i2;";
    EXPECT_TRUE(test::same(test::run_ptx(code, in, 3, 2), expected)) << code;
  }
}

}  // namespace
