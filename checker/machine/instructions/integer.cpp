// Integer arithmetic.
#include "machine/instructions/lanewise.hpp"

namespace checker::machine {
namespace {

template <class T>
using wider = std::conditional_t<sizeof(T) == 8, std::conditional_t<std::is_signed_v<T>, s128, u128>,
                                 std::conditional_t<std::is_signed_v<T>, s64, u64>>;

template <class T>
u64 wide_product(T a, T b) {
  return static_cast<u64>(wider<T>{a} * b);
}

template <class T>
u64 high_product(T a, T b) {
  return static_cast<u64>(wider<T>{a} * b >> 8 * sizeof(T));
}

s64 saturate_s32(s64 value) { return saturate(value, 32, true); }

/// The extended-precision forms: x + y, where `terms` gives both. Subtraction adds a complement, and the flag
/// is that addition's carry, not the manual's borrow: nvcc's 128-bit division mixes the two kinds.
template <class Terms>
action with_carry(decoder& d, int bits, bool subtracts, Terms terms) {
  const bool carries_in = d.source.opcode.ends_with('c');
  const predicate carry_out = d.take("cc") ? carry_predicate : sink_predicate;
  const reg result = d.output(0), a = d.input(1), b = d.input(2), c = d.input(d.operand_count() - 1);
  return [=](warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      const auto [x, y] = terms(w.values(a)[lane], w.values(b)[lane], w.values(c)[lane]);
      const bool carry = carries_in ? has_lane(w.test(carry_predicate), lane) : subtracts;
      const u128 sum = u128{x & low_bits(bits)} + ((subtracts ? ~y : y) & low_bits(bits)) + (carry ? 1 : 0);
      w.values(result)[lane] = static_cast<u64>(sum);
      w.set(carry_out, lane_bit(lane), sum >> bits != 0 ? all_lanes : 0);
    });
  };
}

bool uses_carry(const decoder& d) { return d.has("cc") || d.source.opcode.ends_with('c'); }

template <bool Subtracts>
action add(decoder& d) {
  const ptx::type type = d.take_type();
  if (uses_carry(d))
    return with_carry(d, type.bits, Subtracts, [](u64 a, u64 b, u64) { return std::pair(a, b); });
  const auto sum = [](auto a, auto b) { return Subtracts ? a - b : a + b; };
  if (d.take("sat")) return lanewise<s32, s32>(d, [=](s64 a, s64 b) { return saturate_s32(sum(a, b)); });
  if (type.packing > 1)
    return lanewise<u64, u64>(d, [=](u64 a, u64 b) { return per_element(type, sum, a, b); });
  return lanewise<u64, u64>(d, sum);
}

enum class product_part { low, high, wide };

/// Calls `build` with the function that gives the instruction's part of a product.
template <class Build>
action with_product(decoder& d, ptx::type type, Build build) {
  const auto part = static_cast<product_part>(d.take_one({"lo", "hi", "wide"}));
  if (d.source.opcode.ends_with("24")) {
    return build([shift = part == product_part::high ? 16 : 0, is_signed = type.is_signed()](u64 a, u64 b) {
      return static_cast<u64>(static_cast<s64>(extend(a, 24, is_signed) * extend(b, 24, is_signed)) >> shift);
    });
  }
  if (part == product_part::low && type.bits == 64) return build([](u64 a, u64 b) { return a * b; });
  if (part == product_part::low)
    return build([](u64 a, u64 b) { return u64{static_cast<u32>(a)} * static_cast<u32>(b); });
  return with_integer(d, type, [&]<class T>(T) {
    if (part == product_part::high)
      return build([](u64 a, u64 b) { return high_product(from_row<T>(a), from_row<T>(b)); });
    return build([](u64 a, u64 b) { return wide_product(from_row<T>(a), from_row<T>(b)); });
  });
}

action multiply(decoder& d) {
  return with_product(d, d.take_type(), [&](auto product) { return lanewise<u64, u64>(d, product); });
}

