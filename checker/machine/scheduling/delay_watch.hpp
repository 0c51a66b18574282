// Ends a launch's `delay` once the other threads can do no more, or have had so long that they seem to wait for the delayed ones.
#pragma once

#include "machine/grid.hpp"

namespace checker::machine {

class delay_watch {
 public:
  /// Returns whether a warp was delayed in this round, which then says nothing about a deadlock.
  bool after_round(const activity& round, const std::vector<cluster*>& resident) {
    warp* delayed = nullptr;
    for (cluster* c : resident) c->for_each_warp([&](warp& w) { delayed = w.is_delayed() ? &w : delayed; });
    if (delayed == nullptr) return false;
    quiet_rounds_ = round.made_progress() ? 0 : quiet_rounds_ + 1;
    if (quiet_rounds_ == most_quiet_rounds || ++rounds_ == most_rounds) {
      delayed->end_delay();
      *this = {};
    }
    return true;
  }

 private:
  static constexpr int most_quiet_rounds = 16;
  static constexpr int most_rounds = 20'000;

  int rounds_ = 0;
  int quiet_rounds_ = 0;
};

}  // namespace checker::machine
