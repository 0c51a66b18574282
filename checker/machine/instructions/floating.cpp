// Float arithmetic. An approximate instruction gives the exact result, which is within every bound.
#include <numbers>

#include "machine/instructions/float_rules.hpp"

namespace checker::machine {
namespace {

template <std::size_t, class T>
using repeat = T;

float flushed(float value) {
  return std::fabs(value) < std::numeric_limits<float>::min() ? std::copysign(0.0F, value) : value;
}

u64 f32_result(float value) { return std::isnan(value) ? u64{0x7fffffff} : to_row(value); }

/// Of several NaNs, the operand that an H100 passes on.
template <bool FirstWins = false, class... Doubles>
u64 f64_result(double value, Doubles... operands) {
  if (!std::isnan(value)) return to_row(value);
  const std::array<double, sizeof...(operands)> all{operands...};
  for (const std::size_t i : {FirstWins ? 0 : 1, 1, 2, 0}) {
    if (i < all.size() && std::isnan(all[i])) return to_row(quieted(all[i]));
  }
  return canonical_nan(ptx::f64);
}

/// Each operation has `native`, in the processor's own arithmetic, and `precise`, a double that rounds to any
/// narrower format as the exact result would.
struct sum {
  static auto native(auto a, auto b) { return a + b; }
  static double precise(rounding mode, double a, double b) { return fused_to_odd(a, 1, b, mode); }
};

struct difference {
  static auto native(auto a, auto b) { return a - b; }
  static double precise(rounding mode, double a, double b) { return fused_to_odd(a, 1, -b, mode); }
};

struct product {
  static auto native(auto a, auto b) { return a * b; }
  static double precise(rounding, double a, double b) { return a * b; }
};

struct fused {
  static auto native(auto a, auto b, auto c) { return std::fma(a, b, c); }
  static double precise(rounding mode, double a, double b, double c) { return fused_to_odd(a, b, c, mode); }
};

// An inexact quotient or root of floats is never so near a float that a double would hide the difference.
struct quotient {
  static auto native(auto a, auto b) { return a / b; }
  static double precise(rounding, double a, double b) { return a / b; }
};

struct reciprocal {
  static auto native(auto a) { return 1 / a; }
  static double precise(rounding, double a) { return 1 / a; }
};

struct root {
  static auto native(auto a) { return std::sqrt(a); }
  static double precise(rounding, double a) { return std::sqrt(a); }
};

template <class Operation, std::size_t... I>
action arithmetic(decoder& d, std::index_sequence<I...>) {
  const ptx::type type = d.take_type();
  // The mixed forms: all inputs but the last are narrower.
  const ptx::type narrow = d.peek_type() ? d.take_type() : type.element();
  const float_rules rules = float_rules::take(d);
  if (type == ptx::f64) {
    return [mode = rules.mode, compute = lanewise<repeat<I, double>...>(d, [](auto... x) {
                                 return f64_result<std::is_same_v<Operation, quotient>>(
                                     Operation::native(x...), x...);
                               })](warp& w, lane_mask lanes) {
      const rounding_scope scope(mode);
      compute(w, lanes);
    };
  }

  const auto precise = [=](auto... bits) {
    const auto operand_type = [&](std::size_t i) { return i + 1 < sizeof...(I) ? narrow : type.element(); };
    return rules.write(Operation::precise(rules.mode, rules.read(bits, operand_type(I))...), type.element());
  };
  if (type != ptx::f32 || narrow != type || rules.mode != rounding::nearest || rules.clamps_to_unit) {
    d.require(d.operand_count() == sizeof...(I) + 1);
    return lanewise<repeat<I, u64>...>(d.output(0), {d.input(I + 1, type)...},
                                       [=](auto... bits) { return per_element(type, precise, bits...); });
  }
  if (!rules.flushes)
    return lanewise<repeat<I, float>...>(d, [](auto... x) { return f32_result(Operation::native(x...)); });
  return lanewise<repeat<I, float>...>(d, [=](auto... x) {
    const float result = Operation::native(flushed(x)...);
    // Only this result may have been rounded up from one that is flushed.
    return std::fabs(result) == std::numeric_limits<float>::min() ? precise(to_row(x)...)
                                                                  : f32_result(flushed(result));
  });
}

template <class Operation, std::size_t Inputs>
action arithmetic(decoder& d) {
  return arithmetic<Operation>(d, std::make_index_sequence<Inputs>());
}

template <class Function>
action approximation(decoder& d, Function function) {
  d.require(d.take("approx"));
  const ptx::type type = d.take_type();
  const float_rules rules = float_rules::take(d);
  if (type == ptx::f64 && rules.flushes) {
    // These read and write only the high half.
    return lanewise<double>(d, [=](double a) {
      const double result = function(rules.read(to_row(a) & ~low_bits(32), type));
      return (std::isnan(result) ? low_bits(63) : flush_subnormal(to_row(result), type)) & ~low_bits(32);
    });
  }
  if (type == ptx::f64) return lanewise<double>(d, [=](double a) { return f64_result(function(a), a); });
  const auto element = [=](u64 a) {
    return rules.write(function(rules.read(a, type.element())), type.element());
  };
  return lanewise<u64>(d.output(0), {d.input(1, type)}, [=](u64 a) { return per_element(type, element, a); });
}

template <bool IsCosine>
action sine(decoder& d) {
  if (!d.take("2pi")) return approximation(d, [](double a) { return IsCosine ? std::cos(a) : std::sin(a); });
  // The angle is in whole turns. Bringing it into a quarter turn first is exact, and so gives exact zeros.
  return approximation(d, [](double a) {
    const double turn = std::remainder(a, 1), size = std::fabs(turn);
    return std::sin(2 * std::numbers::pi *
                    (IsCosine ? 0.25 - size : std::copysign(std::min(size, 0.5 - size), turn)));
  });
}

action divide_floats(decoder& d) {
  d.take("full");
  if (!d.take("approx")) return arithmetic<quotient, 2>(d);
  d.require(d.take_type() == ptx::f32);
  return lanewise<float, float>(d, [rules = float_rules::take(d)](float a, float b) {
    // The hardware multiplies by a reciprocal, which it flushes.
    const double x = rules.read(to_row(a), ptx::f32);
    const double y = rules.read(to_row(b), ptx::f32);
    return rules.write(std::fabs(y) > 0x1p126 ? x * std::copysign(0.0, y) : x / y, ptx::f32);
  });
}

template <class Operation>
action exact_or_approximate(decoder& d) {
  return d.has("approx") ? approximation(d, [](double a) { return Operation::native(a); })
                         : arithmetic<Operation, 1>(d);
}

template <bool Negates>
action change_sign(decoder& d) {
  const ptx::type type = d.take_type();
  const auto element = [type = type.element(), flushes = d.take("ftz")](u64 a) {
    if (std::isnan(to_double(a, type)))
      return type == ptx::f64 ? to_row(quieted(from_row<double>(a))) : canonical_nan(type);
    if (flushes) a = flush_subnormal(a, type);
    return Negates ? a ^ sign_bit(type) : a & ~sign_bit(type);
  };
  return lanewise<u64>(d.output(0), {d.input(1, type)}, [=](u64 a) { return per_element(type, element, a); });
}

action copy_sign(decoder& d) {
  const ptx::type type = d.take_type();
  return lanewise<u64, u64>(d.output(0), {d.input(1, type), d.input(2, type)},
                            [sign = sign_bit(type)](u64 a, u64 b) { return (a & sign) | (b & ~sign); });
}

template <bool Largest>
action extreme(decoder& d) {
  const ptx::type type = d.take_type();
  const auto element = [type = type.element(), flushes = d.take("ftz"), nan_wins = d.take("NaN"),
                        of_sizes = d.take("abs"), xors_signs = d.take("xorsign")](u64 a, u64 b) {
    const auto prepare = [&](u64 x) {
      return (flushes ? flush_subnormal(x, type) : x) & ~(of_sizes ? sign_bit(type) : 0);
    };
    const u64 result = float_extreme(prepare(a), prepare(b), type, Largest, nan_wins);
    return xors_signs && !std::isnan(to_double(result, type)) ? result | ((a ^ b) & sign_bit(type)) : result;
  };
  const auto pair = [=](u64 a, u64 b) { return per_element(type, element, a, b); };
  const reg a = d.input(1, type), b = d.input(2, type);
  if (d.operand_count() == 3) return lanewise<u64, u64>(d.output(0), {a, b}, pair);
  return lanewise<u64, u64, u64>(d.output(0), {a, b, d.input(3, type)},
                                 [=](u64 x, u64 y, u64 z) { return pair(pair(x, y), z); });
}

constexpr family float_table[] = {
    {"add", arithmetic<sum, 2>},
    {"sub", arithmetic<difference, 2>},
    {"mul", arithmetic<product, 2>},
    {"fma", arithmetic<fused, 3>},
    {"mad", arithmetic<fused, 3>},
    {"div", divide_floats},
    {"rcp", exact_or_approximate<reciprocal>},
    {"sqrt", exact_or_approximate<root>},
    {"rsqrt", [](decoder& d) { return approximation(d, [](double a) { return 1 / std::sqrt(a); }); }},
    {"sin", sine<false>},
    {"cos", sine<true>},
    {"lg2", [](decoder& d) { return approximation(d, [](double a) { return std::log2(a); }); }},
    {"ex2", [](decoder& d) { return approximation(d, [](double a) { return std::exp2(a); }); }},
    {"tanh", [](decoder& d) { return approximation(d, [](double a) { return std::tanh(a); }); }},
    {"abs", change_sign<false>},
    {"neg", change_sign<true>},
    {"copysign", copy_sign},
    {"min", extreme<false>},
    {"max", extreme<true>},
};

}  // namespace

family_list float_families() { return float_table; }

}  // namespace checker::machine
