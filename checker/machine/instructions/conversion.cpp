// cvt, between any two types.
#include "machine/instructions/float_rules.hpp"
#include "machine/instructions/special_conversions.hpp"

namespace checker::machine {
namespace {

std::optional<rounding> take_integer_rounding(decoder& d) {
  const std::optional<int> mode = d.take_any({"rni", "rzi", "rmi", "rpi"});
  return mode ? std::optional(static_cast<rounding>(*mode)) : std::nullopt;
}

s128 least_of(ptx::type type) { return type.is_signed() ? -(s128{1} << (type.bits - 1)) : 0; }
s128 largest_of(ptx::type type) { return low_bits(type.is_signed() ? type.bits - 1 : type.bits); }

// A result is extended as its type says, because its register may be wider.
action between_integers(decoder& d, ptx::type to, ptx::type from) {
  if (d.take("sat")) {
    return lanewise<u64>(d, [=](u64 a) {
      const u64 value = extend(a, from.bits, from.is_signed());
      return std::clamp(from.is_signed() ? s128{static_cast<s64>(value)} : s128{value}, least_of(to),
                        largest_of(to));
    });
  }
  const auto extension = [](ptx::type type) {
    return [mask = low_bits(type.bits), sign = type.is_signed() ? sign_bit(type) : 0](u64 a) {
      return ((a & mask) ^ sign) - sign;
    };
  };
  return lanewise<u64>(d, [read = extension(from), write = extension(to)](u64 a) { return write(read(a)); });
}

action integer_to_float(decoder& d, ptx::type to, ptx::type from) {
  const float_rules rules = float_rules::take(d);
  return lanewise<u64>(d, [=](u64 a) {
    const u64 bits = from_integer(extend(a, from.bits, from.is_signed()), from.is_signed(), to, rules.mode);
    return rules.clamps_to_unit ? rules.write(to_double(bits, to), to) : bits;
  });
}

action float_to_integer(decoder& d, ptx::type to, ptx::type from) {
  const std::optional<rounding> mode = take_integer_rounding(d);
  d.require(mode.has_value());
  const float_rules rules = float_rules::take(d);
  const u64 for_nan = from == ptx::f64 || to.bits == 64 ? extend(sign_bit(to), to.bits, to.is_signed()) : 0;
  return lanewise<u64>(d.output(0), {d.input(1, from)}, [=, mode = mode.value_or(rounding::zero)](u64 a) {
    const double value = round_to_integer(rules.read(a, from), mode);
    if (std::isnan(value)) return for_nan;
    return to_row(
        std::clamp(static_cast<s128>(std::clamp(value, -0x1p65, 0x1p65)), least_of(to), largest_of(to)));
  });
}

/// A conversion from or to f64 keeps what fits of a NaN's sign and payload.
u64 carry_nan(u64 bits, ptx::type to, ptx::type from) {
  const int gained = fraction_bits(to) - fraction_bits(from);
  const u64 payload = bits & low_bits(fraction_bits(from));
  const u64 quiet_nan = low_bits(to.bits - 1) & ~low_bits(fraction_bits(to) - 1);
  return ((bits & sign_bit(from)) != 0 ? sign_bit(to) : 0) | quiet_nan |
         (gained > 0 ? payload << gained : payload >> -gained);
}

action between_floats(decoder& d, ptx::type to_packed, ptx::type from_packed) {
  const ptx::type to = to_packed.element();
  const ptx::type from = from_packed.element();
  const std::optional<rounding> to_integer = take_integer_rounding(d);
  float_rules reading = float_rules::take(d);
  float_rules writing = reading;
  reading.flushes = reading.flushes && from == ptx::f32 && to.bits >= 32;
  writing.flushes = writing.flushes && to == ptx::f32;
  const bool finite = d.take("satfinite");
  d.require(to.bits > 8 || finite);
  const auto element = [=](u64 a) {
    const double value = reading.read(a, from);
    if (std::isnan(value) && !writing.clamps_to_unit && (to == ptx::f64 || from == ptx::f64)) {
      return carry_nan(reading.flushes ? canonical_nan(from) : a, to, from);
    }
    // Rounding away to tf32 is integer arithmetic on an H100, which treats a NaN as it does infinity.
    if (std::isnan(value) && writing.mode == rounding::away)
      return (a & ~low_bits(13)) - (finite ? u64{1} << 13 : 0);
    return writing.write(to_integer ? round_to_integer(value, *to_integer) : value, to, finite);
  };

  const reg result = d.output(0), a = d.input(1, from_packed);
  d.require(d.operand_count() == (to_packed.packing > from_packed.packing ? 3 : 2));
  if (to.bits == 32 && from.kind == ptx::type_kind::bf16 && !writing.flushes)
    return lanewise<u16>(result, {a}, [](u64 x) { return x << 16; });
  if (to_packed.packing == 1) return lanewise<u64>(result, {a}, element);
  const auto pair = [=](u64 high, u64 low) { return element(high) << to.stride_bits() | element(low); };
  if (from_packed.packing == 1) return lanewise<u64, u64>(result, {a, d.input(2, from)}, pair);
  return lanewise<u64>(result, {a}, [=](u64 x) { return pair(x >> from.stride_bits(), x); });
}

action pack(decoder& d) {
  d.take("sat");
  const int format = d.take_one({"u2", "s2", "u4", "s4", "u8", "s8", "u16", "s16"});
  d.require(d.take("s32"));
  const reg rest = d.take("b32") ? d.input(3) : d.linker.literal(0);
  return lanewise<s32, s32, u32>(d.output(0), {d.input(1), d.input(2), rest}, [format](s32 a, s32 b, u64 c) {
    const int bits = 2 << format / 2;
    const auto narrow = [&](s32 x) { return to_row(saturate(x, bits, format % 2 != 0)) & low_bits(bits); };
    return (c << bits | narrow(a)) << bits | narrow(b);
  });
}

action convert(decoder& d) {
  if (d.take("pack")) return pack(d);
  if (d.take("rs")) return round_stochastically(d);
  if (d.has("s2f6x2")) return convert_fixed_point(d);
  const ptx::type to = d.take_type();
  const ptx::type from = d.take_type();
  if (to.kind == ptx::type_kind::ue8m0) return round_to_scales(d, from);
  d.require(std::min(to.bytes(), from.bytes()) >= 1 && std::max(to.bits, from.bits) <= 64);
  if (from.is_float()) return to.is_float() ? between_floats(d, to, from) : float_to_integer(d, to, from);
  return to.is_float() ? integer_to_float(d, to, from) : between_integers(d, to, from);
}

constexpr family conversion_table[] = {{"cvt", convert}};

}  // namespace

family_list conversion_families() { return conversion_table; }

}  // namespace checker::machine