action multiply_add(decoder& d) {
  const ptx::type type = d.take_type();
  if (uses_carry(d) || d.has("sat")) {
    std::function<u64(u64, u64)> product;
    with_product(d, type, [&](auto chosen) {
      product = chosen;
      return action();
    });
    if (d.take("sat")) {
      return lanewise<u64, u64, s32>(
          d, [=](u64 a, u64 b, s64 c) { return saturate_s32(from_row<s32>(product(a, b)) + c); });
    }
    return with_carry(d, type.bits, false, [=](u64 a, u64 b, u64 c) { return std::pair(product(a, b), c); });
  }
  return with_product(d, type, [&](auto product) {
    return lanewise<u64, u64, u64>(d, [=](u64 a, u64 b, u64 c) { return product(a, b) + c; });
  });
}

/// Dividing by zero gives all ones, as on an H100.
template <bool Remainder>
action divide(decoder& d) {
  return with_integer(d, d.take_type(), [&]<class T>(T) {
    return lanewise<T, T>(d, [](T a, T b) -> u64 {
      if (b == 0) return ~u64{0};
      if (std::is_signed_v<T> && b == static_cast<T>(-1)) return Remainder ? 0 : 0 - to_row(a);
      return to_row(Remainder ? a % b : a / b);
    });
  });
}

template <bool Largest>
action integer_extreme(decoder& d) {
  const ptx::type type = d.take_type();
  const bool relu = d.take("relu");
  return with_integer(d, type.element(), [&]<class T>(T) {
    const auto pick = [least = relu ? T{0} : std::numeric_limits<T>::min()](T a, T b) {
      return std::max(least, Largest ? std::max(a, b) : std::min(a, b));
    };
    if (type.packing == 1) return lanewise<T, T>(d, pick);
    return lanewise<u64, u64>(d, [=](u64 a, u64 b) { return per_element(type, pick, a, b); });
  });
}

action absolute(decoder& d) {
  return with_integer(d, d.take_type(), [&]<class T>(T) {
    return lanewise<T>(d, [](T a) { return a > 0 ? to_row(a) : 0 - to_row(a); });
  });
}

action negate(decoder& d) {
  d.require(d.take_type().packing == 1);
  return lanewise<u64>(d, [](u64 a) { return 0 - a; });
}

action add_distance(decoder& d) {
  return with_integer(d, d.take_type(), [&]<class T>(T) {
    return lanewise<T, T, u64>(
        d, [](T a, T b, u64 c) { return c + to_row(std::max(a, b)) - to_row(std::min(a, b)); });
  });
}

/// dp2a and dp4a: `Terms` parts of a, times as many bytes of b.
template <int Terms>
action dot_product(decoder& d) {
  const int first_byte = Terms == 2 ? 2 * d.take_one({"lo", "hi"}) : 0;
  const bool a_signed = d.take_type().is_signed();
  const bool b_signed = d.take_type().is_signed();
  return lanewise<u64, u64, u64>(d, [=](u64 a, u64 b, u64 sum) {
    constexpr int bits = 32 / Terms;
    for (int i = 0; i < Terms; ++i)
      sum += extend(a >> i * bits, bits, a_signed) * extend(b >> 8 * (first_byte + i), 8, b_signed);
    return sum;
  });
}

/// clmad: a product and a sum of polynomials over GF(2), in which no bit carries into the next.
action carryless_multiply_add(decoder& d) {
  const int shift = 64 * d.take_one({"lo", "hi"});
  d.require(d.take("u64"));
  return lanewise<u64, u64, u64>(d, [shift](u64 a, u64 b, u64 sum) {
    u128 product = 0;
    for (; b != 0; b &= b - 1) product ^= u128{a} << std::countr_zero(b);
    return static_cast<u64>(product >> shift) ^ sum;
  });
}

constexpr family integer_table[] = {
    {"add", add<false>},
    {"addc", add<false>},
    {"sub", add<true>},
    {"subc", add<true>},
    {"mul", multiply},
    {"mul24", multiply},
    {"mad", multiply_add},
    {"madc", multiply_add},
    {"mad24", multiply_add},
    {"clmad", carryless_multiply_add},
    {"div", divide<false>},
    {"rem", divide<true>},
    {"min", integer_extreme<false>},
    {"max", integer_extreme<true>},
    {"abs", absolute},
    {"neg", negate},
    {"sad", add_distance},
    {"dp2a", dot_product<2>},
    {"dp4a", dot_product<4>},
};

}  // namespace

family_list integer_families() { return integer_table; }

}  // namespace checker::machine
