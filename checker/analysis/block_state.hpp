// All that the analysis keeps for a resident block and its cluster.
#pragma once

#include "analysis/access/flag_read.hpp"
#include "analysis/exemptions/unchecked_load_state.hpp"
#include "analysis/rules/barrier_state.hpp"
#include "analysis/rules/launch_control_state.hpp"
#include "analysis/rules/lock_state.hpp"
#include "analysis/rules/mbarrier_state.hpp"
#include "analysis/rules/tensor_map_state.hpp"
#include "analysis/rules/tensor_memory_state.hpp"
#include "analysis/rules/warpgroup_state.hpp"
#include "analysis/shadow/interval_log.hpp"
#include "analysis/shadow/shadow.hpp"
#include "analysis/undefined/undefined_state.hpp"
#include "analysis/values/value_state.hpp"

namespace checker::analysis {

struct block_state : block_threads {
  block_state(const machine::block& b, actor& of) : block_threads(b, of), source(b) {}

  /// Gone once the cluster has finished.
  const machine::block& source;
  shadow_memory shared;
  /// See shared_intervals.hpp.
  std::optional<interval_log> interval;
  /// A copy or another block has touched its shared memory, so its end needs checking.
  bool has_visitors = false;

  /// Each rule's own.
  barrier_state barriers;
  std::map<u64, mbarrier_state> mbarriers;
  std::deque<flag_read> flag_reads;
  undefined_state undefined;
  lock_state locks;
  warpgroup_state products;
  tensor_map_state maps;
  tensor_memory_state tensor;
  unchecked_load_state exempted;
  value_state values;
};

class journal;

/// What only a cluster's own thread touches while it runs ahead.
struct cluster_state {
  analysis::task& task;
  u32 first_actor;
  /// By rank. When the cluster finishes they go, unless its journal may need them to explain a race.
  std::vector<std::unique_ptr<block_state>> blocks = {};
  /// Set while it runs ahead.
  analysis::journal* journal = nullptr;

  /// Its own copy of the task's, once that is needed.
  std::optional<clock> prerequisites = {};
  /// To be added to the task's.
  clock at_trigger = {};
  clock learnt = {};
  /// The first access of each instruction that has strayed from a pool's pieces.
  std::map<const machine::instruction*, machine::stray_access> strays = {};
  launch_control_state launch_control = {};

  void tell_task() {
    task.at_trigger.join(std::exchange(at_trigger, {}));
    task.learnt.join(std::exchange(learnt, {}));
  }

  const block_state* block_of(const actor& who) const {
    return blocks.empty() ? nullptr : blocks[who.block - first_actor].get();
  }
};

inline cluster_state& state_of(const machine::cluster& c) {
  return *static_cast<cluster_state*>(c.observer_data);
}
inline block_state& state_of(const machine::block& b) { return *static_cast<block_state*>(b.observer_data); }
inline warp_threads& threads_of(const machine::warp& w) { return state_of(w.block).warps[w.index]; }

/// The block that a shared address belongs to.
inline block_state& owner_of(const machine::cluster& c, u64 address) {
  return state_of(c.blocks[machine::rank_of(address)]);
}

inline bool is_shared(u64 address) { return machine::window::contains(machine::window::shared, address); }
inline memory_space space_of(u64 address) {
  return is_shared(address) ? memory_space::shared : memory_space::global;
}

}  // namespace checker::analysis
