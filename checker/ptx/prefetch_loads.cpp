#include "ptx/prefetch_loads.hpp"

#include <algorithm>
#include <array>
#include <map>

namespace checker::ptx {
namespace {

using readers_by_register = std::multimap<std::uint32_t, const instruction*>;

bool has(const instruction& which, std::string_view modifier) {
  return std::ranges::count(which.modifiers, modifier) != 0;
}

bool is_prefetch(const instruction& which) { return which.opcode == "prefetch" || has(which, "prefetch"); }

/// It writes its first operand, and does nothing more.
bool only_computes(const instruction& which) {
  constexpr std::array<std::string_view, 16> opcodes{"mov", "cvt", "cvta", "add", "sub", "mul",
                                                     "mad", "shl", "shr",  "min", "max", "and",
                                                     "or",  "xor", "setp", "selp"};
  return std::ranges::count(opcodes, which.opcode) != 0 && !has(which, "cc");
}

void add_registers(const operand& which, std::vector<std::uint32_t>& found) {
  if (which.kind == operand_kind::reg) found.push_back(which.index);
  for (const operand& part : which.parts) add_registers(part, found);
}

readers_by_register find_readers(const function& code) {
  readers_by_register readers;
  for (const instruction& each : code.instructions) {
    std::vector<std::uint32_t> read;
    if (each.guard) add_registers(*each.guard, read);
    for (std::size_t i = only_computes(each) || each.opcode == "ld" ? 1 : 0; i < each.operands.size(); ++i)
      add_registers(each.operands[i], read);
    for (const std::uint32_t index : read) readers.emplace(index, &each);
  }
  return readers;
}

bool only_steers_prefetches(const instruction& load, const readers_by_register& readers) {
  bool steers = false;
  std::set<const instruction*> reached;
  for (std::vector<const instruction*> writers{&load}; !writers.empty();) {
    std::vector<std::uint32_t> written;
    if (!writers.back()->operands.empty()) add_registers(writers.back()->operands[0], written);
    writers.pop_back();
    for (const std::uint32_t index : written) {
      for (auto [each, end] = readers.equal_range(index); each != end; ++each) {
        const instruction& reader = *each->second;
        if (is_prefetch(reader)) {
          steers = true;
        } else if (!only_computes(reader)) {
          return false;
        } else if (reached.insert(&reader).second) {
          writers.push_back(&reader);
        }
      }
    }
  }
  return steers;
}

}  // namespace

std::set<const instruction*> loads_that_only_steer_prefetches(const function& code) {
  std::set<const instruction*> found;
  // Another function can return a register without naming it.
  if (!code.is_kernel || std::ranges::none_of(code.instructions, is_prefetch)) return found;
  const readers_by_register readers = find_readers(code);
  for (const instruction& each : code.instructions) {
    if (each.opcode == "ld" && has(each, "relaxed") && only_steers_prefetches(each, readers))
      found.insert(&each);
  }
  return found;
}

}  // namespace checker::ptx
