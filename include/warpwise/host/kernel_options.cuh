// What every launcher can be told.
#pragma once

#include <warpwise/host/launch.cuh>

namespace warpwise {

/// The optional last argument of a ready kernel's launcher, or the base of its own options.
struct kernel_options {
  /// Lets the kernel start, on sm_90, while the previous one in the stream finishes. Results are the same.
  bool dependent_launch = true;
};

}  // namespace warpwise
