#include "machine/instructions/special_conversions.hpp"

#include "machine/instructions/float_rules.hpp"

namespace checker::machine {
namespace {

constexpr ptx::type pair_of_bf16{ptx::type_kind::bf16, 16, 2};

/// For the forms that take `a, b` as floats or `a` as a pair of bf16, and give two bytes. `to_byte(value, byte of extra)` converts one value.
template <class ToByte>
action narrow_to_bytes(decoder& d, ptx::type from, reg extra, ToByte to_byte) {
  d.require(from == ptx::f32 || from == pair_of_bf16);
  const auto both = [=, type = from.element()](u64 high, u64 low, u64 extras) {
    return to_byte(to_double(high, type), extras >> 8) << 8 | to_byte(to_double(low, type), extras);
  };
  const reg result = d.output(0), a = d.input(1, from);
  if (from == ptx::f32) return lanewise<u64, u64, u64>(result, {a, d.input(2, from), extra}, both);
  return lanewise<u64, u64>(result, {a, extra}, [=](u64 x, u64 extras) { return both(x >> 16, x, extras); });
}

std::size_t operands_for(ptx::type from) { return from == ptx::f32 ? 3 : 2; }

/// The sign is dropped, and whatever is below the least scale becomes that scale.
u64 power_of_two_for(double value, bool rounds_up, bool finite) {
  constexpr int nan = 0xff, bias = 127;
  if (std::isnan(value)) return nan;
  const double size = std::clamp(std::fabs(value), 0x1p-127, 0x1p128);
  const int exponent = std::ilogb(size);
  const int step = rounds_up && size > std::ldexp(1.0, exponent) ? 1 : 0;
  return std::min(exponent + step + bias, finite ? nan - 1 : nan);
}

/// `random` is below 1, and is added to the part of the last place that rounding toward zero drops. The manual defines that for
/// a result with all the bits of its type. A subnormal f16 has fewer, and is treated alike.
u64 round_with_random(double value, double random, ptx::type to, bool finite) {
  const u64 inner = from_double(value, to, rounding::zero, finite);
  if (!std::isfinite(value)) return inner;
  const double last_place = to_double(inner | 1, to) - to_double(inner & ~u64{1}, to);
  if ((value - to_double(inner, to)) / last_place < 1 - random) return inner;
  return finite && std::isinf(to_double(inner + 1, to)) ? inner : inner + 1;
}

}  // namespace

action round_to_scales(decoder& d, ptx::type from) {
  d.require(d.operand_count() == operands_for(from));
  return narrow_to_bytes(d, from, d.linker.literal(0),
                         [rounds_up = d.take_one({"rz", "rp"}) != 0, finite = d.take("satfinite")](
                             double value, u64) { return power_of_two_for(value, rounds_up, finite); });
}

action round_stochastically(decoder& d) {
  if (!d.has("f16x2") && !d.has("bf16x2"))
    d.unsupported("the manual does not say how four values share the random bits");
  const ptx::type to = d.take_type().element();
  d.require(d.take_type() == ptx::f32 && to.bits == 16 && d.operand_count() == 4);
  const int dropped = fraction_bits(ptx::f32) - fraction_bits(to);
  const auto element = [=, relu = d.take("relu"), finite = d.take("satfinite")](u64 a, u64 random) {
    const double value = to_double(a, ptx::f32);
    return round_with_random(relu && value <= 0 ? 0 : value,
                             std::ldexp(static_cast<double>(random & low_bits(dropped)), -dropped), to,
                             finite);
  };
  return lanewise<u64, u64, u64>(
      d.output(0), {d.input(1, ptx::f32), d.input(2, ptx::f32), d.input(3)},
      [=](u64 a, u64 b, u64 random) { return element(a, random >> 16) << 16 | element(b, random); });
}

action convert_fixed_point(decoder& d) {
  constexpr double steps_in_one = 64;
  constexpr u64 scales_of_one = 0x7f7f;
  const bool narrows = d.source.modifiers.back() != "s2f6x2";
  d.require(d.take("s2f6x2") && d.take("rn"));
  const ptx::type wide = d.take_type();
  const bool is_scaled = d.take("scaled::n2::ue8m0"), relu = d.take("relu"), finite = d.take("satfinite");
  const std::size_t unscaled_count = operands_for(wide);
  d.require(d.operand_count() == unscaled_count + (is_scaled ? 1 : 0) &&
            (narrows ? finite : wide == pair_of_bf16));
  const reg scales = is_scaled ? d.input(unscaled_count) : d.linker.literal(scales_of_one);
  if (narrows) {
    return narrow_to_bytes(d, wide, scales, [relu](double value, u64 scale) -> u64 {
      const double steps = std::nearbyint(value / to_double(scale, ptx::ue8m0) * steps_in_one);
      const double kept =
          std::isnan(steps) ? INT8_MAX : std::clamp<double>(steps, relu ? 0 : INT8_MIN, INT8_MAX);
      return static_cast<u8>(static_cast<int>(kept));
    });
  }
  const auto element = [=, rules = float_rules{.relu = relu}](u64 a, u64 scale) {
    return rules.write(static_cast<std::int8_t>(a) / steps_in_one * to_double(scale, ptx::ue8m0),
                       wide.element(), finite);
  };
  return lanewise<u64, u64>(d.output(0), {d.input(1), scales}, [=](u64 a, u64 both_scales) {
    return element(a >> 8, both_scales >> 8) << 16 | element(a, both_scales);
  });
}

}  // namespace checker::machine
