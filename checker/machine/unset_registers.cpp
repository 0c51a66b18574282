#include "machine/unset_registers.hpp"

#include <algorithm>
#include <utility>

namespace checker::machine {
namespace {

using ptx::operand_kind;

constexpr u32 nowhere = ~u32{0};

template <class Visit>
void for_each_of_kind(const ptx::operand& operand, operand_kind kind, const Visit& visit) {
  if (operand.kind == kind) visit(operand.index);
  for (const ptx::operand& part : operand.parts) for_each_of_kind(part, kind, visit);
}

template <class Visit>
void for_each_target(const ptx::instruction& from, const Visit& visit) {
  for (const ptx::operand& each : from.operands) for_each_of_kind(each, operand_kind::label, visit);
}

/// Stretches of code that are entered only at their start, and that branch only at their end.
struct stretches {
  /// For each instruction, and for the function's end.
  std::vector<u32> number_of;
  std::vector<std::vector<u32>> predecessors;

  explicit stretches(const std::vector<ptx::instruction>& code) {
    std::vector<bool> starts(code.size() + 1);
    for (std::size_t i = 0; i < code.size(); ++i)
      for_each_target(code[i], [&](u32 target) { starts[target] = starts[i + 1] = true; });
    u32 current = 0;
    for (std::size_t i = 0; i < starts.size(); ++i)
      number_of.push_back(current += i > 0 && starts[i] ? 1 : 0);

    predecessors.resize(current + 1);
    for (std::size_t i = 0; i < code.size(); ++i) {
      const auto leads_to = [&](std::size_t next) { predecessors[number_of[next]].push_back(number_of[i]); };
      for_each_target(code[i], leads_to);
      if (starts[i + 1] && (code[i].guard || code[i].opcode != "bra")) leads_to(i + 1);
    }
  }
};

/// The stretches that write a register, and those that read it before they do.
struct uses {
  std::vector<u32> writers;
  std::vector<u32> early_readers;

  static bool ends_with(const std::vector<u32>& list, u32 stretch) {
    return !list.empty() && list.back() == stretch;
  }
  void read_in(u32 stretch) {
    if (!ends_with(writers, stretch) && !ends_with(early_readers, stretch)) early_readers.push_back(stretch);
  }
  void written_in(u32 stretch) {
    if (!ends_with(writers, stretch)) writers.push_back(stretch);
  }
};

std::vector<uses> find_uses(const function_layout& layout, std::span<const instruction> code,
                            const stretches& flow) {
  std::vector<uses> all(layout.registers.size());
  for (std::size_t i = 0; i < code.size(); ++i) {
    const ptx::instruction& source = *code[i].source;
    if (!code[i].flow || source.operands.empty()) continue;
    const u32 stretch = flow.number_of[i];
    for (const ptx::operand& each : std::span(source.operands).subspan(1))
      for_each_of_kind(each, operand_kind::reg, [&](u32 which) { all[which].read_in(stretch); });
    for_each_of_kind(source.operands[0], operand_kind::reg, [&](u32 which) {
      if (std::ranges::count(code[i].flow->outputs, layout.registers[which], &reg::index) == 0) {
        all[which].read_in(stretch);
      } else if (!source.guard) {
        all[which].written_in(stretch);
      }
    });
  }
  return all;
}

}  // namespace

std::vector<reg> rows_read_unset(const function_layout& layout, std::span<const instruction> code) {
  const ptx::function& function = *layout.symbol.function;
  const stretches flow(function.instructions);
  std::vector<uses> all = find_uses(layout, code, flow);

  std::vector<reg> rows;
  // For each stretch, the last register whose search is not to go through it.
  std::vector<u32> closed_for(flow.predecessors.size(), nowhere);
  for (u32 which = 0; which < all.size(); ++which) {
    // Every warp starts with fresh predicates.
    if (function.registers[which].is_predicate()) continue;
    for (const u32 stretch : all[which].writers) closed_for[stretch] = which;
    std::vector<u32>& pending = all[which].early_readers;
    bool reaches_entry = false;
    while (!pending.empty() && !reaches_entry) {
      const u32 stretch = pending.back();
      pending.pop_back();
      reaches_entry = stretch == 0;
      for (const u32 before : flow.predecessors[stretch]) {
        if (std::exchange(closed_for[before], which) != which) pending.push_back(before);
      }
    }
    if (!reaches_entry) continue;
    rows.push_back({layout.registers[which]});
    if (function.registers[which].bits == 128) rows.push_back({layout.registers[which] + 1});
  }
  return rows;
}

}  // namespace checker::machine
