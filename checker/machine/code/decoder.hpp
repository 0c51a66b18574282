// Gives one PTX instruction its meaning. A family in instructions/ takes the modifiers that it understands and
// asks for its operands. A modifier that nobody took makes the instruction unsupported, never wrong.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "machine/code/linker.hpp"
#include "machine/memory/addressing.hpp"

namespace checker::machine {

class decoder {
 public:
  decoder(machine::linker& linking, const function_layout& function, const ptx::instruction& instruction)
      : linker(linking), layout(function), source(instruction), modifiers_(instruction.modifiers) {}

  /// Throws `refusal` if the instruction is not supported.
  instruction decode();

  machine::linker& linker;
  const function_layout& layout;
  const ptx::instruction& source;

  bool has(std::string_view modifier) const;
  bool take(std::string_view modifier);
  /// The place in the list of the one that was there.
  std::optional<int> take_any(std::initializer_list<std::string_view> choices);
  int take_one(std::initializer_list<std::string_view> choices);
  void skip_with_prefix(std::string_view prefix);
  /// Of those that are not yet taken. Empty if there is none.
  std::string_view first_modifier(const std::function<bool(std::string_view)>& is_wanted) const;

  /// These take the first modifier of their kind.
  std::optional<ptx::type> peek_type() const;
  ptx::type take_type();
  ptx::state_space take_space();
  int take_vector_length();
  ordering take_ordering(ordering otherwise);

  std::size_t operand_count() const { return source.operands.size(); }
  const ptx::operand& operand(std::size_t i) const;
  /// The parts of `{a, b}` or `a|b`; any other operand is its own only part.
  std::span<const ptx::operand> parts(std::size_t i) const;
  bool is_predicate(const ptx::operand& which) const;

  reg input(const ptx::operand& which, ptx::type as = ptx::b64);
  reg output(const ptx::operand& which);
  predicate predicate_input(const ptx::operand& which);
  predicate predicate_output(const ptx::operand& which);
  reg input(std::size_t i, ptx::type as = ptx::b64) { return input(operand(i), as); }
  reg output(std::size_t i) { return output(operand(i)); }
  predicate predicate_input(std::size_t i) { return predicate_input(operand(i)); }
  predicate predicate_output(std::size_t i) { return predicate_output(operand(i)); }
  /// The `p` of `d|p`, or the sink.
  predicate second_output(std::size_t i);
  /// The two rows of a 128-bit register.
  std::array<reg, 2> wide_register(const ptx::operand& which, bool written);

  u64 immediate(std::size_t i) const;
  u32 label(const ptx::operand& which) const;
  address_operand address(std::size_t i, ptx::state_space space);
  /// For what stands first in the brackets.
  address_operand address_of(const ptx::operand& inner, ptx::state_space space);

  /// The space that a named variable is really in: a function's parameters are in local memory.
  std::optional<ptx::state_space> space_of(const ptx::operand& which) const;

  /// For `instruction::communicates`: always, or if the address is in global memory.
  void communicates();
  void communicates_if(std::function<bool(warp&, lane_mask)> test) { communicates_ = std::move(test); }
  void communicates_through(const address_operand& where);

  [[noreturn]] void unsupported(std::string_view why = {}) const;
  void require(bool condition) const {
    if (!condition) unsupported();
  }

 private:
  void note_mentions(const ptx::operand& which);
  const ptx::type& register_type(const ptx::operand& which) const;
  const ptx::variable* variable_of(const ptx::operand& which) const;
  reg row_of(const ptx::operand& which) const;
  predicate predicate_of(const ptx::operand& which) const;
  reg value_of(const ptx::operand& which, ptx::type as);
  reg named_input(const ptx::operand& which);
  reg computed(std::function<u64(warp&, int)> read);
  reg with_offset(reg base, u64 offset);

  std::vector<std::string_view> modifiers_;
  /// Fill temporary rows with operands that are not registers, such as special registers.
  std::vector<action> preludes_;
  data_flow flow_;
  std::function<bool(warp&, lane_mask)> communicates_;
};

}  // namespace checker::machine
