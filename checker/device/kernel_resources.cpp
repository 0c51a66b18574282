#include "device/kernel_resources.hpp"

#include <fmt/core.h>

namespace checker::device {
namespace {

ptx::resources resources_of(const machine::routine& function, const ptx::resource_table& table) {
  const auto found = table.find(function.function->name);
  return found != table.end() ? found->second : ptx::resources{};
}

}  // namespace

std::optional<machine::extent> directive_of(const machine::program& kernel, std::string_view name) {
  const auto found = kernel.kernel->directives.find(name);
  if (found == kernel.kernel->directives.end()) return std::nullopt;
  machine::extent sizes = machine::unit_extent;
  std::copy_n(found->second.begin(), std::min(found->second.size(), sizes.size()), sizes.begin());
  return sizes;
}

std::optional<machine::u64> thread_bound_of(const machine::program& kernel) {
  for (const char* name : {"reqntid", "maxntid"}) {
    if (const auto bound = directive_of(kernel, name)) return bound->volume();
  }
  return std::nullopt;
}

const ptx::resource_table& kernel_resources::assembled() const {
  if (!symbol_.assembled)
    symbol_.assembled = platform_.code.assembler.assemble(code_, symbol_.owner->contents.register_limit);
  return symbol_.assembled->functions;
}

int kernel_resources::bound_by_directives() const {
  int bound = machine::device_model::max_registers_per_thread;
  if (const auto stated = directive_of(code_, "maxnreg"))
    return std::min(bound, static_cast<int>(stated->volume()));
  const std::optional<machine::u64> threads = thread_bound_of(code_);
  if (!threads)
    return symbol_.owner->contents.register_limit != 0 ? symbol_.owner->contents.register_limit : bound;
  const machine::u64 in_block = machine::round_up(*threads, machine::warp_size) / machine::warp_size;
  const machine::u64 in_sm =
      in_block * directive_of(code_, "minnctapersm").value_or(machine::unit_extent).volume();
  // ptxas ignores a number of blocks that no SM could hold.
  const machine::u64 warps =
      in_sm <= static_cast<machine::u64>(platform_.model.warps_per_sm()) ? in_sm : in_block;
  while (bound > machine::device_model::ample_registers_per_thread &&
         static_cast<machine::u64>(machine::device_model::warps_with(bound)) < warps)
    --bound;
  return bound;
}

int kernel_resources::most_registers() const {
  return has_machine_code() ? registers() : bound_by_directives();
}

int kernel_resources::registers() const {
  // Before a device link, a kernel's count leaves out the functions that it calls.
  int most = 0;
  for (const machine::routine& each : code_.routines)
    most = std::max(most, resources_of(each, best_table()).registers);
  return most != 0 ? most : machine::device_model::ample_registers_per_thread;
}

bool kernel_resources::trades_registers() const {
  return code_.sets_register_count && resources_of(code_.routines.back(), best_table()).trades_registers;
}

machine::u32 kernel_resources::frame_bytes() const {
  if (code_.routines.empty()) return 0;
  if (has_machine_code()) return resources_of(code_.routines.back(), from_machine_code()).frame_bytes;
  return code_.routines.back().frame_bytes;
}

std::vector<machine::u32> kernel_resources::frames() const {
  // A program's machine code does not keep the frames of the functions that a kernel calls.
  std::vector<machine::u32> bytes;
  if (assembled().empty()) return bytes;
  for (const machine::routine& each : code_.routines)
    bytes.push_back(resources_of(each, assembled()).frame_bytes);
  return bytes;
}

void kernel_resources::expect_known() const {
  if (!symbol_.assembled || symbol_.assembled->problem.empty()) return;
  platform_.engine.note_gap(fmt::format("whether a GPU has enough registers and stack for {}, since {}",
                                        code_.name, std::exchange(symbol_.assembled->problem, {})));
}

}  // namespace checker::device
