// All that the analysis keeps for a resident block and its cluster.
#pragma once

#include "analysis/interval_log.hpp"
#include "analysis/shadow.hpp"

namespace checker::analysis {

/// A strong read that saw another thread's write. The last few explain races that a flag failed to prevent.
struct sighting {
  record read;
  machine::ordering read_ordering;
  record write;
  std::optional<memory_scope> released_to;
};

struct named_barrier {
  /// What the warps that have arrived know, and which lanes they are.
  view known;
  std::vector<record> arrivals;
  u64 threads = 0;
  bool reduces = false;
  bool aligned = false;

  /// What the last round told those who left it.
  view result;
  /// If some warp sat the last round out, its number and one who was there.
  u32 partial_round = 0;
  record last_arrival;
  u32 rounds = 0;
};

struct mbarrier_state {
  bool is_live = false;
  /// A rule has been broken, so its counts mean nothing.
  bool is_broken = false;
  record init;
  record invalidation;
  /// The first use, while there has been no init.
  record early_use;

  /// The open phase, counted from 0.
  u32 phase = 0;
  machine::s64 bytes_announced = 0;
  machine::s64 bytes_sent = 0;
  record announcement;
  record last_copy;
  record last_arrival;
  /// Those that waited for the last phase, and have arrived since.
  u32 warps_arrived = 0;
  /// The actors for copies that each block ties to it.
  std::map<u32, u32> copy_actors;
  clock finished_copies;

  /// What has been released to its own block, and to the cluster: so far, and when the last phase completed.
  std::array<view, 2> arriving;
  std::array<view, 2> completed;
  /// Everything that those who arrived knew, whatever their scope.
  clock arrivals_knew;
  /// The first wait of each warp that the last phase satisfied.
  std::vector<record> waits;
  /// For each warp, how many phases had completed at its last successful wait.
  std::array<u32, 32> phases_seen{};
  /// A wait that is failing, by a warp that has missed two phases.
  record overtaken;
};

/// Kept with the cluster's first block.
struct cluster_barrier {
  view arriving;
  view completed;
};

/// Values that nothing defined, as they pass through one block.
struct undefined_state {
  /// Where such a value came from.
  struct origin {
    record what;
    /// 0 for a shuffle.
    u64 address = 0;
    /// Something has been computed from it, where before it had only been moved about.
    bool is_computed = false;

    bool is_global() const { return address >= machine::window::global; }
  };
  struct stored_byte {
    origin from;
    /// Calls write local memory unseen, and then it differs.
    std::byte value;
  };
  struct taint {
    lane_mask lanes = 0;
    origin from;
  };

  /// For each warp, by row, or by predicate with the top bit set.
  std::vector<std::unordered_map<u32, taint>> registers;
  /// For each byte of shared memory.
  std::vector<u8> is_defined;
  /// For bytes to which such a value was stored.
  std::unordered_map<u32, origin> stored;
  /// The same in local memory, by thread and offset.
  std::unordered_map<u64, stored_byte> local;
};

/// One warp's wgmma operations, which are named by the time of their start.
struct product_state {
  struct register_use {
    /// What a move passes on.
    struct state {
      /// The last that used it, unless it has been written since.
      record product = {};
      bool accumulates = false;
      int columns = 0;
      const machine::instruction* writer = nullptr;
      /// How many had run by then.
      u32 fences = 0;
    };

    state value;
    const machine::instruction* reader = nullptr;
    u32 fences_at_read = 0;
  };

  u32 fences = 0;
  u32 started = 0;
  u32 finished = 0;
  /// The last of each group that is pending.
  std::deque<u32> groups;
  /// By row.
  std::vector<register_use> registers;
};

struct map_acquire {
  record who;
  /// The writes that it took in.
  clock released;
};

struct lock_state {
  struct holding {
    critical_section section;
    u64 free_value;
    /// The last that conflicts with another holder's, and the scope that reaches all of those.
    record last_shared_access = {};
    memory_scope needed = memory_scope::block;
  };

  std::vector<holding> held;
  u32 last_barrier = 0;
  /// It has read a lock that some thread had given back. What follows is kept only from then on.
  bool is_handed_over = false;
  /// What its threads would know in whatever order the locks were taken.
  clock certain;
  /// By address, a read and a write of others that the block's own accesses may have pushed out of the shadow.
  std::unordered_map<u64, std::array<record, 2>> displaced;
};

struct block_state : block_threads {
  block_state(const machine::block& b, actor& of) : block_threads(b, of), source(b) {}

  /// Gone once the cluster has finished.
  const machine::block& source;
  shadow_memory shared;
  /// See shared_intervals.hpp.
  std::optional<interval_log> interval;
  /// A copy or another block has touched its shared memory, so its end needs checking.
  bool has_visitors = false;

  std::map<u32, named_barrier> barriers;
  std::map<u64, mbarrier_state> mbarriers;
  analysis::cluster_barrier cluster_barrier;
  /// For each warp, the lanes that have arrived at the cluster's barrier and have yet to wait.
  std::array<lane_mask, 32> in_cluster_barrier{};
  std::deque<sighting> sightings;
  undefined_state undefined;
  lock_state locks;

  /// For each warp, in a kernel that has wgmma.
  std::vector<product_state> products;
  /// Of the wgmma that is starting.
  u32 product_time = 0;
  /// By the map's address.
  std::map<u64, std::vector<map_acquire>> map_acquires;
  /// At a scope that reaches no further than the cluster.
  clock released_for_maps;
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

}  // namespace checker::analysis
