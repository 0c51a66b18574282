#include "ptx/read_uses.hpp"

#include <algorithm>
#include <set>

namespace checker::ptx {
namespace {

/// Bounds the time for a long unrolled sum.
constexpr std::size_t most_registers_followed = 512;

bool is_wanted(const instruction& which) {
  return which.operands.size() >= 2 &&
         (which.opcode == "atom" || (which.opcode == "ld" && which.has("volatile")));
}

bool has_result(const instruction& which) {
  if (which.operands.empty() || which.opcode == "brx" || which.opcode == "call") return false;
  const operand_kind first = which.operands[0].kind;
  return first == operand_kind::reg || first == operand_kind::vector || first == operand_kind::pair;
}

template <class Visit>
void for_each_register(const operand& which, const Visit& visit) {
  if (which.kind == operand_kind::reg) visit(which.index);
  for (const operand& part : which.parts) for_each_register(part, visit);
}

bool are_equal(const operand& a, const operand& b) {
  return a.kind == b.kind && a.index == b.index && a.value == b.value && a.name == b.name &&
         std::ranges::equal(a.parts, b.parts, are_equal);
}

class follower {
 public:
  explicit follower(const function& code) : code_(code.instructions) {
    for (std::size_t at = 0; at < code_.size(); ++at) {
      const instruction& each = code_[at];
      const auto note = [&](std::uint32_t index) { readers_.emplace(index, at); };
      if (each.guard) for_each_register(*each.guard, note);
      for (std::size_t i = has_result(each) ? 1 : 0; i < each.operands.size(); ++i)
        for_each_register(each.operands[i], note);
      if (target_of(at) <= at) loops_.emplace_back(target_of(at), at);
    }
  }

  value_use use_of(std::size_t read) const {
    std::set<std::uint32_t> seen;
    std::vector<std::uint32_t> left;
    const auto reach = [&](std::uint32_t index) {
      if (seen.insert(index).second) left.push_back(index);
    };
    for_each_register(code_[read].operands[0], reach);
    value_use use = value_use::data;
    while (!left.empty() && use != value_use::polls && seen.size() < most_registers_followed) {
      auto [each, end] = readers_.equal_range(left.back());
      for (left.pop_back(); each != end; ++each) {
        if (has_result(code_[each->second])) {
          for_each_register(code_[each->second].operands[0], reach);
        } else {
          use = std::max(use, use_at(each->second, read));
        }
      }
    }
    return left.empty() ? use : std::max(use, value_use::decides);
  }

 private:
  /// Past the end, for what is no jump.
  std::size_t target_of(std::size_t at) const {
    const instruction& which = code_[at];
    const bool jumps =
        which.opcode == "bra" && !which.operands.empty() && which.operands[0].kind == operand_kind::label;
    return jumps ? which.operands[0].index : code_.size() + 1;
  }

  value_use use_at(std::size_t at, std::size_t read) const {
    const instruction& user = code_[at];
    if (user.opcode == "st" || user.opcode == "red") {
      if (user.has("param") || user.has("local")) return value_use::polls;
      return (user.has("global") || user.has("volatile")) && !user.guard ? value_use::data
                                                                         : value_use::decides;
    }
    if (user.opcode == "call") return value_use::polls;
    if (user.opcode != "bra" && user.opcode != "ret" && user.opcode != "exit") return value_use::decides;
    const bool ends_a_loop = std::ranges::any_of(loops_, [&](const auto& loop) {
      const auto [first, last] = loop;
      return first <= std::min(at, read) && std::max(at, read) <= last &&
             (target_of(at) <= read || target_of(at) > last);
    });
    return ends_a_loop ? value_use::polls : value_use::decides;
  }

  const std::vector<instruction>& code_;
  std::multimap<std::uint32_t, std::size_t> readers_;
  /// The first and the last instruction of each.
  std::vector<std::pair<std::size_t, std::size_t>> loops_;
};

}  // namespace

std::map<const instruction*, value_use> uses_of_reads(const function& code) {
  std::map<const instruction*, value_use> uses;
  if (std::ranges::none_of(code.instructions, is_wanted)) return uses;
  const follower values(code);
  std::vector<const operand*> polled;
  for (std::size_t at = 0; at < code.instructions.size(); ++at) {
    const instruction& each = code.instructions[at];
    if (!is_wanted(each)) continue;
    uses[&each] = values.use_of(at);
    if (uses[&each] == value_use::polls) polled.push_back(&each.operands[1]);
  }
  // A compiler often puts a loop's first look before the loop.
  for (auto& [read, use] : uses) {
    const auto is_its_place = [&, place = &read->operands[1]](const operand* each) {
      return are_equal(*each, *place);
    };
    if (use == value_use::decides && std::ranges::any_of(polled, is_its_place)) use = value_use::polls;
  }
  return uses;
}

}  // namespace checker::ptx
