// Signal masks and actions as the kernel takes them, which is not how the C library lays them out.
#pragma once

#include <csignal>
#include <cstdint>

#include "host/bare_system_call.hpp"

namespace checker::host {

using signal_mask = std::uint64_t;

constexpr signal_mask mask_of(int signal) { return signal_mask{1} << (signal - 1); }

/// The kernel kills a thread that meets a closed page with these blocked.
inline constexpr signal_mask signals_of_closed_pages = mask_of(SIGSEGV) | mask_of(SIGTRAP);

struct signal_action {
  void (*handler)(int);
  unsigned long flags;
  void* restorer;
  signal_mask mask;
};

/// Returns the mask that the thread had.
inline signal_mask change_signal_mask(int how, signal_mask mask) {
  signal_mask before = 0;
  bare_system_call(SYS_rt_sigprocmask, how, &mask, &before, sizeof mask);
  return before;
}

inline signal_mask block_all_signals() { return change_signal_mask(SIG_SETMASK, ~signal_mask{0}); }

}  // namespace checker::host
