#include "host/returned_value.hpp"

#include <algorithm>
#include <map>
#include <regex>
#include <set>
#include <sstream>

#include <fmt/core.h>

#include "host/command_output.hpp"

namespace checker::host {
namespace {

/// Each by what is common to its widths: "ax" for rax, eax, ax and al.
using register_set = std::set<std::string>;

constexpr std::uintptr_t bytes_per_listing = 128;
constexpr int most_listings = 16;

struct listed_instruction {
  std::string opcode;
  /// In Intel's order, where the first is the one that is written.
  std::string first_operand;
  std::string other_operands;
};

std::vector<listed_instruction> list_from(const place_in_file& start) {
  std::istringstream text(
      output_of({"objdump", "--disassemble", "--no-show-raw-insn", "--disassembler-options=intel",
                 fmt::format("--start-address={}", start.offset),
                 fmt::format("--stop-address={}", start.offset + bytes_per_listing), start.file}));
  const std::regex form(R"(\s*[0-9a-f]+:\t(?:(?:bnd|notrack|repz|cs|data16) )*(\S+) *([^,<#]*),?([^<#]*))");
  std::vector<listed_instruction> listing;
  for (std::string line; std::getline(text, line);) {
    if (std::smatch parts; std::regex_search(line, parts, form, std::regex_constants::match_continuous))
      listing.push_back({parts[1], parts[2], parts[3]});
  }
  return listing;
}

register_set registers_in(const std::string& operands) {
  static const auto* const name =
      new std::regex(R"(\b(?:[re]?([abcd])[xl]|[re]?(si|di|bp)l?|(r\d+)[dwb]?)\b)");
  register_set found;
  for (std::sregex_iterator each(operands.begin(), operands.end(), *name), end; each != end; ++each)
    found.insert((*each)[1].matched ? each->str(1) + "x" : each->str(2) + each->str(3));
  return found;
}

bool meet(const register_set& a, const register_set& b) {
  return std::ranges::any_of(a, [&](const std::string& each) { return b.contains(each); });
}

/// Follows one instruction that does not branch. Returns whether it reads the value.
bool reads(const listed_instruction& next, register_set& holders) {
  if (next.opcode == "call") {
    if (meet(holders, {"di", "si", "dx", "cx", "r8", "r9"})) return true;
    for (const char* each : {"ax", "r10", "r11"}) holders.erase(each);
    return false;
  }
  if (next.opcode == "nop" || next.opcode == "xchg") return false;
  const register_set target = registers_in(next.first_operand);
  const bool clears = next.opcode == "xor" && next.first_operand == next.other_operands;
  const bool is_source = !clears && meet(holders, registers_in(next.other_operands));
  const bool only_writes =
      clears || next.opcode.starts_with("mov") || next.opcode == "lea" || next.opcode == "pop";
  if (!only_writes || next.first_operand.find('[') != std::string::npos)
    return is_source || meet(holders, target);
  for (const std::string& each : target) is_source ? void(holders.insert(each)) : void(holders.erase(each));
  return false;
}

class value_follower {
 public:
  explicit value_follower(const call_stack& stack) {
    for (const std::uintptr_t address : stack) {
      // A stack has the last byte of each call.
      if (const auto place = place_of(address + 1)) returns_.push_back(*place);
    }
  }

  bool is_read_after_return(std::size_t frame) {
    return frame < returns_.size() && is_read_from(frame, returns_[frame].offset, {"ax"});
  }

 private:
  bool is_read_from(std::size_t frame, std::uintptr_t offset, register_set holders) {
    if (++listings_ > most_listings) return false;
    for (const listed_instruction& next : list_from({returns_[frame].file, offset})) {
      if (next.opcode == "ret") return holders.contains("ax") && is_read_after_return(frame + 1);
      if (next.opcode.starts_with('j')) {
        const bool is_direct =
            next.first_operand.find_first_not_of("0123456789abcdefx ") == std::string::npos;
        if (is_direct && is_read_from(frame, std::strtoull(next.first_operand.c_str(), nullptr, 16), holders))
          return true;
        if (next.opcode == "jmp") return false;
      } else if (reads(next, holders)) {
        return true;
      }
      if (holders.empty()) break;
    }
    return false;
  }

  std::vector<place_in_file> returns_;
  int listings_ = 0;
};

}  // namespace

bool reads_returned_value(const call_stack& stack) {
  static thread_local auto* const known = new std::map<call_stack, bool>;
  const auto [entry, is_new] = known->try_emplace(stack);
  if (is_new) entry->second = value_follower(stack).is_read_after_return(0);
  return entry->second;
}

}  // namespace checker::host
