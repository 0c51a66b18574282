// Lays out a kernel and the functions that it may call: their code, registers, frames and shared variables.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "machine/code/image.hpp"

namespace checker::machine {

/// Where one function's names ended up.
struct function_layout {
  image::symbol symbol;
  u32 routine = 0;
  /// Only an indirect call can reach it, so what it cannot do matters only if that happens.
  bool only_indirect = false;
  /// Those that it calls by name.
  std::set<const ptx::function*> callees;
  /// A row or a predicate, for each of the function's registers.
  std::vector<u32> registers;
  /// For each of its variables that is in the frame, or is a kernel's parameter.
  std::vector<placement> variables;
};

class linker {
 public:
  linker(image& modules, int device, program& result) : modules(modules), device(device), result(result) {}

  void link(const image::symbol& kernel);

  image& modules;
  const int device;
  program& result;

  /// For the decoder.
  reg literal(u64 bits);
  reg temporary(std::size_t which);
  u32 shared_offset(const ptx::variable& variable) const;

 private:
  void collect(const image::symbol& root, bool only_indirect);
  void scan(const ptx::operand& operand, const function_layout& user);
  void place_shared(const ptx::variable& variable);
  bool has_cycle_of_calls() const;
  void lay_out(function_layout& layout);
  void decode(const function_layout& layout);

  std::map<const ptx::function*, function_layout> layouts_;
  /// Callers before their callees.
  std::vector<function_layout*> order_;
  bool calls_indirectly_ = false;
  bool uses_reserved_shared_ = false;
  std::map<const ptx::variable*, u32> shared_offsets_;
  u64 shared_end_ = reserved_shared_bytes;
  u64 dynamic_alignment_ = 128;
  std::vector<reg> temporaries_;
};

}  // namespace checker::machine
