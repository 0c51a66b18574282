// What every launcher can be told.
#pragma once

#include <warpwise/host.cuh>

namespace warpwise {

struct kernel_options {
  /// Lets the kernel start, on sm_90, while the previous one in the stream finishes. Results are the same.
  bool dependent_launch = true;
};

namespace detail {

inline launch_config config_for(dim3 block, cudaStream_t stream, const kernel_options& options) {
  return {1, block, 0, stream, options.dependent_launch};
}

}  // namespace detail
}  // namespace warpwise
