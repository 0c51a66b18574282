// The portable conversions of HIP's four fp8 types, run on the host through double/.
#include <cmath>

#include <gtest/gtest.h>

#include <warpwise/float_formats.cuh>

// The HIP that the tests build with is older than these types.
#define BYTE_TYPE(name) \
  struct name {         \
    unsigned char bits; \
  }
BYTE_TYPE(__hip_fp8_e4m3);
BYTE_TYPE(__hip_fp8_e5m2);
BYTE_TYPE(__hip_fp8_e4m3_fnuz);
BYTE_TYPE(__hip_fp8_e5m2_fnuz);

namespace ww = warpwise;

namespace {

constexpr int sign_bit = 0x80;

struct format {
  int mantissa_bits;
  int bias;
  int largest_code;
  bool has_minus_zero;

  float value_of(int code) const {
    const int one = 1 << mantissa_bits, exponent = code / one;
    return std::ldexp(static_cast<float>(code % one + (exponent == 0 ? 0 : one)),
                      std::max(exponent, 1) - bias - mantissa_bits);
  }
  int negated(int code) const { return code == 0 && !has_minus_zero ? 0 : code | sign_bit; }
};

template <class T>
float decode(int code) {
  return ww::convert<float>(T{static_cast<unsigned char>(code)});
}

/// Every finite value, and the floats at and on both sides of every tie.
template <class T>
void expect_conversions(const format& layout) {
  const auto expect_code = [&](float value, int code) {
    EXPECT_EQ(ww::convert<T>(value).bits, code) << value;
    EXPECT_EQ(ww::convert<T>(-value).bits, layout.negated(code)) << -value;
  };
  for (int code = 0; code <= layout.largest_code; ++code) {
    const float value = layout.value_of(code), tie = (value + layout.value_of(code + 1)) / 2;
    const int next = std::min(code + 1, layout.largest_code);
    EXPECT_EQ(decode<T>(code), value);
    EXPECT_EQ(decode<T>(layout.negated(code)), -value);
    expect_code(value, code);
    expect_code(std::nextafter(tie, 0.0F), code);
    expect_code(tie, code % 2 == 0 ? code : next);
    expect_code(std::nextafter(tie, INFINITY), next);
  }
  expect_code(INFINITY, layout.largest_code);
  EXPECT_TRUE(std::isnan(decode<T>(ww::convert<T>(NAN).bits)));
  EXPECT_EQ(std::isnan(decode<T>(sign_bit)), !layout.has_minus_zero);
}

TEST(fp8, in_the_ocp_formats) {
  expect_conversions<__hip_fp8_e4m3>({3, 7, 0x7e, true});
  expect_conversions<__hip_fp8_e5m2>({2, 15, 0x7b, true});
}

TEST(fp8, in_the_fnuz_formats) {
  expect_conversions<__hip_fp8_e4m3_fnuz>({3, 8, 0x7f, false});
  expect_conversions<__hip_fp8_e5m2_fnuz>({2, 16, 0x7f, false});
}

}  // namespace
