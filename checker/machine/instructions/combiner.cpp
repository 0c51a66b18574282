#include "machine/instructions/combiner.hpp"

#include <atomic>

#include "machine/instructions/float_rules.hpp"

namespace checker::machine {
namespace {

u64 combine_integers(combination op, ptx::type type, u64 old, u64 operand) {
  const u64 flip = type.is_signed() ? sign_bit(type) : 0;
  switch (op) {
    case combination::add: return old + operand;
    case combination::min: return std::min(old ^ flip, operand ^ flip) ^ flip;
    case combination::max: return std::max(old ^ flip, operand ^ flip) ^ flip;
    case combination::increment: return old >= operand ? 0 : old + 1;
    case combination::decrement: return old == 0 || old > operand ? operand : old - 1;
    case combination::bit_and: return old & operand;
    case combination::bit_or: return old | operand;
    case combination::bit_xor: return old ^ operand;
    default: return operand;
  }
}

u64 add_f64(double old, double operand, bool in_global) {
  if (in_global && (std::isnan(old) || std::isnan(operand)))
    return to_row(std::isnan(operand) ? operand : old);
  if (std::isnan(old) || std::isnan(operand)) return to_row(quieted(std::isnan(old) ? old : operand));
  return std::isnan(old + operand) ? canonical_nan(ptx::f64) : to_row(old + operand);
}

u64 combine_floats(combination op, ptx::type type, u64 old, u64 operand, bool in_global, bool may_flush) {
  if (op != combination::add) return float_extreme(old, operand, type, op == combination::max, false);
  if (type == ptx::f64) return add_f64(from_row<double>(old), from_row<double>(operand), in_global);
  const float_rules rules{.flushes = type == ptx::f32 && in_global && may_flush};
  return rules.write(rules.read(old, type) + rules.read(operand, type), type);
}

template <class T>
u64 update_word(std::byte* where, const std::function<u64(u64)>& update) {
  std::atomic_ref<T> word(*reinterpret_cast<T*>(where));
  T old = word.load();
  while (!word.compare_exchange_weak(old, static_cast<T>(update(old)))) {
  }
  return old;
}

}  // namespace

combination take_operation(decoder& d) {
  return static_cast<combination>(
      d.take_one({"add", "min", "max", "inc", "dec", "and", "or", "xor", "exch"}));
}

combiner take_combiner(decoder& d, ptx::type type) {
  const combination op = take_operation(d);
  d.require(type.bits >= 16 && type.bytes() <= 8 && (!type.is_float() || op <= combination::max));
  // A bulk reduction keeps subnormals on an H100, though the manual says otherwise.
  return combiner_for(op, type, !d.take("noftz") && d.source.opcode != "cp");
}

combiner combiner_for(combination op, ptx::type type, bool may_flush) {
  return [=](u64 old, u64 operand, bool in_global) {
    return per_element(
        type,
        [&](u64 a, u64 b) {
          return type.is_float() ? combine_floats(op, type.element(), a, b, in_global, may_flush)
                                 : combine_integers(op, type, a, b);
        },
        old, operand);
  };
}

u64 update_atomically(std::byte* where, int bytes, const std::function<u64(u64)>& update) {
  return bytes == 2   ? update_word<u16>(where, update)
         : bytes == 4 ? update_word<u32>(where, update)
                      : update_word<u64>(where, update);
}

}  // namespace checker::machine
