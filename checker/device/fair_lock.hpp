#pragma once

#include <atomic>
#include <cstdint>
#include <thread>

#include <pthread.h>

#include "host/page_guard.hpp"

namespace checker::device {

/// First come, first served: a thread that runs kernels takes the lock again at once, and must not starve others.
/// Its holder borrows each closed page that it touches, until it unlocks.
class fair_lock {
 public:
  /// A lock among processes, which the holder of this one takes too.
  class outer_lock {
   public:
    virtual void lock() = 0;
    virtual void unlock() = 0;
    /// Whether another process has had to wait for it since the last call.
    virtual bool take_wish() = 0;

   protected:
    ~outer_lock() = default;
  };

  /// The caller holds both.
  void nest_in(outer_lock& outer) { outer_ = &outer; }

  void lock() {
    is_inside = true;
    const std::uint32_t ticket = next_++;
    for (std::uint32_t now = serving_; now != ticket; now = serving_) serving_.wait(now);
    holder = pthread_self();
    if (outer_ != nullptr) outer_->lock();
  }

  void unlock() {
    if (outer_ != nullptr) outer_->unlock();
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
    const bool is_wanted_outside = outer_ != nullptr && outer_->take_wish();
    if (next_ - serving_ == 1 && !is_wanted_outside) return;
    unlock();
    // The outer lock is not fair, so its next holder needs time to wake.
    if (is_wanted_outside) std::this_thread::sleep_for(std::chrono::microseconds(20));
    lock();
  }

 private:
  static inline thread_local constinit bool is_inside = false;
  static inline constinit std::atomic<pthread_t> holder = 0;
  outer_lock* outer_ = nullptr;
  std::atomic<std::uint32_t> next_ = 0;
  std::atomic<std::uint32_t> serving_ = 0;
};

}  // namespace checker::device
