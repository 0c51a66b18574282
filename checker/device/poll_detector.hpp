// Tells a host thread that waits for a flag from one that merely reads the same memory several times.
#pragma once

#include <map>
#include <set>
#include <utility>

#include "host/absence.hpp"
#include "host/trap.hpp"
#include "machine/basics.hpp"

namespace checker::device {

class poll_detector {
 public:
  enum class verdict { first_read, repeated_read, poll };

  /// The work that would end a wait has not run yet. So a thread that waits goes on reading, and either pauses between
  /// its reads, or does nothing else at all, or reads more often than anything but a wait is likely to.
  verdict on_read(machine::u32 site, const host::trap& stopped) {
    const bool has_paused = std::exchange(host::absence::pauses_of_this_thread().has_paused, false);
    reads& earlier = reads_[{site, stopped.address}];
    if (earlier.count++ == 0) return verdict::first_read;
    if (!waiting_sites_.contains(site) && !has_paused && earlier.count < most_reads_without_waiting) {
      const machine::u64 state = stopped.state_of_thread();
      if (std::exchange(earlier.last_state, state) != state) return verdict::repeated_read;
    }
    waiting_sites_.insert(site);
    return verdict::poll;
  }

  /// New work has been submitted.
  void forget_reads() { reads_.clear(); }

 private:
  static constexpr machine::u64 most_reads_without_waiting = 2048;

  struct reads {
    machine::u64 count = 0;
    machine::u64 last_state = 0;
  };

  /// By site and address.
  std::map<std::pair<machine::u32, machine::u64>, reads> reads_;
  std::set<machine::u32> waiting_sites_;
};

}  // namespace checker::device
