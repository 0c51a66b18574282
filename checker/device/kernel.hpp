// A kernel on a device: its limits, its occupancy and its launch.
#pragma once

#include "device/kernel_resources.hpp"

namespace checker::device {

struct launch_request {
  machine::extent grid;
  machine::extent block;
  std::size_t dynamic_shared_bytes = 0;
  std::optional<machine::extent> cluster = {};
  bool cooperative = false;
  bool may_overlap = false;
};

class kernel_info {
 public:
  /// `function` is a name that the registry knows.
  kernel_info(platform& p, const void* function, int device);

  const machine::device_model& model;
  device_symbol& symbol;
  const machine::program& code;
  kernel_settings& settings;
  const kernel_resources resources;

  std::optional<machine::extent> directive(std::string_view name) const { return directive_of(code, name); }

  int max_threads() const;
  int max_dynamic_shared() const;
  int max_cluster_size() const;
  std::optional<machine::extent> required_cluster() const;
  int blocks_per_sm(machine::u64 threads, machine::u64 dynamic_shared) const;
  machine::u64 resident_blocks(const machine::launch_shape& shape) const;
  /// The same if each thread had that many registers.
  int blocks_per_sm(machine::u64 threads, machine::u64 dynamic_shared, int registers) const;
  machine::u64 resident_blocks(const machine::launch_shape& shape, int registers) const;

  void set_max_dynamic_shared(int bytes) const;

  /// Throws the error of a launch that cannot run.
  machine::launch_shape shape_of(launch_request request) const;

  /// How many of its clusters fit on the device at once. That is 0 for a block that could not be launched at all.
  int resident_clusters(const launch_request& request) const;

  /// The parameters as the kernel reads them, from a pointer to each.
  std::vector<std::byte> pack(void* const* arguments) const;

 private:
  /// Whatever its registers.
  machine::u64 thread_limit() const;
  /// Checks the grid and the cluster, but not the block.
  machine::launch_shape clustered(const launch_request& request) const;
};

void launch(platform& p, stream& on, const kernel_info& kernel, const launch_request& request,
            std::vector<std::byte> parameters);

}  // namespace checker::device
