// Decides when running on is pointless. While nothing changes, it looks now and then at whether every warp
// is waiting or comes back to a state that it was in. A loop that counts its polls never does, so such loops
// get a budget of instructions.
#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "machine/grid.hpp"

namespace checker::machine {

class stall_watch {
 public:
  static constexpr u64 polling_budget = 100'000'000;

  explicit stall_watch(const world& where) : world_(where) {}

  void before_round() { reset_if_changed(); }
  void after_turn(const warp& w);

  bool is_probing() const { return probe_end_ != 0; }

  /// `turns` is the most that a cluster took. `has_hope` is true if a warp computes, or waits for a time that can
  /// still come. Returns whether all are stuck.
  bool after_round(const activity& round, u64 turns, bool has_hope,
                   const std::function<std::vector<cluster*>()>& resident);

  /// It was the budget that ran out, so the verdict is not certain.
  bool gave_up() const { return !all_repeat_; }

 private:
  void reset_if_changed();
  void begin_probe(const std::vector<cluster*>& clusters);

  const world& world_;
  u64 changes_seen_ = 0;
  u64 quiet_turns_ = 0;
  u64 polling_instructions_ = 0;
  u64 next_probe_ = 0;
  /// 0 between probes.
  u64 probe_end_ = 0;
  bool all_repeat_ = false;

  struct probe {
    u64 digest;
    /// It has not run, and cannot; or it has come back to its digest.
    bool settled;
    bool repeated;
  };
  std::unordered_map<const warp*, probe> probes_;
};

}  // namespace checker::machine
