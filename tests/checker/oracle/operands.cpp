#include "operands.hpp"

#include <cmath>
#include <limits>
#include <random>

namespace oracle {
namespace {

using u64 = std::uint64_t;

constexpr u64 ones(int count) { return count >= 64 ? ~u64{0} : (u64{1} << count) - 1; }

int exponent_bits(const value_type& type) { return type.element_bits - 1 - type.fraction_bits; }
int bias(const value_type& type) { return static_cast<int>(ones(exponent_bits(type) - 1)); }

std::vector<u64> edges_of(const value_type& type) {
  if (type.is_count)
    return {0, 1, 2, 7, 8, 15, 16, 17, 24, 31, 32, 33, 63, 64, 65, 255, 256, 257, 0x80000000, 0xffffffff};
  const u64 sign = u64{1} << (type.element_bits - 1);
  if (type.fraction_bits == 0) {
    const u64 half = u64{1} << type.element_bits / 2;
    return {0,          1,        2,        3,         127,      128,  255,      half - 1, half,
            half + 1,   0x7fffff, 0x800000, 0x1000001, sign - 1, sign, sign + 1, 0 - half, 0 - u64{129},
            0 - u64{2}, ~u64{0}};
  }
  const u64 normal = u64{1} << type.fraction_bits;
  const u64 one = bias(type) * normal;
  const u64 infinity = ones(exponent_bits(type)) * normal;
  return {0,
          sign,
          1,
          sign | (normal - 1),
          normal,
          normal + 1,
          sign | normal,
          one - normal,
          one - 1,
          one - 2,
          one,
          sign | one,
          one + 1,
          one + normal / 2,
          sign | (one + normal + normal / 4),
          infinity - 1,
          infinity,
          sign | infinity,
          infinity + normal / 2 + 1,
          sign | (infinity + 1)};
}

/// Often with few bits set, so that ties happen, and of a size near some format's limit.
u64 random_element(const value_type& type, std::mt19937_64& random) {
  const u64 bits = random();
  const u64 style = random() % 4;
  const u64 amount = random();
  if (type.is_count) return bits % 70;
  if (style == 0) return bits;
  if (type.fraction_bits == 0) {
    const u64 magnitude = (bits & ones(type.element_bits)) >> amount % type.element_bits;
    return style == 1   ? magnitude
           : style == 2 ? 0 - magnitude
                        : magnitude << (amount >> 8) % type.element_bits;
  }
  constexpr int limits[] = {-149, -133, -126, -24, -16, -14, -9, -6, 7, 8, 15, 16, 23, 31, 32, 63, 64, 127};
  const int exponent =
      static_cast<int>(amount % 4) - 2 +
      (style == 1 ? limits[(amount >> 8) % std::size(limits)] : static_cast<int>(amount >> 8 & 3));
  const u64 field = std::clamp<int>(exponent + bias(type), 0, 2 * bias(type));
  const u64 fraction =
      bits & ones(type.fraction_bits) &
      ~ones(static_cast<int>((amount >> 16) % type.fraction_bits) * static_cast<int>(amount >> 32 & 1));
  return (bits >> 63) << (type.element_bits - 1) | field << type.fraction_bits | fraction;
}

}  // namespace

value_type::value_type(const std::string& name) : is_count(name == "count") {
  const std::string base = name.substr(0, name.find("x2"));
  elements = base == name ? 1 : 2;
  element_bits = is_count ? 32 : base[0] == 'e' ? 8 : std::stoi(base.substr(base.find_first_of("1368")));
  for (const auto& [format, bits] :
       {std::pair{"f64", 52}, {"f32", 23}, {"f16", 10}, {"bf16", 7}, {"e4m3", 3}, {"e5m2", 2}}) {
    if (base == format) fraction_bits = bits;
  }
}

u64 value_type::element(u64 bits, int which) const {
  return bits >> which * element_bits & ones(element_bits);
}

double value_type::value_of(u64 element) const {
  const u64 fraction = element & ones(fraction_bits);
  const auto field = static_cast<int>(element >> fraction_bits & ones(exponent_bits(*this)));
  double size = std::ldexp(static_cast<double>(fraction + (field != 0 ? u64{1} << fraction_bits : 0)),
                           std::max(field, 1) - bias(*this) - fraction_bits);
  if (field > 2 * bias(*this))
    size = fraction == 0 ? std::numeric_limits<double>::infinity() : std::numeric_limits<double>::quiet_NaN();
  return element >> (element_bits - 1) != 0 ? -size : size;
}

double value_type::ulp_at(double value) const {
  return std::ldexp(1.0, std::max(std::ilogb(value), 1 - bias(*this)) - fraction_bits);
}

std::vector<operands> cases_for(const form& which) {
  std::mt19937_64 random(1);
  std::vector<operands> cases(which.inputs.size() == 1 ? 256 : 576);
  for (std::size_t input = 0; input < which.inputs.size(); ++input) {
    const value_type type(which.inputs[input]);
    const std::vector<u64> edges = edges_of(type);
    const std::size_t edge_cases = which.inputs.size() == 1 ? edges.size() : edges.size() * edges.size();
    for (std::size_t i = 0; i < cases.size(); ++i) {
      for (int element = 0; element < type.elements; ++element) {
        const std::size_t edge = element > 0 || input > 1                ? random()
                                 : input == 0 && which.inputs.size() > 1 ? i / edges.size()
                                                                         : i;
        const u64 bits = i < edge_cases ? edges[edge % edges.size()] : random_element(type, random);
        cases[i][input] |= (bits & ones(type.element_bits)) << element * type.element_bits;
      }
    }
  }
  for (operands& each : cases) each.back() = random();
  return cases;
}

}  // namespace oracle
