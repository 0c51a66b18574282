// The registers and the stack that a kernel would have on a GPU.
#pragma once

#include "device/platform.hpp"

namespace checker::device {

/// The figures come from the program's machine code if it has any for the device, and otherwise from ptxas. That
/// takes time, so callers first try whether `most_registers` settles their question.
class kernel_resources {
 public:
  kernel_resources(platform& p, device_symbol& kernel, const machine::program& code)
      : platform_(p), symbol_(kernel), code_(code) {}

  /// An upper bound that needs no ptxas. It is the count itself if there is machine code.
  int most_registers() const;
  /// If ptxas cannot tell, a count that limits nothing.
  int registers() const;
  bool trades_registers() const;

  /// The kernel's own frame, which the driver makes room for. Without machine code, its local variables.
  machine::u32 frame_bytes() const;
  /// For each of the program's routines. Empty if ptxas cannot tell.
  std::vector<machine::u32> frames() const;

  /// Notes a gap if one of the above had to guess. Call it for a launch that depends on them.
  void expect_known() const;

 private:
  const ptx::resource_table& from_machine_code() const { return symbol_.owner->contents.resources; }
  bool has_machine_code() const { return from_machine_code().contains(code_.kernel->name); }
  const ptx::resource_table& assembled() const;
  const ptx::resource_table& best_table() const {
    return has_machine_code() ? from_machine_code() : assembled();
  }
  int bound_by_directives() const;

  platform& platform_;
  device_symbol& symbol_;
  const machine::program& code_;
};

/// The numbers of a directive such as .maxntid, if the kernel has it.
std::optional<machine::extent> directive_of(const machine::program& kernel, std::string_view name);

/// From .reqntid or .maxntid, as __launch_bounds__ gives.
std::optional<machine::u64> thread_bound_of(const machine::program& kernel);

}  // namespace checker::device
