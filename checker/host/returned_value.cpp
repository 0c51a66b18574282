#include "host/returned_value.hpp"

#include <algorithm>
#include <map>

#include "host/machine_code.hpp"

namespace checker::host {
namespace {

constexpr int most_instructions = 512;

bool meet(const register_set& a, const register_set& b) {
  return std::ranges::any_of(a, [&](const std::string& each) { return b.contains(each); });
}

/// Follows one instruction that does not branch. Returns whether it reads the value.
bool reads(const host_instruction& next, register_set& holders) {
  if (next.mnemonic == "call") {
    if (meet(holders, {"rdi", "rsi", "rdx", "rcx", "r8", "r9"})) return true;
    for (const char* each : {"rax", "r10", "r11"}) holders.erase(each);
    return false;
  }
  if (next.mnemonic == "nop") return false;
  const bool is_source = meet(holders, next.reads);
  const bool only_copies =
      next.targets_register && (next.mnemonic.starts_with("mov") || next.mnemonic == "lea");
  if (is_source && !only_copies) return true;
  for (const std::string& each : next.writes)
    is_source ? void(holders.insert(each)) : void(holders.erase(each));
  return false;
}

class value_follower {
 public:
  explicit value_follower(const call_stack& stack) {
    for (const std::uintptr_t address : stack) {
      // A stack has the last byte of each call.
      if (place_of(address + 1)) returns_.push_back(address + 1);
    }
  }

  bool is_read_after_return(std::size_t frame) {
    return frame < returns_.size() && is_read_from(frame, returns_[frame], {"rax"});
  }

 private:
  bool is_read_from(std::size_t frame, std::uintptr_t address, register_set holders) {
    while (!holders.empty() && ++instructions_ <= most_instructions) {
      const std::optional<host_instruction> next = decode_at(address);
      if (!next) break;
      if (next->mnemonic == "ret") return holders.contains("rax") && is_read_after_return(frame + 1);
      if (next->mnemonic.starts_with('j')) {
        if (next->target && is_read_from(frame, *next->target, holders)) return true;
        if (next->mnemonic == "jmp") break;
      } else if (reads(*next, holders)) {
        return true;
      }
      address = next->next;
    }
    return false;
  }

  std::vector<std::uintptr_t> returns_;
  int instructions_ = 0;
};

}  // namespace

bool reads_returned_value(const call_stack& stack) {
  static thread_local auto* const known = new std::map<call_stack, bool>;
  const auto [entry, is_new] = known->try_emplace(stack);
  if (is_new) entry->second = value_follower(stack).is_read_after_return(0);
  return entry->second;
}

}  // namespace checker::host
