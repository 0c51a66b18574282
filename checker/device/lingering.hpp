// What one host thread has waited for, all count as knowing, since the checker cannot see how they tell each other. So that two threads'
// unordered launches still meet, a thread that is about to wait first lets the others submit what they are about to.
// They cannot have heard from it by then, so this makes no false race.
#pragma once

#include <chrono>
#include <set>

#include <sys/types.h>

#include "device/fair_lock.hpp"

namespace checker::device {

class lingering {
 public:
  /// Gives up the lock until no other thread is on its way, or the time for that is spent. `calls` counts the calls of all threads.
  void linger(fair_lock& lock, const std::uint64_t& calls);

 private:
  using clock = std::chrono::steady_clock;

  /// The threads that are in `linger`.
  std::set<pid_t> threads_;
  clock::time_point first_use_;
  clock::duration spent_{};
};

}  // namespace checker::device
