#pragma once

#include <atomic>
#include <cstdint>

namespace checker::device {

/// First come, first served: a thread that runs kernels takes the lock again at once, and must not starve others.
class fair_lock {
 public:
  void lock() {
    const std::uint32_t ticket = next_++;
    for (std::uint32_t now = serving_; now != ticket; now = serving_) serving_.wait(now);
  }

  void unlock() {
    ++serving_;
    serving_.notify_all();
  }

  void let_others_in() {
    if (next_ - serving_ == 1) return;
    unlock();
    lock();
  }

 private:
  std::atomic<std::uint32_t> next_ = 0;
  std::atomic<std::uint32_t> serving_ = 0;
};

}  // namespace checker::device
