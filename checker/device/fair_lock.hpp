#pragma once

#include <atomic>
#include <cstdint>

namespace checker::device {

/// First come, first served: a thread that runs kernels takes the lock again at once, and must not starve others.
class fair_lock {
 public:
  void lock() {
    is_inside = true;
    const std::uint32_t ticket = next_++;
    for (std::uint32_t now = serving_; now != ticket; now = serving_) serving_.wait(now);
  }

  void unlock() {
    ++serving_;
    serving_.notify_all();
    is_inside = false;
  }

  /// The calling thread holds such a lock or waits for one, so a signal's handler on it must not.
  static bool is_held_here() { return is_inside; }

  void let_others_in() {
    if (next_ - serving_ == 1) return;
    unlock();
    lock();
  }

 private:
  static inline thread_local constinit bool is_inside = false;
  std::atomic<std::uint32_t> next_ = 0;
  std::atomic<std::uint32_t> serving_ = 0;
};

}  // namespace checker::device
