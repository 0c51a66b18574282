#include "machine/code/thread_guards.hpp"

namespace checker::machine {
namespace {

constexpr s64 unknown = -1;
constexpr int most_threads = 1024, deepest_formula = 24;

s64 compared(const ptx::instruction& source, s64 a, s64 b) {
  const std::pair<std::string_view, bool> relations[] = {{"eq", a == b}, {"ne", a != b}, {"lt", a < b},
                                                         {"le", a <= b}, {"gt", a > b},  {"ge", a >= b}};
  const auto found =
      std::ranges::find_if(relations, [&](const auto& each) { return source.has(each.first); });
  return found != std::end(relations) ? static_cast<s64>(found->second) : unknown;
}

s64 combined(const ptx::instruction& source, s64 a, s64 b) {
  const std::string_view does = source.opcode;
  if (does == "and" && (a == 0 || b == 0)) return 0;
  if (a == unknown || b == unknown) return unknown;
  if (does == "and") return a & b;
  if (does == "or") return a | b;
  if (does == "xor") return a ^ b;
  // Below this, signed and unsigned numbers behave alike.
  if (std::max(a, b) > INT32_MAX) return unknown;
  if (does == "shr") return b < 32 ? a >> b : 0;
  if (does == "shl") return b < 32 ? static_cast<u32>(a << b) : 0;
  return does == "setp" ? compared(source, a, b) : unknown;
}

}  // namespace

thread_guards::thread_guards(const flow_graph& flow) {
  for (const instruction& each : flow.code) {
    if (each.source == nullptr || each.source->operands.empty()) continue;
    const ptx::operand& first = each.source->operands[0];
    if (first.kind == ptx::operand_kind::address) continue;
    for (const ptx::operand& written : first.parts.empty() ? std::span(&first, 1) : std::span(first.parts)) {
      if (written.kind != ptx::operand_kind::reg) continue;
      const auto [entry, is_new] = definitions_.try_emplace(written.index, each.source);
      if (!is_new || !each.flow || each.source->guard || &written != &first) entry->second = nullptr;
    }
  }
}

thread_guards::values thread_guards::values_of(const ptx::operand& operand, int depth) {
  values result(most_threads,
                operand.kind == ptx::operand_kind::integer ? static_cast<u32>(operand.value) : unknown);
  if (operand.kind == ptx::operand_kind::symbol && operand.name == "%tid.x") {
    for (int thread = 0; thread < most_threads; ++thread) result[thread] = thread;
  } else if (operand.kind == ptx::operand_kind::reg && operand.value == 0 && depth < deepest_formula) {
    const ptx::instruction* source = definitions_[operand.index];
    if (source != nullptr && !known_.contains(operand.index))
      known_.emplace(operand.index, result_of(*source, depth + 1));
    if (source != nullptr) result = known_.at(operand.index);
  }
  for (s64& each : operand.negated ? std::span(result) : std::span<s64>())
    each = each == unknown ? unknown : 1 - each;
  return result;
}

thread_guards::values thread_guards::result_of(const ptx::instruction& source, int depth) {
  const auto is_simple = [&](const char* type) { return source.has(type); };
  values result(most_threads, unknown);
  if (std::ranges::none_of(std::array{"pred", "b32", "u32", "s32"}, is_simple)) return result;
  if (source.opcode == "mov" && !source.has("pred")) return values_of(source.operands[1], depth);
  if (source.opcode == "selp") {
    const values chooses_first = values_of(source.operands[3], depth);
    const std::array choices{values_of(source.operands[2], depth), values_of(source.operands[1], depth)};
    for (int thread = 0; thread < most_threads; ++thread) {
      if (chooses_first[thread] != unknown) result[thread] = choices[chooses_first[thread]][thread];
    }
    return result;
  }
  const auto is_this = [&](const char* opcode) { return source.opcode == opcode; };
  if (source.operands.size() != 3 ||
      std::ranges::none_of(std::array{"and", "or", "xor", "shl", "shr", "setp"}, is_this))
    return result;
  // A predicate may be given as the number -1.
  if (source.has("pred") &&
      std::ranges::count(source.operands, ptx::operand_kind::reg, &ptx::operand::kind) != 3)
    return result;
  const values a = values_of(source.operands[1], depth), b = values_of(source.operands[2], depth);
  for (int thread = 0; thread < most_threads; ++thread)
    result[thread] = combined(source, a[thread], b[thread]);
  return result;
}

std::optional<u32> thread_guards::constant_in(const ptx::operand& operand) {
  const values all = values_of(operand, 0);
  return all[0] != unknown && std::ranges::count(all, all[0]) == most_threads ? std::optional<u32>(all[0])
                                                                              : std::nullopt;
}

block_lanes thread_guards::may_run(const instruction& at) {
  block_lanes lanes{};
  const values guard = at.source->guard ? values_of(*at.source->guard, 0) : values(most_threads, 1);
  for (int thread = 0; thread < most_threads; ++thread)
    lanes[thread / warp_size] |= guard[thread] != 0 ? lane_bit(thread % warp_size) : 0;
  return lanes;
}

}  // namespace checker::machine
