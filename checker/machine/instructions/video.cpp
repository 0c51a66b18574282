// The video instructions that CUB and the SIMD intrinsics use: those on whole registers, with no selectors.
#include "machine/instructions/lanewise.hpp"

namespace checker::machine {
namespace {

template <class Operation>
action video(decoder& d, Operation operation) {
  const char last = d.source.opcode.back();
  const int parts = last == '2' ? 2 : last == '4' ? 4 : 1;
  const int bits = 32 / parts;
  const bool result_signed = d.take_type().is_signed();
  const bool a_signed = d.take_type().is_signed();
  const bool b_signed = d.take_type().is_signed();
  // On a whole register, an H100 does not saturate as the manual says.
  const bool saturates = parts > 1 && d.take("sat");
  const bool accumulates = d.take("add");
  const reg addend = accumulates ? d.input(3) : d.linker.literal(0);
  return lanewise<u64, u64, u64>(
      d.output(0), {d.input(1), d.input(2), addend}, [=](u64 a, u64 b, u64 result) {
        for (int shift = 0; shift < 32; shift += bits) {
          s64 part = operation(static_cast<s64>(extend(a >> shift, bits, a_signed)),
                               static_cast<s64>(extend(b >> shift, bits, b_signed)));
          if (saturates) part = saturate(part, bits, result_signed);
          result += accumulates ? to_row(part) : (to_row(part) & low_bits(bits)) << shift;
        }
        return result;
      });
}

action add_parts(decoder& d) { return video(d, std::plus<>()); }
action subtract(decoder& d) { return video(d, std::minus<>()); }
action distance(decoder& d) {
  return video(d, [](s64 a, s64 b) { return std::abs(a - b); });
}
action least(decoder& d) {
  return video(d, [](s64 a, s64 b) { return std::min(a, b); });
}
action largest(decoder& d) {
  return video(d, [](s64 a, s64 b) { return std::max(a, b); });
}

template <bool Left>
action shift(decoder& d) {
  return video(d, [wraps = d.take_one({"clamp", "wrap"}) != 0](s64 a, s64 b) {
    const s64 count = wraps ? b & 31 : std::clamp<s64>(b, 0, 32);
    return Left ? a << count : a >> count;
  });
}

constexpr family video_table[] = {
    {"vadd", add_parts},     {"vadd2", add_parts}, {"vadd4", add_parts},   {"vsub", subtract},
    {"vsub2", subtract},     {"vsub4", subtract},  {"vabsdiff", distance}, {"vabsdiff2", distance},
    {"vabsdiff4", distance}, {"vmin", least},      {"vmin2", least},       {"vmin4", least},
    {"vmax", largest},       {"vmax2", largest},   {"vmax4", largest},     {"vshl", shift<true>},
    {"vshr", shift<false>},
};

}  // namespace

family_list video_families() { return video_table; }

}  // namespace checker::machine
