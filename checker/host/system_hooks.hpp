// A system call does not stop at a closed page: it fails. So the loader hands the C library's system calls to the
// runtime through these hooks. It also tells the runtime of the memory that the program frees.
#pragma once

#include <atomic>
#include <cstddef>

#include "host/bare_system_call.hpp"

namespace checker::host {

struct system_call {
  long number;
  system_arguments arguments;
  /// The thread may be cancelled inside it, so no caller's frame may have anything to destroy.
  long (*maker)(long number, const system_arguments& given) = bare_system_call_with;

  /// An error is a negative number.
  long make() const { return maker(number, arguments); }
};

/// What a thread does to let another process go on, or to learn that it may.
enum class message_step { sending, received };

/// Each is null until the runtime needs it.
struct system_hooks {
  constexpr system_hooks(std::nullptr_t) noexcept {}

  /// In place of the call.
  std::atomic<long (*)(const system_call&)> on_system_call = nullptr;
  /// For `free`, `munmap`, and a `realloc` that has moved.
  std::atomic<void (*)(const void* start, std::size_t bytes)> on_release = nullptr;
  /// See loader/messages.hpp. It may be called anywhere, even in a signal's handler.
  std::atomic<void (*)(message_step)> on_message = nullptr;
};

/// The runtime exports its hooks under this name.
inline constexpr const char* system_hooks_name = "warpwise_system_hooks";

}  // namespace checker::host

extern "C" [[gnu::visibility("default")]] checker::host::system_hooks warpwise_system_hooks;
