// One warp or block that sits out for long, so that the others get far ahead of it.
#pragma once

#include "machine/grid.hpp"

namespace checker::machine {

/// How the warps of one launch are paused.
struct pause_policy {
  enum class unit { none, warps, blocks };

  unit pauses = unit::none;
  /// How many rounds without a change end a pause.
  int patience = 0;

  static pause_policy choose(random_stream& random, bool may_pause);
  bool ever_pauses() const { return pauses != unit::none; }
};

class pause {
 public:
  bool is_on() const { return unit_ != nullptr; }
  bool covers(const warp& w) const { return unit_ == &w || unit_ == &w.block; }

  /// Before a warp's turn, which may be where a pause starts.
  bool holds_back(const warp& w, const pause_policy& policy, random_stream& random);

  /// A pause ends early once the others have done all that they can without the paused ones.
  void after_round(const activity& round);

 private:
  const void* unit_ = nullptr;
  int rounds_left_ = 0;
  int patience_ = 0;
  int quiet_rounds_ = 0;
  /// False from the end of a pause to the next change, so that pauses cannot hide a deadlock.
  bool may_start_ = true;
};

}  // namespace checker::machine
