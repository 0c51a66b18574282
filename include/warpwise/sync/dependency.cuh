// Dependent launch: a kernel starts while the one before it in the stream finishes. Before sm_90 launches
// do not overlap, and these calls do nothing.
#pragma once

#include <warpwise/isa.cuh>

namespace warpwise {

/// Waits until the launches that this one depends on have finished, and their writes are visible. Every
/// thread calls it before it touches memory that they use. It returns at once in an ordinary launch.
WARPWISE_DEVICE void dependency_wait() {
  if constexpr (target::has_dependent_launch) isa::wait_for_prerequisites();
}

/// Lets a dependent launch start once every block has called it or exited. It orders no memory.
WARPWISE_DEVICE void dependency_trigger() {
  if constexpr (target::has_dependent_launch) isa::launch_dependents();
}

}  // namespace warpwise
