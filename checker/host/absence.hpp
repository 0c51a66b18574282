#pragma once

#include <chrono>
#include <ctime>

#include <sys/types.h>

namespace checker::host {

/// Tells a thread that has gone off to other things from one that only waits for a core, so that the machine's load
/// does not decide when kernels start.
class absence {
 public:
  static constexpr std::chrono::milliseconds least{20};

  /// The calling thread is the one to watch.
  void note_caller();
  /// Begins a new look at it.
  void start();
  /// Since `start`, it has computed for `least`; or it sleeps, or has ended.
  bool is_away() const;
  /// It seems to wait for something: it is blocked or has ended, has paused again and again, or has computed for long.
  bool is_waiting() const;

  /// Around each sleep or yield of any thread.
  static void before_pause();
  static void after_pause(timespec duration);

  /// What the calling thread has done since it last cleared this.
  struct pauses {
    bool has_paused = false;
    /// For long enough to expect that a kernel has got on.
    bool has_slept = false;
  };
  static pauses& pauses_of_this_thread();

 private:
  /// Negative if the thread has ended.
  std::chrono::nanoseconds time_computed() const;

  pid_t thread_ = 0;
  clockid_t clock_ = 0;
  std::chrono::nanoseconds computed_at_start_{};
};

}  // namespace checker::host
