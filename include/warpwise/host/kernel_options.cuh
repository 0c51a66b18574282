// What every launcher can be told.
#pragma once

#include <warpwise/host/launch.cuh>

namespace warpwise {

/// The optional last argument of every ready kernel's launcher.
struct kernel_options {
  /// Lets the kernel start, on sm_90, while the previous one in the stream finishes. Results are the same.
  bool dependent_launch = true;
};

}  // namespace warpwise
