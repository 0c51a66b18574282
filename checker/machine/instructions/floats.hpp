// Float formats as bits. Every one is a subset of double, which is how values are passed.
#pragma once

#include <cfenv>

#include "machine/basics.hpp"
#include "ptx/types.hpp"

namespace checker::machine {

enum class rounding { nearest, zero, down, up, away };

/// Types are of one element. Bits above it are ignored.
double to_double(u64 bits, ptx::type from);

/// With `saturate`, infinity and whatever is too large become the largest finite value. A format with no infinity needs that, and one
/// with no NaN gives its largest value for a NaN. It is not for the types of scales.
u64 from_double(double value, ptx::type to, rounding mode = rounding::nearest, bool saturate = false);
u64 from_integer(u64 value, bool is_signed, ptx::type to, rounding mode);

/// The NaN that a GPU makes: all ones but the sign, except in f64.
u64 canonical_nan(ptx::type of);

/// A subnormal becomes a zero of its sign.
u64 flush_subnormal(u64 bits, ptx::type of);

/// Whether a value would be below the least normal one even if rounded with no limit on its exponent.
bool is_tiny(double value, ptx::type in, rounding mode);

int fraction_bits(ptx::type of);

constexpr u64 sign_bit(ptx::type of) { return u64{1} << (of.bits - 1); }

double round_to_integer(double value, rounding mode);

/// a * b + c, where the product is exact in a double. An inexact result is the neighbour with an odd last bit,
/// so that rounding it to a narrower format is like rounding the exact value.
double fused_to_odd(double a, double b, double c, rounding mode);

/// Sets the processor's rounding mode while it lives.
class rounding_scope {
 public:
  explicit rounding_scope(rounding mode) : changed_(mode != rounding::nearest) {
    if (changed_)
      std::fesetround(mode == rounding::zero   ? FE_TOWARDZERO
                      : mode == rounding::down ? FE_DOWNWARD
                                               : FE_UPWARD);
  }
  rounding_scope(const rounding_scope&) = delete;
  rounding_scope& operator=(const rounding_scope&) = delete;
  ~rounding_scope() {
    if (changed_) std::fesetround(FE_TONEAREST);
  }

 private:
  bool changed_;
};

}  // namespace checker::machine
