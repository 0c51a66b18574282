// A system call does not stop at a closed page: it fails. So the loader, which stands in for the C library's calls that
// move data, tells the runtime of them through this.
#pragma once

#include <atomic>
#include <cstddef>
#include <span>

#include <sys/uio.h>

namespace checker::host {

struct system_listener {
  /// Returns whether `after_transfer` must follow.
  bool (*before_transfer)(std::span<const iovec> buffers);
  void (*after_transfer)(std::span<const iovec> buffers, std::size_t bytes_moved, bool writes_memory);
  /// The thread has slept for long enough to expect that a kernel has got on.
  void (*after_sleep)();
};

/// The runtime exports one under this name. It is null until the program has memory that a device can reach.
using system_hooks = std::atomic<const system_listener*>;
inline constexpr const char* system_hooks_name = "warpwise_system_hooks";

}  // namespace checker::host

extern "C" [[gnu::visibility("default")]] checker::host::system_hooks warpwise_system_hooks;
