// One look at whether the running warps can ever leave their loops. It has three phases:
// 1. It notes the instructions that each lane runs. A branch that a lane takes only one way is a way out.
// 2. It notes the values of all that a way out depends on, through registers and memory.
// 3. The loops are endless if all of that comes round again, and nothing else does.
#pragma once

#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "machine/grid.hpp"

namespace checker::machine {

class loop_trace {
 public:
  /// Before the instruction runs.
  void on_instruction(warp& w, u32 pc);
  void on_access(const warp& w, lane_mask lanes, const memory_access& what, const per_lane<u64>& addresses);

  void end_first_phase();
  void end_second_phase();

  /// After the first phase: some loop carries a value along that no branch depends on.
  bool computes() const { return computes_; }
  /// Something new has happened since its phase ended.
  bool is_refuted() const { return is_refuted_; }
  bool has_come_round() const { return phase_ == phase::confirming && !is_refuted_ && awaited_.empty(); }
  /// The lanes that have run.
  lane_mask lanes_of(const warp& w) const;

 private:
  enum class phase { paths, values, confirming };

  struct step {
    lane_mask ran = 0;
    /// Those whose guard was true, and false.
    lane_mask took = 0;
    lane_mask skipped = 0;
  };

  /// An instruction of some kernel.
  using place = const instruction*;

  /// These and all that feeds them.
  std::unordered_set<place> with_sources(std::vector<place> open) const;
  bool has_cycle_outside(const std::unordered_set<place>& known) const;

  phase phase_ = phase::paths;
  std::unordered_map<const warp*, std::unordered_map<place, step>> steps_;
  std::unordered_map<place, const program*> programs_;
  /// By register or predicate of a kernel.
  std::map<std::pair<const program*, u32>, std::vector<place>> writers_;
  /// The aligned words that each instruction has loaded, and those that have stored to each.
  std::unordered_map<place, std::unordered_set<u64>> loads_;
  std::set<std::pair<u64, place>> stores_;
  place current_ = nullptr;

  std::unordered_set<place> deciding_;
  /// Digests of a warp at an instruction, with the values if it decides.
  std::unordered_set<u64> seen_;
  std::unordered_set<u64> awaited_;
  bool computes_ = false;
  bool is_refuted_ = false;
};

}  // namespace checker::machine
