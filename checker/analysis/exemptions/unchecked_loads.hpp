// The accesses that are not checked for races, since the flow of their values shows that no race could change a result.
//
// A hint is a relaxed load whose value only chooses what is prefetched. A dependent kernel may so look at its indices before its wait.
//
// A masked load is a plain load from global memory, whose value goes only to predicated stores, perhaps through shuffles. A thread that
// takes no part in those stores need not have loaded at all. Triton has spare threads repeat the loads of others, and masks only their stores.
// Such a load is checked when one of its stores runs. Nothing that synchronises lies between the two, so its threads then know what they knew before.
//
// If the stores' guards depend on the thread's index, the spare threads are known before the kernel runs. Their loads are then dropped at once,
// whatever lies between the load and the stores.
#pragma once

#include "analysis/access/warp_access.hpp"
#include "analysis/block_state.hpp"

namespace checker::analysis {

inline bool is_only_a_hint(const machine::instruction& at) { return at.use == machine::value_use::hints; }

class masked_loads {
 public:
  /// Not during a batch.
  void on_launch(const machine::program& kernel);
  void on_block_start(block_state& b) const;

  /// The lanes, less those that are known to be spare for this load.
  static lane_mask without_spare(const machine::warp& w, const machine::instruction& at, lane_mask lanes) {
    const masked_role* role = role_of(w, at);
    return role != nullptr && role->needed_by && w.launch.block.volume() == w.launch.block[0]
               ? lanes & (*role->needed_by)[w.index]
               : lanes;
  }

  /// Returns whether the access is such a load, which has now been put off.
  static bool defer(const machine::warp& w, const machine::instruction& at, const warp_access& access);

  /// Calls `check(load)` for the loads whose values those lanes are about to store.
  template <class Check>
  static void for_each_stored(const machine::warp& w, const machine::instruction& at, lane_mask lanes,
                              Check check) {
    const masked_role* store = role_of(w, at);
    if (store == nullptr) return;
    for (const masked_role* source : store->sources) {
      deferred_load& load = deferred_by(w, *source);
      const lane_mask taken = load.what.lanes & (source->is_shuffled ? machine::all_lanes : lanes);
      load.what.lanes &= ~taken;
      if (taken != 0) check(deferred_load{load.what.only(taken), load.bytes, load.addresses});
    }
  }

 private:
  static const masked_role* role_of(const machine::warp& w, const machine::instruction& at) {
    const masked_roles* roles = state_of(w.block).exempted.roles;
    return roles != nullptr ? &(*roles)[&at - w.launch.program.code.data()] : nullptr;
  }
  static deferred_load& deferred_by(const machine::warp& w, const masked_role& load);

  /// By the flow of a kernel's own function. To hold that keeps another kernel from getting its address.
  std::map<std::shared_ptr<const machine::flow_graph>, masked_roles> kernels_;
};

}  // namespace checker::analysis
