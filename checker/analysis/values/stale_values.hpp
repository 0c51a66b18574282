// With any seed but 0, strong accesses are not sequentially consistent. A load may return an older value, and a store may go before the latest
// one, and so be overwritten at once. Either is allowed only if the thread knows of no witness of a later value: the write that made it,
// or a read that saw it. A thread knows what happens before it, and also what the order of `fence.sc`s passes on.
//
// All of that knowledge flows forwards in the run, so no later event can make a choice wrong.
#pragma once

#include "analysis/block_state.hpp"
#include "analysis/shadow/races.hpp"

namespace checker::analysis {

class stale_values {
 public:
  struct launches {
    /// The running launches that have strong loads or stores. Atomics always meet the latest value.
    std::vector<const task*> can_tell;
    u64 started = 0;
    /// For devices and the system, by scope and unit. Such a fence never runs ahead.
    std::map<std::pair<memory_scope, u32>, clock> wide_fences;
  };

  stale_values(const history& past, const race_detector& races, launches& kept, u64 seed)
      : past_(past), races_(races), launches_(kept), seed_(seed) {}

  /// These three never come during a batch.
  void on_launch(task& fresh);
  void on_finish(const task& done) { std::erase(launches_.can_tell, &done); }
  void forget_fences() { launches_.wide_fences.clear(); }

  void on_block_start(block_state& b) const;
  /// Before the fence releases anything.
  void on_sc_fence(const machine::warp& w, lane_mask lanes, memory_scope scope);

  /// Older values are kept only while some launch could tell the difference.
  bool is_on() const { return !launches_.can_tell.empty(); }
  /// One choice for all the lanes of an instruction, as they share a request on a GPU. With 0 they all get the latest value.
  u64 draw(const machine::warp& w, const machine::memory_access& what) const;

  /// Before every strong access, since a copy or an access of another size may have written the location too.
  void drop_if_outdated(strong_location& place, shadow_memory& memory, const traits& how, u64 address) const;

  /// The older value that a load gets, or null for the latest.
  older_value* on_load(strong_location& place, const current_access& now, u64 choice) const;
  /// If a store is to go before the latest one, it returns the signal that the store must write in place of the location's.
  signal* put_before_latest(strong_location& place, const current_access& now, u64 bits, u64 choice) const;
  /// Any other write. `replaced` is nothing if a lane of the same instruction has just written there.
  void on_write(strong_location& place, const record& what, std::optional<u64> replaced) const;

 private:
  bool may_miss_next(const older_value& value, const current_access& now) const;

  const history& past_;
  const race_detector& races_;
  launches& launches_;
  u64 seed_;
};

}  // namespace checker::analysis
