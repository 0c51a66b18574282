// The modifiers that float instructions share, and the rules that atomics and reductions take from them.
#pragma once

#include <cmath>

#include "machine/instructions/floats.hpp"
#include "machine/instructions/lanewise.hpp"

namespace checker::machine {

/// What happens to a result after rounding.
struct float_rules {
  rounding mode = rounding::nearest;
  bool flushes = false;
  bool clamps_to_unit = false;
  bool relu = false;

  static float_rules take(decoder& d) {
    return {static_cast<rounding>(d.take_any({"rn", "rz", "rm", "rp", "rna"}).value_or(0)), d.take("ftz"),
            d.take("sat"), d.take("relu")};
  }

  double read(u64 bits, ptx::type from) const {
    return to_double(flushes ? flush_subnormal(bits, from) : bits, from);
  }

  u64 write(double value, ptx::type to, bool finite = false) const {
    if (clamps_to_unit) value = value > 0 ? std::min(value, 1.0) : 0;
    if (relu && value <= 0) value = 0;
    const u64 bits = from_double(value, to, mode, finite);
    return flushes && is_tiny(value, to, mode) ? bits & sign_bit(to) : bits;
  }
};

/// Keeps the payload of an f64 NaN, as a GPU does.
inline double quieted(double nan) { return std::bit_cast<double>(std::bit_cast<u64>(nan) | u64{1} << 51); }

/// Ranks -0 below +0. A NaN loses to a number unless `nan_wins`.
inline u64 float_extreme(u64 a, u64 b, ptx::type type, bool largest, bool nan_wins) {
  const double x = to_double(a, type);
  const double y = to_double(b, type);
  if (std::isnan(x) && std::isnan(y)) return type == ptx::f64 ? to_row(quieted(y)) : canonical_nan(type);
  if (std::isnan(x) || std::isnan(y)) return nan_wins ? canonical_nan(type) : std::isnan(x) ? b : a;
  const bool a_is_less = x == y ? std::signbit(x) : x < y;
  return a_is_less == largest ? b : a;
}

}  // namespace checker::machine
