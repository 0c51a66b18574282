// Decides which process runs its work next. Nothing runs until some host waits or polls. Then the processes that have work take turns, each on a
// thread that waits, or else on a helper thread.
//
// Before that the hosts must settle: each is waiting for its devices, or is blocked. They have then submitted all that they can without the results. So the
// order of the steps does not depend on which host was quicker, and a seed replays. A host that goes on computing is given up on after a while.
#pragma once

#include "device/fair_lock.hpp"
#include "device/processes/membership.hpp"

namespace checker::device {

/// Every member is called with the lock held.
class turns {
 public:
  turns(membership& place, fair_lock& lock, bool are_random)
      : common_(place.common()), own_(place.own()), lock_(lock), are_random_(are_random) {}

  void start_waiting() { ++own_.waiters; }
  void stop_waiting();
  /// For a host that only asks.
  void note_poll();
  /// The host may go on to submit more.
  void unsettle();

  enum class answer { ours, anothers, unsettled };
  /// For a thread that waits or polls. If it is another's turn, it sleeps until that may have changed.
  answer ask();
  /// After the answer `unsettled`.
  void sleep_while_unsettled();

  /// For the helper thread.
  bool must_help() const;
  void sleep_as_helper();

  void begin() { common_.in_turn = &own_; }
  void end(bool got_on);
  /// By this process.
  machine::u64 taken() const { return taken_; }
  bool did_last_get_on() const { return did_last_get_on_; }
  /// A whole round of turns has come to nothing.
  bool are_all_idle() const;

  void wake_everybody() const;

 private:
  bool is_driven() const;
  /// Null if nobody has work.
  member* holder() const;
  bool settle();
  bool are_hosts_at_rest();
  void sleep_on(std::atomic<machine::u32>& bell, wall_clock::duration longest);

  common_state& common_;
  member& own_;
  fair_lock& lock_;
  bool are_random_;
  machine::u64 taken_ = 0;
  bool did_last_get_on_ = false;
};

}  // namespace checker::device
