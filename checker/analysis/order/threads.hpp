// What each thread of a running block knows, and how it passes that on. The rules are those of the PTX manual's
// "Memory Consistency Model".
#pragma once

#include <map>
#include <memory>

#include "analysis/order/history.hpp"
#include "analysis/order/pending_groups.hpp"

namespace checker::analysis {

/// A value for each scope.
template <class Value>
struct by_scope : std::array<Value, all_scopes.size()> {
  Value& operator[](memory_scope scope) { return this->data()[static_cast<int>(scope)]; }
  const Value& operator[](memory_scope scope) const { return this->data()[static_cast<int>(scope)]; }
};

/// How far a thread knows of its own doings. They become a clock's entries only when it passes them on, so that the
/// lanes of a warp can share one view without knowing of each other.
struct own_marks {
  u32 accesses = 0;
  u32 small_copies = 0;
  u32 bulk_reads = 0;
  u32 bulk_writes = 0;

  u32 of(strand which) const {
    return which == strand::small_copies                               ? small_copies
           : which == strand::bulk_reads || which == strand::map_reads ? bulk_reads
           : which == strand::bulk_writes                              ? bulk_writes
                                                                       : accesses;
  }
  bool operator==(const own_marks&) const = default;
};

/// What the lanes of a warp know of their own copies and proxy fences.
struct own_knowledge {
  /// Their `accesses` are 0.
  lane_values<own_marks> waited_for;
  by_space<lane_values<own_marks>> proxy_marks;
  bool has_proxy_fence = false;

  /// Up to when a lane knows of its own accesses or copies, and up to when a proxy fence has followed them.
  u32 time(int lane, strand which) const {
    return which == strand::accesses ? ~u32{0} : waited_for.of(lane).of(which);
  }
  u32 proxied_time(int lane, strand which, memory_space space) const {
    return proxy_marks[space].of(lane).of(which);
  }

  bool operator==(const own_knowledge&) const = default;
};

class block_threads;

class warp_threads {
 public:
  warp_threads(block_threads& owner, int index, lane_mask lanes, const clock& start);

  block_threads& block;
  const int index;
  lane_values<view> views;
  /// Lanes that have passed griddepcontrol.wait, and griddepcontrol.launch_dependents.
  lane_mask has_waited = 0;
  lane_mask has_triggered = 0;
  /// The wgmma operations and the copies on mbarriers that it has seen to be over. Nothing of them waits in a cache for a fence.
  clock finished_work;
  /// The copies that only a relaxed wait has seen to be over. A barrier of the block acquires them, as libcu++ expects.
  clock observed_copies;

  lane_mask existing() const { return existing_; }
  record now(u32 site, lane_mask lanes) const;

  /// "These lanes, up to this time".
  clock entries(strand which, lane_mask lanes, u32 time) const;
  /// The same for the present, which then ends.
  clock mark(strand which, lane_mask lanes);

  void learn(lane_mask lanes, const view& news);

  /// All that the lanes know and have done.
  view release(lane_mask lanes);
  /// The same without an entry for their accesses, which the caller is to add.
  view known(lane_mask lanes) const;
  /// What any lane knows, or would after a fence.
  clock known_or_observed() const;

  /// What a strong write or a relaxed arrival passes on to a scope, thanks to earlier fences.
  view fenced(lane_mask lanes, memory_scope scope) const;
  /// A release on a location. The lane's later strong writes there pass it on too, whoever wrote in between.
  void release_on(u64 address, int lane, memory_scope scope);
  /// What the lane has released there so far, or null.
  const by_scope<view>* released_on(u64 address, int lane) const;
  /// What a strong read or a relaxed wait has seen from a scope, which a later fence acquires.
  void observe(lane_mask lanes, memory_scope scope, const view& seen);
  bool has_fenced() const { return extras_ && extras_->has_fenced; }

  void fence(lane_mask lanes, machine::ordering how);
  void fence_inits(lane_mask lanes);
  void fence_proxy(lane_mask lanes, memory_space space);
  /// A proxy fence that covers the lanes' own reads of shared memory, and nothing that they merely know of.
  void fence_shared_reads(lane_mask lanes);

  /// tcgen05.fence::before_thread_sync and after_thread_sync. With both, even a relaxed sync passes on what is known of tcgen05.
  void fence_tensor_work_before(lane_mask lanes);
  void fence_tensor_work_after(lane_mask lanes);
  /// What the lanes knew of tcgen05 at their last fence of the second kind.
  clock known_at_tensor_fence(lane_mask lanes) const;
  /// The entries that are about tcgen05 in this cluster.
  clock tensor_part_of(const clock& all) const;

  const own_knowledge& own() const { return own_; }

  void commit_copies(lane_mask lanes, bool bulk);
  void wait_for_copies(lane_mask lanes, bool bulk, u64 kept, bool only_reads);
  /// A wait for bulk groups that orders their copies only before later accesses of the async proxy.
  void wait_in_async_proxy(lane_mask lanes, u64 kept);

 private:
  struct snapshot {
    view known;
    own_marks own;
    bool operator==(const snapshot&) const = default;
  };

  /// What most warps never need.
  struct extras {
    bool has_fenced = false;
    by_scope<lane_values<snapshot>> fenced;
    by_scope<lane_values<view>> observed;
    std::map<std::pair<u64, int>, by_scope<view>> released;
    lane_values<u32> init_times;
    lane_values<clock> before_tensor_fence;
    lane_values<clock> after_tensor_fence;
    /// For small and bulk copies.
    std::array<lane_values<pending_groups>, 2> commits;
  };

  extras& more();
  clock entries(const own_marks& marks, lane_mask lanes) const;
  template <class Visit>
  void for_each_state(lane_mask lanes, u32 time, Visit visit) const;
  void add_own_proxy_fences(view& to, lane_mask lanes, u32 until) const;

  lane_mask existing_;
  own_knowledge own_;
  std::unique_ptr<extras> extras_;
};

class block_threads {
 public:
  block_threads(const machine::block& b, actor& who);
  block_threads(const block_threads&) = delete;
  block_threads& operator=(const block_threads&) = delete;

  analysis::actor& who;
  std::vector<warp_threads> warps;
  u32 time = 1;

  /// Returns the present, and ends it.
  u32 tick();
};

}  // namespace checker::analysis
