#pragma once

#include <atomic>
#include <cstdint>

#include <pthread.h>

#include "host/page_guard.hpp"

namespace checker::device {

/// First come, first served: a thread that runs kernels takes the lock again at once, and must not starve others.
/// Its holder borrows each closed page that it touches, until it unlocks.
class fair_lock {
 public:
  void lock() {
    is_inside = true;
    const std::uint32_t ticket = next_++;
    for (std::uint32_t now = serving_; now != ticket; now = serving_) serving_.wait(now);
    holder = pthread_self();
  }

  void unlock() {
    holder = 0;
    host::page_guard::instance().take_back_loans();
    ++serving_;
    serving_.notify_all();
    is_inside = false;
  }

  /// The calling thread holds such a lock or waits for one, so a signal's handler on it must not.
  static bool is_held_here() { return is_inside; }
  /// The calling thread holds it. This needs no thread-local storage, which may lie on a closed page.
  static bool is_holder() { return holder == pthread_self(); }

  void let_others_in() {
    if (next_ - serving_ == 1) return;
    unlock();
    lock();
  }

 private:
  static inline thread_local constinit bool is_inside = false;
  static inline constinit std::atomic<pthread_t> holder = 0;
  std::atomic<std::uint32_t> next_ = 0;
  std::atomic<std::uint32_t> serving_ = 0;
};

}  // namespace checker::device
