// A kernel's limits on a device, which launches and occupancy share.
#pragma once

#include "runtime/state.hpp"

namespace checker::runtime {

class kernel_info {
 public:
  kernel_info(state& s, const void* function);

  const machine::device_model& model;
  device_symbol& symbol;
  const machine::program& code;
  kernel_settings& settings;

  /// The numbers of a directive such as .maxntid, if the kernel has it.
  std::optional<machine::extent> directive(std::string_view name) const;

  int max_threads() const;
  int max_dynamic_shared() const;
  int max_cluster_size() const;
  std::optional<machine::extent> required_cluster() const;
  int blocks_per_sm(machine::u64 threads, machine::u64 dynamic_shared) const;
  machine::u64 resident_blocks(const machine::launch_shape& shape) const;

  /// Reads a launch's configuration. Throws the error of one that cannot run.
  kernel_call configure(const cudaLaunchConfig_t& config) const;
};

}  // namespace checker::runtime
