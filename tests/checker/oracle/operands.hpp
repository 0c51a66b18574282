#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "forms.hpp"

namespace oracle {

/// What a type's name says of its values. "count" is a 32-bit shift count.
struct value_type {
  explicit value_type(const std::string& name);

  int element_bits = 0;
  int elements = 1;
  /// 0 for an integer.
  int fraction_bits = 0;
  bool is_count = false;

  /// PTX keeps bytes in 16-bit registers.
  int register_bits() const { return std::max(element_bits * elements, 16); }
  std::uint64_t element(std::uint64_t bits, int which) const;
  double value_of(std::uint64_t element) const;
  /// The gap between floats at that size.
  double ulp_at(double value) const;
};

/// a, b, c, e, and a word whose low bit is k.
using operands = std::array<std::uint64_t, 5>;

/// Every pair of edge cases for a and b, then random values. Always the same, and a multiple of 32.
std::vector<operands> cases_for(const form& which);

}  // namespace oracle
