#include "machine/instructions/floats.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace checker::machine {
namespace {

using ptx::type_kind;

struct format {
  int exponent_bits;
  int fraction_bits;
  /// tf32 is stored as an f32 whose low bits are zero.
  int padding = 0;
  /// e4m3 uses the top exponent for finite values, all but one.
  bool has_infinity = true;
  /// The formats of four and six bits use that one too.
  bool has_nan = true;

  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  u64 infinity() const { return low_bits(exponent_bits) << fraction_bits; }
  u64 largest() const {
    return has_infinity ? infinity() - 1 : low_bits(exponent_bits + fraction_bits) - (has_nan ? 1 : 0);
  }
};

format format_of(ptx::type t) {
  switch (t.kind) {
    case type_kind::bf16: return {8, 7};
    case type_kind::tf32: return {8, 10, 13};
    case type_kind::e4m3: return {4, 3, 0, false};
    case type_kind::e5m2: return {5, 2};
    case type_kind::e2m1: return {2, 1, 0, false, false};
    case type_kind::e2m3: return {2, 3, 0, false, false};
    case type_kind::e3m2: return {3, 2, 0, false, false};
    default: return t.bits == 16 ? format{5, 10} : t.bits == 32 ? format{8, 23} : format{11, 52};
  }
}

bool rounds_away(rounding mode, bool negative) { return mode == (negative ? rounding::down : rounding::up); }

/// The nearest value to significand * 2^exponent in the direction of `mode`.
u64 encode(bool negative, u64 significand, int exponent, ptx::type to, rounding mode, bool saturate) {
  const format f = format_of(to);
  const u64 sign = negative ? sign_bit(to) : 0;
  if (significand == 0) return sign;

  const int top = std::max(exponent + static_cast<int>(std::bit_width(significand)) - 1, 1 - f.bias());
  const int dropped = top - f.fraction_bits - exponent;
  u64 kept = dropped <= 0 ? significand << -dropped : dropped < 64 ? significand >> dropped : 0;
  if (dropped > 0) {
    const u64 rest = significand & low_bits(dropped);
    const bool half = dropped <= 64 && (rest >> (dropped - 1) & 1) != 0;
    const bool more = (rest & low_bits(dropped - 1)) != 0;
    const bool up = mode == rounding::nearest ? half && (more || (kept & 1) != 0)
                    : mode == rounding::away  ? half
                                              : rest != 0 && rounds_away(mode, negative);
    kept += up ? 1 : 0;
  }
  // The leading bit of `kept` adds one to the exponent, and a carry out of it two.
  u64 magnitude = (static_cast<u64>(top + f.bias() - 1) << f.fraction_bits) + kept;
  if (magnitude > f.largest()) {
    const bool overflows = mode == rounding::nearest || mode == rounding::away || rounds_away(mode, negative);
    magnitude = overflows && !saturate ? f.infinity() : f.largest();
  }
  return sign | magnitude << f.padding;
}

}  // namespace

u64 canonical_nan(ptx::type of) {
  return of == ptx::f64 ? 0xfff8'0000'0000'0000 : low_bits(of.bits - 1) & ~low_bits(format_of(of).padding);
}

double to_double(u64 bits, ptx::type from) {
  if (from == ptx::f64) return std::bit_cast<double>(bits);
  if (from == ptx::f32) return std::bit_cast<float>(static_cast<u32>(bits));
  if (from == ptx::ue4m3) return to_double(bits & low_bits(7), ptx::e4m3);
  if (from == ptx::ue8m0) {
    const int exponent = static_cast<u8>(bits);
    return exponent == 0xff ? std::numeric_limits<double>::quiet_NaN() : std::ldexp(1.0, exponent - 127);
  }
  const format f = format_of(from);
  const u64 magnitude = (bits & low_bits(from.bits - 1)) >> f.padding;
  const auto exponent = static_cast<int>(magnitude >> f.fraction_bits);
  const u64 significand =
      (magnitude & low_bits(f.fraction_bits)) | (exponent != 0 ? u64{1} << f.fraction_bits : 0);
  const auto scale = std::bit_cast<double>(
      static_cast<u64>(1023 + std::max(exponent, 1) - f.bias() - f.fraction_bits) << 52);
  double value = static_cast<double>(significand) * scale;
  if (magnitude > f.largest()) {
    const bool infinite = f.has_infinity && magnitude == f.infinity();
    value = infinite ? std::numeric_limits<double>::infinity() : std::numeric_limits<double>::quiet_NaN();
  }
  return (bits & sign_bit(from)) != 0 ? -value : value;
}

u64 from_double(double value, ptx::type to, rounding mode, bool saturate) {
  const auto bits = std::bit_cast<u64>(value);
  if (to == ptx::f64) return bits;
  if (std::isnan(value)) return canonical_nan(to);
  const bool negative = std::signbit(value);
  if (std::isinf(value)) {
    const format f = format_of(to);
    return (negative ? sign_bit(to) : 0) | (saturate ? f.largest() : f.infinity()) << f.padding;
  }
  const auto exponent = static_cast<int>(bits >> 52 & 0x7ff);
  const u64 significand = (bits & low_bits(52)) | (exponent != 0 ? u64{1} << 52 : 0);
  return encode(negative, significand, std::max(exponent, 1) - 1075, to, mode, saturate);
}

u64 from_integer(u64 value, bool is_signed, ptx::type to, rounding mode) {
  const bool negative = is_signed && static_cast<s64>(value) < 0;
  return encode(negative, negative ? 0 - value : value, 0, to, mode, false);
}

u64 flush_subnormal(u64 bits, ptx::type of) {
  return (bits & format_of(of).infinity()) == 0 ? bits & sign_bit(of) : bits;
}

bool is_tiny(double value, ptx::type in, rounding mode) {
  const double least_normal = to_double(u64{1} << fraction_bits(in), in);
  return std::fabs(value) < least_normal &&
         std::fabs(to_double(from_double(2 * value, in, mode), in)) < 2 * least_normal;
}

int fraction_bits(ptx::type of) { return format_of(of).fraction_bits; }

double round_to_integer(double value, rounding mode) {
  switch (mode) {
    case rounding::zero: return std::trunc(value);
    case rounding::down: return std::floor(value);
    case rounding::up: return std::ceil(value);
    default: return std::nearbyint(value);
  }
}

double fused_to_odd(double a, double b, double c, rounding mode) {
  const double product = a * b;
  const double sum = product + c;
  if (sum == 0 && mode == rounding::down) return -(-product - c);
  if (!std::isfinite(sum)) return sum;
  // Knuth's two-sum gives what the addition lost.
  const double from_c = sum - product;
  const double error = (product - (sum - from_c)) + (c - from_c);
  if (error == 0 || (std::bit_cast<u64>(sum) & 1) != 0) return sum;
  return std::nextafter(sum, std::copysign(std::numeric_limits<double>::infinity(), error));
}

}  // namespace checker::machine
