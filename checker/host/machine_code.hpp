// The program's own x86-64 instructions, as Capstone decodes them.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

namespace checker::host {

/// Each by the name of its widest form: "rax" for rax, eax, ax and al.
using register_set = std::set<std::string>;

struct host_instruction {
  /// Without prefixes such as `rep`.
  std::string mnemonic;
  std::uintptr_t next = 0;
  /// For a direct jump or call.
  std::optional<std::uintptr_t> target = {};
  register_set reads = {};
  register_set writes = {};
  /// Its first operand, which is the one that a move writes, is a register.
  bool targets_register = false;
};

/// The address must be that of code. Gives nothing for an instruction that Capstone does not know.
std::optional<host_instruction> decode_at(std::uintptr_t address);

/// A fault gives only the first byte of an access. This is the least that the instruction touches from that byte on.
std::size_t least_width_at(std::uintptr_t address);

}  // namespace checker::host
