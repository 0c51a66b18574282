// Runs the experiment that --force names. A late write still takes place at once, but the racing instruction acts as if it had not yet arrived.
#pragma once

#include <map>

#include "analysis/block_state.hpp"
#include "analysis/shadow/races.hpp"
#include "report/experiment.hpp"

namespace checker::analysis {

class forced_race {
 public:
  forced_race(history& past, const race_detector& races, const report::experiment& plan)
      : past_(past), races_(races), plan_(plan) {}

  void on_launch(machine::launch& l) const;
  void forget_writes() { writes_.clear(); }
  /// It must then see each access of that launch as it is made.
  bool concerns(const machine::launch& l) const;
  void on_access(machine::warp& w, lane_mask lanes, const machine::memory_access& what,
                 const machine::per_lane<u64>& addresses, machine::per_lane<std::byte*>& contents);

 private:
  static constexpr int widest_access = 32;
  using bytes = std::array<std::byte, widest_access>;

  struct write {
    record what;
    int size;
    bytes before;
    machine::update_kind update;
    u64 operand;
    /// A poll must see the write in the end.
    int times_missed = 0;
  };

  /// The first actor of the cluster for shared memory, or else 0, and then the address.
  using place = std::pair<u32, u64>;

  /// Takes from `seen` a write that the access need not see, and returns whether there was one.
  bool undo_a_write(place at, std::span<std::byte> seen, const current_access& now);

  history& past_;
  const race_detector& races_;
  report::experiment plan_;
  /// The latest writes of the experiment's first instruction, where nothing else has written since. The newest comes last.
  std::map<place, std::vector<write>> writes_;
};

}  // namespace checker::analysis
