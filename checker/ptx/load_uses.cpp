#include "ptx/load_uses.hpp"

#include <algorithm>
#include <optional>

namespace checker::ptx {
namespace {

using readers_by_register = std::multimap<std::uint32_t, const instruction*>;

bool is_prefetch(const instruction& which) { return which.opcode == "prefetch" || which.has("prefetch"); }

/// It writes its first operand, and does nothing more.
bool only_computes(const instruction& which) {
  static const std::set<std::string_view> opcodes{
      "abs", "add", "and",   "bfe",  "bfi",  "brev", "clz", "copysign", "cos", "cvt",  "cvta", "div",  "ex2",
      "fma", "lg2", "lop3",  "mad",  "max",  "min",  "mov", "mul",      "neg", "not",  "or",   "popc", "prmt",
      "rcp", "rem", "rsqrt", "selp", "setp", "shf",  "shl", "shr",      "sin", "sqrt", "sub",  "tanh", "xor"};
  return opcodes.contains(which.opcode) && !which.has("cc");
}

bool is_plain(const instruction& which, std::string_view opcode) {
  const auto is_special = [](std::string_view modifier) {
    static const std::set<std::string_view> special{"volatile", "relaxed", "acquire", "release",
                                                    "mmio",     "async",   "bulk"};
    return special.contains(modifier);
  };
  return which.opcode == opcode && which.operands.size() >= 2 &&
         std::ranges::none_of(which.modifiers, is_special);
}

void add_registers(const operand& which, std::vector<std::uint32_t>& found) {
  if (which.kind == operand_kind::reg) found.push_back(which.index);
  for (const operand& part : which.parts) add_registers(part, found);
}

bool has_plain_result(const instruction& which) {
  return !which.operands.empty() && (only_computes(which) || which.opcode == "ld");
}

/// Of any other instruction, all its registers count as read.
std::vector<std::uint32_t> registers_written(const instruction& which) {
  std::vector<std::uint32_t> found;
  if (has_plain_result(which)) add_registers(which.operands[0], found);
  return found;
}

std::vector<std::uint32_t> registers_read(const instruction& which) {
  std::vector<std::uint32_t> found;
  if (which.guard) add_registers(*which.guard, found);
  for (std::size_t i = has_plain_result(which) ? 1 : 0; i < which.operands.size(); ++i)
    add_registers(which.operands[i], found);
  return found;
}

readers_by_register find_readers(const function& code) {
  readers_by_register readers;
  for (const instruction& each : code.instructions) {
    for (const std::uint32_t index : registers_read(each)) readers.emplace(index, &each);
  }
  return readers;
}

struct value_flow {
  /// The registers that may hold the load's value, or one computed from it.
  std::set<std::uint32_t> registers;
  std::set<const instruction*> computations;
  std::set<const instruction*> uses;
};

/// Empty if the value reaches an instruction that `may_reach` rejects.
template <class Test>
std::optional<value_flow> follow(const instruction& load, const readers_by_register& readers,
                                 Test may_reach) {
  value_flow flow;
  for (std::vector<const instruction*> writers{&load}; !writers.empty();) {
    const std::vector<std::uint32_t> written = registers_written(*writers.back());
    writers.pop_back();
    for (const std::uint32_t index : written) {
      if (!flow.registers.insert(index).second) continue;
      for (auto [each, end] = readers.equal_range(index); each != end; ++each) {
        const instruction& reader = *each->second;
        if (!may_reach(reader)) return std::nullopt;
        if (!only_computes(reader)) {
          flow.uses.insert(&reader);
        } else if (flow.computations.insert(&reader).second) {
          writers.push_back(&reader);
        }
      }
    }
  }
  return flow;
}

bool only_steers_prefetches(const instruction& load, const readers_by_register& readers) {
  const auto flow =
      follow(load, readers, [](const instruction& each) { return is_prefetch(each) || only_computes(each); });
  return flow && !flow->uses.empty();
}

bool is_predicated_store(const instruction& which) {
  return which.guard && is_plain(which, "st") && which.has("global");
}

/// For each instruction, the first from which no jump, label or synchronisation parts it.
std::vector<const instruction*> starts_of_runs(const function& code) {
  std::set<std::size_t> targets;
  const auto add_targets = [&](const auto& again, const operand& which) -> void {
    if (which.kind == operand_kind::label) targets.insert(which.index);
    for (const operand& part : which.parts) again(again, part);
  };
  for (const instruction& each : code.instructions) {
    for (const operand& which : each.operands) add_targets(add_targets, which);
  }
  std::vector<const instruction*> runs;
  for (const instruction& each : code.instructions) {
    const bool goes_straight_on = only_computes(each) || is_plain(each, "ld") || is_plain(each, "st");
    runs.push_back(runs.empty() || !goes_straight_on || targets.contains(runs.size()) ? &each : runs.back());
  }
  return runs;
}

/// Those that say which threads make an access, and where.
std::vector<std::uint32_t> steering_registers(const instruction& access) {
  std::vector<std::uint32_t> found;
  if (access.guard) add_registers(*access.guard, found);
  add_registers(access.operands[access.opcode == "ld" ? 1 : 0], found);
  return found;
}

/// Whether no part of the value can last until the load runs again, in a loop: what is read must be freshly written.
bool is_fresh(const instruction* run_start, const instruction& load, const value_flow& flow) {
  std::set<std::uint32_t> fresh;
  for (const instruction* each = run_start; each <= *flow.uses.rbegin(); ++each) {
    const auto is_stale = [&](std::uint32_t index) {
      return flow.registers.contains(index) && !fresh.contains(index);
    };
    if (each > &load && std::ranges::any_of(registers_read(*each), is_stale)) return false;
    if (!each->guard) std::ranges::copy(registers_written(*each), std::inserter(fresh, fresh.end()));
  }
  return true;
}

/// The value must be only the stores' data, and at the last of them the load's address must still be known.
bool is_only_stored(const instruction& load, const value_flow& flow) {
  const auto is_loaded = [&](std::uint32_t index) { return flow.registers.contains(index); };
  for (const instruction* store : flow.uses) {
    if (std::ranges::any_of(steering_registers(*store), is_loaded)) return false;
  }
  const std::vector<std::uint32_t> steering = steering_registers(load);
  return std::none_of(&load, *flow.uses.rbegin(), [&](const instruction& each) {
    const std::vector<std::uint32_t> written = registers_written(each);
    return std::ranges::find_first_of(written, steering) != written.end();
  });
}

}  // namespace

std::set<const instruction*> loads_that_only_steer_prefetches(const function& code) {
  std::set<const instruction*> found;
  // Another function can return a register without naming it.
  if (!code.is_kernel || std::ranges::none_of(code.instructions, is_prefetch)) return found;
  const readers_by_register readers = find_readers(code);
  for (const instruction& each : code.instructions) {
    if (each.opcode == "ld" && each.has("relaxed") && only_steers_prefetches(each, readers))
      found.insert(&each);
  }
  return found;
}

std::map<const instruction*, std::vector<const instruction*>> loads_that_only_feed_stores(
    const function& code) {
  std::map<const instruction*, std::vector<const instruction*>> found;
  if (!code.is_kernel || std::ranges::none_of(code.instructions, is_predicated_store)) return found;
  const readers_by_register readers = find_readers(code);
  const std::vector<const instruction*> runs = starts_of_runs(code);
  const auto run_of = [&](const instruction& which) { return runs[&which - code.instructions.data()]; };
  for (const instruction& load : code.instructions) {
    if (!is_plain(load, "ld") || !load.has("global")) continue;
    const auto flow = follow(load, readers, [&](const instruction& each) {
      return &each > &load && run_of(each) == run_of(load) &&
             (only_computes(each) || is_predicated_store(each));
    });
    if (flow && !flow->uses.empty() && is_only_stored(load, *flow) && is_fresh(run_of(load), load, *flow))
      found[&load].assign(flow->uses.begin(), flow->uses.end());
  }
  return found;
}

}  // namespace checker::ptx
