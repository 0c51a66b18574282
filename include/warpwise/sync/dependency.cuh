// Dependent launch: a kernel starts while the one before it in the stream finishes. Before sm_90 launches
// do not overlap, and these calls do nothing.
#pragma once

#include <warpwise/core/bits.cuh>
#include <warpwise/isa.cuh>

namespace warpwise {
namespace detail {

template <class T>
WARPWISE_DEVICE unsigned word_from_all_of(T value) {
  if constexpr (sizeof(T) == 8) {
    const auto bits = reinterpret<uint64_t>(value);
    return static_cast<unsigned>(bits ^ bits >> 32);
  } else {
    return reinterpret<unsigned>(value);
  }
}

}  // namespace detail

/// Waits until the launches that this one depends on have finished, and their writes are visible. Every
/// thread calls it before it touches memory that they use. It returns at once in an ordinary launch.
WARPWISE_DEVICE void dependency_wait() {
  if constexpr (target::has_dependent_launch) isa::wait_for_prerequisites();
}

/// The same, once the caller has computed these values of 4 or 8 bytes, such as addresses. The compiler would otherwise leave that until they are
/// used, when the next kernel is waiting too.
template <class... Values>
WARPWISE_DEVICE void dependency_wait(Values... needed_afterwards) {
  if constexpr (target::has_dependent_launch) {
    isa::wait_for_prerequisites_unless_zero((detail::word_from_all_of(needed_afterwards) ^ ...));
  }
  dependency_wait();
}

/// Lets a dependent launch start once every block has called it or exited. It orders no memory.
WARPWISE_DEVICE void dependency_trigger() {
  if constexpr (target::has_dependent_launch) isa::launch_dependents();
}

/// An argument, and whether `constant` has promised that it may be read before `dependency_wait`. A plain argument converts to
/// one with no promise.
template <class T>
struct maybe_constant {
  T value;           ///< A pointer, or what describes the memory.
  bool is_constant;  ///< Whether it has the promise.

  /// With no promise, unless one is given.
  WARPWISE_CALLS_EITHER_SIDE
  template <class Other, class = decltype(T{detail::declval<const Other&>()})>
  WARPWISE_HOST_DEVICE constexpr maybe_constant(const Other& argument, bool is_promised = false)
      : value(argument), is_constant(is_promised) {}

  /// It converts as its argument does, and keeps the promise.
  WARPWISE_CALLS_EITHER_SIDE
  template <class Other>
  WARPWISE_HOST_DEVICE constexpr maybe_constant(const maybe_constant<Other>& other)
      : value(other.value), is_constant(other.is_constant) {}
};

/// Promises that no kernel which may still be running writes this memory, so that a kernel may read it before its dependency wait.
/// Those that may still be running are the chain of dependent launches before it, back to and with the last ordinary launch.
template <class T>
WARPWISE_HOST_DEVICE constexpr maybe_constant<T> constant(T argument) {
  return {argument, true};
}

}  // namespace warpwise
