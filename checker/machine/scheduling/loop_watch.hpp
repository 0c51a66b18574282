// Finds loops that change memory and still cannot end, which `stall_watch` takes for progress. It examines them ever
// more seldom for as long as no block finishes, so an honest computation pays little.
#pragma once

#include <functional>
#include <optional>

#include "machine/scheduling/loop_trace.hpp"

namespace checker::machine {

class loop_watch {
 public:
  explicit loop_watch(world& where) : world_(where) { start_afresh(); }

  /// A block has finished, or a launch has started.
  void start_afresh();

  /// Returns whether an examination has just found every running warp in an endless loop.
  bool after_round(const activity& round, const std::function<std::vector<cluster*>()>& resident);

  /// The schedule has changed, so the last examination is to be made again soon.
  void doubt() { seems_endless_ = false; }

  /// What the last examination found.
  bool seems_endless() const { return seems_endless_; }
  /// The warps do more than wait, however much they poll.
  bool computes() const { return computes_; }

 private:
  void begin_phase(u64 times_usual);
  bool conclude(bool is_endless);

  world& world_;
  std::optional<loop_trace> trace_;
  int phases_done_ = 0;
  /// In about the time of a plain instruction.
  u64 work_ = 0;
  u64 next_examination_ = 0;
  u64 phase_end_ = 0;
  u64 rounds_left_ = 0;
  bool seems_endless_ = false;
  bool computes_ = false;
};

}  // namespace checker::machine
