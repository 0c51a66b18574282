#pragma once

#include <vector>

#include "analysis/order/clock.hpp"

namespace checker::analysis {

/// The groups of one kind of asynchronous operation that a thread has committed, and may not have waited for. Each is named by a time at
/// which all its operations had started.
class pending_groups {
 public:
  void commit(u32 time) {
    if (times_.size() == most_groups) times_.erase(times_.begin());
    times_.push_back(time);
  }

  /// The last group that a wait covers if it leaves that many pending, or 0.
  u32 last_before(u64 kept) const { return times_.size() > kept ? times_[times_.size() - kept - 1] : 0; }

  void drop_all_but(u64 kept) {
    times_.erase(times_.begin(), times_.end() - static_cast<std::ptrdiff_t>(std::min(kept, times_.size())));
  }

  bool operator==(const pending_groups&) const = default;

 private:
  /// A thread that never waits must not take unbounded memory. The machine completes older groups unasked.
  static constexpr std::size_t most_groups = 257;

  std::vector<u32> times_;
};

}  // namespace checker::analysis
