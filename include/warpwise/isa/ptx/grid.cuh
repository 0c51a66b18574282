// Order between launches, and ending one.
#pragma once

#include <warpwise/core/target.cuh>

namespace warpwise::isa {

/// griddepcontrol.wait (sm_90)
WARPWISE_DEVICE void wait_for_prerequisites() { asm volatile("griddepcontrol.wait;" : : : "memory"); }

/// The same, but only if the value is not 0. So ptxas cannot move it before the value's computation.
WARPWISE_DEVICE void wait_for_prerequisites_unless_zero(unsigned value) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p griddepcontrol.wait; }" : : "r"(value) : "memory");
}

/// griddepcontrol.launch_dependents (sm_90). It publishes nothing, so it needs no clobber.
WARPWISE_DEVICE void launch_dependents() { asm volatile("griddepcontrol.launch_dependents;"); }

/// exit
[[noreturn]] WARPWISE_DEVICE void exit_thread() {
  asm volatile("exit;" : : : "memory");
  __builtin_unreachable();
}

/// trap
WARPWISE_DEVICE void trap() { __trap(); }

}  // namespace warpwise::isa
