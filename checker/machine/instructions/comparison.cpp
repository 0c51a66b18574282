// Comparison and selection.
#include "machine/instructions/float_rules.hpp"

namespace checker::machine {
namespace {

/// Which lanes meet a condition.
using condition = std::function<lane_mask(warp&)>;

/// A comparison is the set of outcomes for which it holds.
enum outcome : u32 { less = 1, equal = 2, greater = 4, unordered = 8 };

u32 take_comparison(decoder& d) {
  if (const auto is_unsigned = d.take_any({"lo", "ls", "hi", "hs"}))
    return std::array<u32, 4>{1, 3, 4, 6}[*is_unsigned];
  // In the order of their sets.
  return 1 + d.take_one({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu",
                         "geu"});
}

template <class Read>
condition compare(reg a, reg b, u32 accepted, Read read) {
  return [=](warp& w) {
    const u64* left = w.values(a);
    const u64* right = w.values(b);
    u64 below = 0, same = 0, above = 0;
    for (u64 lane = 0; lane < warp_size; ++lane) {
      const auto x = read(left[lane]), y = read(right[lane]);
      below |= u64{x < y} << lane;
      same |= u64{x == y} << lane;
      above |= u64{x > y} << lane;
    }
    const auto when = [&](outcome which, u64 lanes) {
      return (accepted & which) != 0 ? static_cast<lane_mask>(lanes) : 0;
    };
    return when(less, below) | when(equal, same) | when(greater, above) |
           when(unordered, ~(below | same | above));
  };
}

/// Compares element `which` of operands 1 and 2.
condition compare(decoder& d, ptx::type type, u32 accepted, bool flushes, int which) {
  const reg a = d.input(1, type), b = d.input(2, type);
  d.require(type.bits >= 16 && type.bits <= 64);
  if (!type.is_float()) {
    // At the top of a word, and with the sign flipped if unsigned, all integers compare alike.
    return compare(a, b, accepted,
                   [shift = 64 - type.bits, flip = type.is_signed() ? 0 : u64{1} << 63](u64 x) {
                     return static_cast<s64>(x << shift ^ flip);
                   });
  }
  if (type == ptx::f32 && !flushes) return compare(a, b, accepted, [](u64 x) { return from_row<float>(x); });
  return compare(a, b, accepted, [=](u64 x) {
    return float_rules{.flushes = flushes}.read(x >> which * type.bits, type.element());
  });
}

/// The optional `and`, `or` or `xor` with operand 3.
auto take_joiner(decoder& d) {
  const std::optional<int> join = d.take_any({"and", "or", "xor"});
  return [how = join.value_or(0), other = join ? d.predicate_input(3) : true_predicate](const warp& w,
                                                                                        lane_mask lanes) {
    return how == 0 ? lanes & w.test(other) : how == 1 ? lanes | w.test(other) : lanes ^ w.test(other);
  };
}

/// The two conditions of a packed type. Other types have only the first.
std::array<condition, 2> take_conditions(decoder& d, ptx::type type) {
  const u32 accepted = take_comparison(d);
  const bool flushes = d.take("ftz");
  return {compare(d, type, accepted, flushes, 0),
          type.packing == 2 ? compare(d, type, accepted, flushes, 1) : nullptr};
}

action set_predicate(decoder& d) {
  return [conditions = take_conditions(d, d.take_type()), join = take_joiner(d),
          p = d.predicate_output(d.parts(0)[0]), q = d.second_output(0)](warp& w, lane_mask lanes) {
    const lane_mask holds = conditions[0](w);
    const lane_mask second = join(w, conditions[1] ? conditions[1](w) : ~holds);
    w.set(p, lanes, join(w, holds));
    w.set(q, lanes, second);
  };
}

action set_value(decoder& d) {
  const ptx::type to = d.take_type();
  const ptx::type from = d.take_type();
  const u64 truth = to.is_float() ? from_double(1, to.element()) : low_bits(from.packing == 2 ? 16 : to.bits);
  return [truth, conditions = take_conditions(d, from), join = take_joiner(d), result = d.output(0)](
             warp& w, lane_mask lanes) {
    const lane_mask low = join(w, conditions[0](w));
    const lane_mask high = conditions[1] ? join(w, conditions[1](w)) : 0;
    for_each_lane(lanes, [&](int lane) {
      w.values(result)[lane] = (has_lane(low, lane) ? truth : 0) | (has_lane(high, lane) ? truth << 16 : 0);
    });
  };
}

action select(decoder& d) {
  const ptx::type type = d.take_type();
  return [result = d.output(0), a = d.input(1, type), b = d.input(2, type), choice = d.predicate_input(3)](
             warp& w, lane_mask lanes) {
    const u64 chosen = w.test(choice);
    u64* results = w.values(result);
    const u64* first = w.values(a);
    const u64* second = w.values(b);
    for_lanes_in_parallel(lanes, [&](int lane) {
      const u64 mask = 0 - (chosen >> static_cast<u64>(lane) & 1);
      results[lane] = (first[lane] & mask) | (second[lane] & ~mask);
    });
  };
}

action select_by_sign(decoder& d) {
  const ptx::type type = d.take_type();
  const ptx::type sign_type = d.take_type();
  return lanewise<u64, u64, u64>(
      d.output(0), {d.input(1, type), d.input(2, type), d.input(3, sign_type)},
      [=, rules = float_rules::take(d)](u64 a, u64 b, u64 c) {
        return (sign_type.is_float() ? rules.read(c, sign_type) >= 0 : from_row<s32>(c) >= 0) ? a : b;
      });
}

action classify(decoder& d) {
  enum category : u32 { normal = 1, subnormal = 2, infinite = 4, nan = 8 };
  constexpr std::array<u32, 6> categories{normal, subnormal,          infinite,
                                          nan,    normal | subnormal, normal | subnormal | infinite};
  const u32 accepted =
      categories[d.take_one({"normal", "subnormal", "infinite", "notanumber", "finite", "number"})];
  const ptx::type type = d.take_type();
  d.require(type.is_float());
  return [=, result = d.predicate_output(0), a = d.input(1, type)](warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      const u64 bits = w.values(a)[lane] & low_bits(type.bits);
      const double value = to_double(bits, type);
      const category found = std::isnan(value)                     ? nan
                             : std::isinf(value)                   ? infinite
                             : flush_subnormal(bits, type) != bits ? subnormal
                                                                   : normal;
      w.set(result, lane_bit(lane), (accepted & found) != 0 ? all_lanes : 0);
    });
  };
}

constexpr family comparison_table[] = {{"setp", set_predicate},
                                       {"set", set_value},
                                       {"selp", select},
                                       {"slct", select_by_sign},
                                       {"testp", classify}};

}  // namespace

family_list comparison_families() { return comparison_table; }

}  // namespace checker::machine
