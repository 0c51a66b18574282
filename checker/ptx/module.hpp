// PTX as the parser leaves it: names inside a function are resolved, and instructions are not yet given meaning.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ptx/source_quotes.hpp"
#include "ptx/types.hpp"

namespace checker::ptx {

enum class operand_kind {
  integer,
  f32_bits,
  f64_bits,
  /// `index` is in function::registers.
  reg,
  /// `index` is in function::variables.
  variable,
  /// `index` is in function::instructions.
  label,
  /// A name from outside the function: a variable, a function or a special register.
  symbol,
  sink,
  /// [a]
  address,
  /// {a, b}
  vector,
  /// (a, b)
  list,
  /// a|b
  pair,
};

struct operand {
  operand_kind kind = operand_kind::integer;
  bool negated = false;
  std::uint32_t index = 0;
  /// A literal's bits, or the offset after a name.
  std::uint64_t value = 0;
  std::string_view name;
  std::vector<operand> parts;

  bool operator==(const operand&) const = default;
};

inline constexpr int no_location = -1;

struct location {
  int file;
  int line;
  /// The call that this line was inlined into, as an index in module::locations.
  int inlined_at;
  /// If it was inlined, the label of its function's name in module::strings.
  std::string_view function = {};
};

struct instruction {
  std::string_view opcode;
  /// Without their dots, in the order written.
  std::vector<std::string_view> modifiers;
  std::vector<operand> operands;
  std::optional<operand> guard;
  int location = no_location;

  /// "ld.global.f32"
  std::string name() const;
  bool has(std::string_view modifier) const { return std::ranges::count(modifiers, modifier) != 0; }
};

/// A part of a variable's initial value that is the address of something.
struct relocation {
  std::uint64_t offset;
  int bytes;
  /// How many low bytes of the address to drop.
  int shift;
  std::string_view symbol;
  std::uint64_t addend;
};

enum class linkage { internal, visible, external };

struct variable {
  std::string_view name;
  state_space space = state_space::generic;
  ptx::linkage linkage = linkage::internal;
  std::uint64_t size = 0;
  std::uint64_t alignment = 1;
  bool managed = false;
  /// A kernel's parameter that the program does not pass: see device/hidden_parameters.hpp.
  bool is_hidden = false;
  /// Any bytes past these are zero.
  std::vector<std::uint8_t> initial;
  std::vector<relocation> relocations;
};

struct function {
  std::string_view name;
  ptx::linkage linkage = linkage::internal;
  bool is_kernel = false;
  bool has_body = false;
  /// The whole definition, in module::text.
  std::string_view text;
  /// Why the body could not be read. That matters only to a kernel that calls the function.
  std::string error;

  /// The results, then the parameters, then what the body declares.
  std::vector<variable> variables;
  std::size_t result_count = 0;
  std::size_t parameter_count = 0;

  /// Only those that are used.
  std::vector<type> registers;
  std::vector<instruction> instructions;

  /// Such as "maxntid" and "reqnctapercluster", with their numbers.
  std::map<std::string_view, std::vector<std::uint64_t>> directives;
};

struct module {
  /// Every name in the module points into this.
  std::unique_ptr<const std::string> text;
  /// 85 for PTX 8.5.
  int version = 0;
  int target = 0;
  /// The whole name of the target, such as "sm_90a".
  std::string_view target_name;
  /// Built with -G.
  bool is_debug = false;
  std::map<int, std::string> files;
  ptx::quotes quotes;
  std::vector<location> locations;
  std::map<std::string_view, std::string> strings;
  std::vector<variable> variables;
  std::vector<function> functions;
};

/// Throws `refusal`, with the line, if the text is not PTX.
module parse(std::string text);

}  // namespace checker::ptx
