#include "machine/code/linker.hpp"

#include <algorithm>

#include "machine/code/decoder.hpp"
#include "machine/code/guesses.hpp"
#include "machine/code/unset_registers.hpp"
#include "machine/code/value_uses.hpp"
#include "machine/instructions/control.hpp"
#include "ptx/errors.hpp"

namespace checker::machine {
namespace {

using ptx::operand_kind;
using ptx::state_space;

/// Left between shared variables, so that running off the end of one is seen.
constexpr u64 shared_gap = 128;
constexpr u64 max_shared_bytes = 1 << 22;

placement append(u32& end, const ptx::variable& variable) {
  const u64 offset = round_up(end, variable.alignment);
  if (offset + variable.size > max_stack_bytes)
    throw refusal("the variable " + demangle(variable.name) + " is too large");
  end = static_cast<u32>(offset + variable.size);
  return {static_cast<u32>(offset), static_cast<u32>(variable.size)};
}

/// Whether the kernel may wait there for another launch, or for the host.
bool polls_global_memory(const instruction& at) {
  return at.communicates && at.use == value_use::polls &&
         at.operation.is(operation_kind::load, operation_kind::atomic);
}

}  // namespace

reg linker::literal(u64 bits) {
  const auto [entry, is_new] = result.literals.try_emplace(bits, reg{result.register_count});
  if (is_new) ++result.register_count;
  return entry->second;
}

reg linker::temporary(std::size_t which) {
  while (temporaries_.size() <= which) temporaries_.push_back({result.register_count++});
  return temporaries_[which];
}

u32 linker::shared_offset(const ptx::variable& variable) const {
  return variable.linkage == ptx::linkage::external ? result.dynamic_shared_offset
                                                    : shared_offsets_.at(&variable);
}

void linker::place_shared(const ptx::variable& variable) {
  if (variable.linkage == ptx::linkage::external) {
    dynamic_alignment_ = std::max(dynamic_alignment_, variable.alignment);
    return;
  }
  const u64 offset = round_up(shared_end_, std::max(variable.alignment, shared_gap));
  if (!shared_offsets_.try_emplace(&variable, static_cast<u32>(offset)).second) return;
  shared_end_ = offset + variable.size + shared_gap;
  if (shared_end_ > max_shared_bytes) throw refusal("its shared variables are larger than any GPU allows");
  // The demangled name of a kernel's own variable repeats the kernel's.
  std::string name = demangle(variable.name);
  if (const std::size_t scope = name.rfind("::"); scope != std::string::npos && name.back() != '>')
    name.erase(0, scope + 2);
  result.shared_variables.push_back({name, {static_cast<u32>(offset), static_cast<u32>(variable.size)}});
  result.static_shared_bytes =
      static_cast<u32>(round_up(result.static_shared_bytes, variable.alignment) + variable.size);
}

void linker::scan(const ptx::operand& operand, const function_layout& user) {
  for (const ptx::operand& part : operand.parts) scan(part, user);
  const ptx::variable* variable = nullptr;
  if (operand.kind == operand_kind::variable) variable = &user.symbol.function->variables[operand.index];
  if (operand.kind == operand_kind::symbol) {
    variable = modules.resolve(*user.symbol.module, operand.name).variable;
    uses_reserved_shared_ = uses_reserved_shared_ || operand.name.starts_with("%reserved_smem");
  }
  if (variable != nullptr && variable->space == state_space::shared) place_shared(*variable);
}

void linker::collect(const image::symbol& root, bool only_indirect) {
  const auto add = [&](const image::symbol& function) {
    const auto [entry, is_new] = layouts_.try_emplace(function.function);
    if (!is_new) return;
    entry->second.symbol = function;
    entry->second.only_indirect = only_indirect;
    order_.push_back(&entry->second);
  };
  std::size_t next = order_.size();
  add(root);
  for (; next < order_.size(); ++next) {
    function_layout& caller = *order_[next];
    for (const ptx::instruction& each : caller.symbol.function->instructions) {
      for (const ptx::operand& operand : each.operands) scan(operand, caller);
      const ptx::operand* callee = callee_of(each);
      if (callee == nullptr) continue;
      calls_indirectly_ = calls_indirectly_ || callee->kind == operand_kind::reg;
      const image::symbol found = modules.resolve(*caller.symbol.module, callee->name);
      if (found.function == nullptr || !found.function->has_body || found.function->is_kernel) continue;
      add(found);
      caller.callees.insert(found.function);
    }
  }
}

// Functions that call nothing are taken away until none is left, or only those that lead to a cycle.
bool linker::has_cycle_of_calls() const {
  std::set<const ptx::function*> left;
  for (const auto& [function, layout] : layouts_) left.insert(function);
  const auto is_leaf = [&](const ptx::function* each) {
    return std::ranges::none_of(layouts_.at(each).callees,
                                [&](const ptx::function* callee) { return left.contains(callee); });
  };
  while (std::erase_if(left, is_leaf) != 0) {
  }
  return !left.empty();
}

void linker::lay_out(function_layout& layout) {
  const ptx::function& function = *layout.symbol.function;
  layout.routine = static_cast<u32>(result.routines.size());
  routine& r = result.routines.emplace_back();
  r.module = layout.symbol.module;
  r.function = &function;
  r.entry = static_cast<u32>(result.code.size());
  result.code.resize(result.code.size() + function.instructions.size() + 1);
  if (!function.is_kernel)
    result.routine_at_address[modules.address_of(layout.symbol, device)] = layout.routine;

  r.first_register = result.register_count;
  r.first_predicate = result.predicate_count;
  r.frame_pointer = {result.register_count++};
  for (const ptx::type& each : function.registers) {
    u32& count = each.is_predicate() ? result.predicate_count : result.register_count;
    layout.registers.push_back(count);
    count += each.bits == 128 ? 2 : 1;
  }
  r.register_count = result.register_count - r.first_register;
  r.predicate_count = result.predicate_count - r.first_predicate;

  for (const ptx::variable& each : function.variables) {
    const bool in_interface = layout.variables.size() < function.result_count + function.parameter_count;
    placement& place = layout.variables.emplace_back();
    if (in_interface && function.is_kernel) {
      (each.is_hidden ? result.hidden_parameters : result.parameters)
          .push_back(place = append(result.parameter_bytes, each));
    } else if (each.space == state_space::local || each.space == state_space::parameter) {
      place = append(r.frame_bytes, each);
      r.frame_alignment = std::max(r.frame_alignment, static_cast<u32>(each.alignment));
      if (in_interface) r.interface.push_back(place);
    }
  }
}

void linker::decode(const function_layout& layout) {
  const ptx::function& function = *layout.symbol.function;
  const auto refuse = [&](const std::string& reason) -> action {
    if (!layout.only_indirect && result.unsupported.empty()) result.unsupported = reason;
    return [reason](warp& w, lane_mask) {
      throw refusal("cannot run " + w.launch.program.name + ": " + reason);
    };
  };
  routine& own = result.routines[layout.routine];
  const std::span code(&result.code[own.entry], function.instructions.size());
  for (std::size_t at = 0; at < code.size(); ++at) {
    const ptx::instruction& source = function.instructions[at];
    try {
      code[at] = decoder(*this, layout, source).decode();
    } catch (const refusal& error) {
      code[at] = {refuse(error.what()), true_predicate, &source, layout.symbol.module};
    }
  }
  result.code[own.entry + code.size()].run =
      function.error.empty() ? return_from(function) : refuse(function.error);

  own.flow = std::make_shared<const flow_graph>(code);
  find_value_uses(own, code);
  find_guesses(*own.flow, code);
  for (instruction& each : code) {
    if (each.use == value_use::hints) each.communicates = nullptr;
  }
  result.polls_global_memory = result.polls_global_memory || std::ranges::any_of(code, polls_global_memory);
  std::ranges::copy(rows_read_unset(own), std::back_inserter(result.rows_read_unset));
}

void linker::link(const image::symbol& kernel) {
  result.name = demangle(kernel.function->name);
  result.kernel = kernel.function;
  result.target = kernel.module->target;
  result.is_from_triton =
      kernel.function->directives.contains("reqntid") &&
      std::ranges::count(kernel.module->variables, "global_smem", &ptx::variable::name) != 0;
  try {
    collect(kernel, false);
    if (calls_indirectly_) {
      for (const image::symbol& each : modules.indirect_targets()) collect(each, true);
    }
    result.has_dynamic_stack = calls_indirectly_ || has_cycle_of_calls();
    if (uses_reserved_shared_) {
      result.shared_variables.insert(result.shared_variables.begin(),
                                     {"reserved by the toolkit", {0, reserved_shared_bytes}});
    }
    result.dynamic_shared_offset = static_cast<u32>(round_up(shared_end_, dynamic_alignment_));
    std::reverse(order_.begin(), order_.end());
    for (function_layout* each : order_) lay_out(*each);
    for (const function_layout* each : order_) decode(*each);
  } catch (const refusal& error) {
    result.unsupported = error.what();
  }
}

}  // namespace checker::machine
