// Logic, shifts and bit fields.
#include "machine/instructions/lanewise.hpp"

namespace checker::machine {
namespace {

constexpr u32 not_found = ~u32{0};

template <class Operation>
action logic(decoder& d) {
  if (!d.take_type().is_predicate()) return lanewise<u64, u64>(d, Operation());
  return [result = d.predicate_output(0), a = d.predicate_input(1), b = d.predicate_input(2)](
             warp& w, lane_mask lanes) { w.set(result, lanes, Operation()(w.test(a), w.test(b))); };
}

action complement(decoder& d) {
  if (!d.take_type().is_predicate()) return lanewise<u64>(d, std::bit_not<>());
  return [result = d.predicate_output(0), a = d.predicate_input(1)](warp& w, lane_mask lanes) {
    w.set(result, lanes, ~w.test(a));
  };
}

action is_zero(decoder& d) {
  return lanewise<u64>(d, [mask = low_bits(d.take_type().bits)](u64 a) { return (a & mask) == 0; });
}

action look_up_table(decoder& d) {
  d.take_type();
  const std::optional<int> joins_with_and = d.take_any({"or", "and"});
  const reg result = joins_with_and ? d.linker.temporary(d.operand_count()) : d.output(0);
  action compute = lanewise<u32, u32, u32>(
      result, {d.input(1), d.input(2), d.input(3)}, [table = d.immediate(4)](u32 a, u32 b, u32 c) {
        u32 bits = 0;
        for (int row = 0; row < 8; ++row) {
          if ((table >> row & 1) != 0)
            bits |= ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c);
        }
        return bits;
      });
  if (!joins_with_and) return compute;
  return [=, value = d.output(d.parts(0)[0]), flag = d.second_output(0), other = d.predicate_input(5)](
             warp& w, lane_mask lanes) {
    compute(w, lanes);
    lane_mask nonzero = 0;
    for_each_lane(lanes, [&](int lane) {
      w.values(value)[lane] = w.values(result)[lane];
      nonzero |= w.values(result)[lane] != 0 ? lane_bit(lane) : 0;
    });
    w.set(flag, lanes, *joins_with_and != 0 ? nonzero & w.test(other) : nonzero | w.test(other));
  };
}

action shift_left(decoder& d) {
  d.take_type();
  return lanewise<u64, u32>(d, [](u64 a, u64 count) { return count < 64 ? a << count : 0; });
}

action shift_right(decoder& d) {
  return with_integer(d, d.take_type(), [&]<class T>(T) {
    return lanewise<T, u32>(d, [](T a, u32 count) -> T {
      constexpr u32 bits = 8 * sizeof(T);
      return count < bits || std::is_signed_v<T> ? a >> std::min(count, bits - 1) : 0;
    });
  });
}

/// A count of bits under `.clamp` or `.wrap`.
auto take_count_rule(decoder& d) {
  return [wraps = d.take_one({"clamp", "wrap"}) != 0](u32 count) {
    return static_cast<int>(wraps ? count % 32 : std::min(count, 32U));
  };
}

action funnel_shift(decoder& d) {
  d.take_type();
  const bool left = d.take_one({"r", "l"}) != 0;
  return lanewise<u32, u32, u32>(d, [left, limit = take_count_rule(d)](u64 low, u64 high, u32 count) {
    return (high << 32 | low) >> (left ? 32 - limit(count) : limit(count));
  });
}

action extend_low_bits(decoder& d) {
  return lanewise<u64, u32>(
      d, [is_signed = d.take_type().is_signed(), limit = take_count_rule(d)](u64 a, u32 count) {
        return limit(count) == 0 ? 0 : extend(a, limit(count), is_signed);
      });
}

action bit_mask(decoder& d) {
  d.take_type();
  return lanewise<u32, u32>(d, [limit = take_count_rule(d)](u32 start, u32 count) {
    return low_bits(limit(count)) << limit(start);
  });
}

action count_ones(decoder& d) {
  return lanewise<u64>(d, [mask = low_bits(d.take_type().bits)](u64 a) { return std::popcount(a & mask); });
}

action count_leading_zeros(decoder& d) {
  return lanewise<u64>(
      d, [bits = d.take_type().bits](u64 a) { return bits - std::bit_width(a & low_bits(bits)); });
}

action find_top_bit(decoder& d) {
  return lanewise<u64>(d, [type = d.take_type(), as_shift = d.take("shiftamt")](u64 a) -> u32 {
    u64 value = extend(a, type.bits, type.is_signed());
    if (type.is_signed() && static_cast<s64>(value) < 0) value = ~value;
    if (value == 0) return not_found;
    return as_shift ? type.bits - std::bit_width(value) : std::bit_width(value) - 1;
  });
}

action find_nth_one(decoder& d) {
  d.take_type();
  return lanewise<u32, u32, s32>(d, [](u32 bits, u32 place, s64 offset) {
    if (offset == 0) return place < 32 && has_lane(bits, static_cast<int>(place)) ? place : not_found;
    for (s64 left = std::abs(offset); place < 32; place += offset > 0 ? 1 : -1) {
      if (has_lane(bits, static_cast<int>(place)) && --left == 0) return place;
    }
    return not_found;
  });
}

action reverse_bits(decoder& d) {
  return lanewise<u64>(d, [bits = d.take_type().bits](u64 a) {
    u64 reversed = 0;
    for (int i = 0; i < bits; ++i) reversed = reversed << 1 | (a >> i & 1);
    return reversed;
  });
}

action extract_field(decoder& d) {
  return lanewise<u64, u8, u8>(d, [type = d.take_type()](u64 a, int start, int length) -> u64 {
    if (length == 0 || (start >= 64 && !type.is_signed())) return 0;
    const u64 value = extend(a, type.bits, type.is_signed());
    const u64 shifted =
        type.is_signed() ? to_row(static_cast<s64>(value) >> std::min(start, 63)) : value >> start;
    return extend(shifted, std::min(length, 64), type.is_signed());
  });
}

action insert_field(decoder& d) {
  d.take_type();
  return lanewise<u64, u64, u8, u8>(d, [](u64 field, u64 into, int start, int length) {
    return start >= 64 ? into : (into & ~(low_bits(length) << start)) | (field & low_bits(length)) << start;
  });
}

action permute_bytes(decoder& d) {
  // What each mode makes of the selector's low two bits, in the plain form's code.
  static constexpr u16 selectors[][4] = {{0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
                                         {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
                                         {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
  d.take_type();
  const int mode = d.take_any({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"}).value_or(-1);
  return lanewise<u32, u32, u32>(d, [mode](u64 low, u64 high, u32 selector) {
    if (mode >= 0) selector = selectors[mode][selector % 4];
    u64 result = 0;
    for (int i = 0; i < 4; ++i, selector >>= 4) {
      const u64 byte = (high << 32 | low) >> 8 * (selector & 7) & 0xff;
      result |= ((selector & 8) != 0 ? (byte >> 7) * 0xff : byte) << 8 * i;
    }
    return result;
  });
}

constexpr family bitwise_table[] = {
    {"and", logic<std::bit_and<>>},
    {"or", logic<std::bit_or<>>},
    {"xor", logic<std::bit_xor<>>},
    {"not", complement},
    {"cnot", is_zero},
    {"lop3", look_up_table},
    {"shl", shift_left},
    {"shr", shift_right},
    {"shf", funnel_shift},
    {"szext", extend_low_bits},
    {"bmsk", bit_mask},
    {"popc", count_ones},
    {"clz", count_leading_zeros},
    {"bfind", find_top_bit},
    {"fns", find_nth_one},
    {"brev", reverse_bits},
    {"bfe", extract_field},
    {"bfi", insert_field},
    {"prmt", permute_bytes},
};

}  // namespace

family_list bitwise_families() { return bitwise_table; }

}  // namespace checker::machine
