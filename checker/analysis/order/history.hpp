// Who made an access, where in the code, and when: all in 16 bytes, with the tables that give them meaning.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>

#include "analysis/order/host_range.hpp"
#include "analysis/order/stable_array.hpp"
#include "analysis/order/view.hpp"
#include "analysis/rules/critical_section.hpp"
#include "host/call_stack.hpp"
#include "machine/grid.hpp"

namespace checker::analysis {

using machine::memory_scope;

enum class barrier_role : u8 { none, init, use, invalidate };

/// The path by which an access reaches memory. Between two different ones, an order needs a proxy fence too, and for the read-only
/// path, which `ld.global.nc` takes, there is no such fence.
enum class proxy : u8 { generic, async, tensor_map, read_only };

/// All that the rules ask about an access, besides who and when.
struct traits {
  bool writes = false;
  bool strong = false;
  /// A strong load or an atom, which learns of the write that it sees.
  bool observes = false;
  /// It adds to a chain of read-modify-writes, where a store would end it.
  bool modifies = false;
  memory_scope scope = memory_scope::block;
  u8 element_bytes = 0;
  analysis::strand strand = strand::accesses;
  /// It belongs to a copy or a `wgmma`, and lasts until its `strand` is known to have got past it.
  bool is_asynchronous = false;
  analysis::proxy proxy = proxy::generic;
  /// It is every lane's own access.
  bool by_warp = false;
  barrier_role barrier = barrier_role::none;
  bool is_volatile = false;
  /// Of what a strong access reads.
  machine::value_use use = machine::value_use::data;
  bool gives_data = false;
  bool is_guess = false;
  lifetime_event lifetime = lifetime_event::none;
  /// A load or a store of the CPU.
  bool by_host_thread = false;
  /// The write of an answer by cluster launch control.
  bool is_answer = false;

  bool is_non_coherent() const { return proxy == proxy::read_only; }
  /// A load, a store or an atomic, and no asynchronous operation or use of an mbarrier.
  bool is_threads_own() const {
    return !is_asynchronous && barrier == barrier_role::none && strand == strand::accesses;
  }
  bool is_plain() const { return !strong && is_threads_own(); }
  auto operator<=>(const traits&) const = default;
};

/// The threads that are sure to know of some accesses, named from the point of view of a thread that knew of them. Each includes those before it.
enum class audience : u8 {
  nobody,
  /// The threads of its block that know all that it knows.
  alike,
  block,
  task,
  everyone,
};

inline constexpr int site_bits = 21;

struct record {
  u32 actor = 0;
  u32 time = 0;
  /// 0 in an empty record.
  u32 site : site_bits = 0;
  u32 warp : 5 = 0;
  /// These two are set only in the last write that the shadow keeps for some bytes: see exemptions/harmless_races.hpp.
  audience knows_value : 3 = audience::nobody;
  audience knows_older : 3 = audience::nobody;
  lane_mask lanes = 0;

  record() = default;
  record(u32 its_actor, u32 its_time, u32 its_site, u32 its_warp, lane_mask its_lanes)
      : actor(its_actor), time(its_time), site(its_site), warp(its_warp), lanes(its_lanes) {}

  explicit operator bool() const { return site != 0; }
  bool operator==(const record&) const = default;
  record only(lane_mask some) const { return {actor, time, site, warp, some}; }
};

static_assert(sizeof(record) == 16);

/// A launch, or a copy, a memset, a load or a store by the host.
struct task : report::submission {
  std::string name;
  machine::launch_shape shape;
  /// Null for the host's, and once it has finished.
  const machine::launch* launch = nullptr;
  /// The first instruction of its kernel, which is only for counting from.
  const machine::instruction* code = nullptr;
  bool is_checked = true;
  bool is_hosts = false;
  /// Its kernel polls global memory, so it may need another launch, or the host, to run beside it.
  bool may_wait_for_others = false;
  /// Whoever knows this time on this timeline knows the whole task.
  u32 timeline = 0;
  u32 sequence = 0;
  /// Launches count from 1 in the order in which they start.
  u64 start_number = 0;
  /// See `history::own_process`.
  u32 process_number = 0;
  /// It may run beside the kernel before it.
  bool overlaps = false;
  /// When it was submitted, as `pool_pieces` counts time.
  u64 pool_time = 0;
  /// See wide_ranges.
  u64 wide_ranges_known = ~u64{0};

  /// What its threads know when they start, and after griddepcontrol.wait.
  clock start;
  clock prerequisites;
  /// What a dependent launch will know at its start.
  clock at_trigger;
  /// What its threads knew at their exit, kept only once they may know of other tasks.
  bool has_learnt = false;
  clock learnt;
  /// For a copy or a memset, what is known once it is done.
  clock after;

  bool is_known_to(const clock& known) const { return known.time_of(key::of_timeline(timeline)) >= sequence; }
};

struct actor {
  analysis::task* task = nullptr;
  machine::extent block_index{};
  /// The actors of its block and of the first block of its cluster.
  u32 block = 0;
  u32 cluster = 0;
  /// For the copies on an mbarrier, its address. Their time is the phase, counted from 1.
  u64 barrier = 0;
  /// Some thread outside it may know of it other than through its task.
  bool has_published = false;
  bool finished = false;
  /// When one of its threads last read a flag of another block's, or 0.
  u32 last_wait = 0;
  /// In the order of their ends. Null if it has had none.
  std::shared_ptr<std::vector<critical_section>> sections = nullptr;

  /// A block that ended without a word to anyone is known only with its task. So whatever races with another block's access races with the same access by it.
  bool is_silent() const { return finished && !has_published; }
};

/// Identifies the threads that a scope reaches from an actor.
inline u32 unit_of(const actor& who, memory_scope scope) {
  switch (scope) {
    case memory_scope::block: return who.block;
    case memory_scope::cluster: return who.cluster;
    case memory_scope::device: return who.task->device;
    default: return 0;
  }
}

inline constexpr std::array<memory_scope, 4> all_scopes{memory_scope::block, memory_scope::cluster,
                                                        memory_scope::device, memory_scope::system};

/// The narrowest scope that holds both.
inline memory_scope scope_between(const actor& a, const actor& b) {
  return *std::ranges::find_if(all_scopes,
                               [&](memory_scope each) { return unit_of(a, each) == unit_of(b, each); });
}

/// Any thread may add actors and sites, so their numbers differ from run to run, and must decide nothing.
class history {
 public:
  history() { sites_.push_back({}); }

  /// Not 0 once this process shares its history with others. Each site then also holds what they need to describe it.
  static inline constinit u32 own_process = 0;
  /// A copy of another history's record, for an actor of that copy's own in `copied_task`.
  record adopt(const history& other, const record& what, task& copied_task);

  task& add_task() { return tasks_.emplace_back(); }
  u32 add_actor(const actor& fresh);
  actor& actor_of(u32 number) { return actors_[number - first_actor_]; }
  const actor& actor_of(u32 number) const { return actors_[number - first_actor_]; }
  /// Not during a batch.
  u32 next_actor() const { return first_actor_ + static_cast<u32>(actors_.size()); }

  /// For the instruction that a lane is at.
  u32 site_of(const machine::warp& w, int lane, const traits& how = {});
  /// Of a kernel's own instruction, outside any call.
  u32 site_of(const machine::instruction& at, const traits& how) { return intern(std::array{&at}, how); }
  /// Not during a batch.
  u32 site_of_host(const traits& how, const host::call_stack& at);
  const traits& traits_of(const record& what) const { return sites_[what.site].how; }

  report::site describe(const record& what, std::string action) const;
  /// "kernel.cu:12", the outermost line.
  std::string line_of(const record& what) const;

  /// The line of the last barrier before an access in its function's text, or nothing.
  std::string barrier_before(const record& what) const;

  /// Its instruction's place in its kernel, if it is a thread's own access.
  std::optional<u32> pc_of(const record& what) const;

  /// Nothing that has happened can race with anything to come.
  void forget_tasks();

 private:
  struct portable_place {
    std::string instruction;
    std::vector<report::source_line> lines;
    std::optional<host::portable_stack> in_host;
  };

  struct site {
    machine::call_path path;
    traits how;
    /// The path and the call stack mean something only there.
    u32 process = own_process;
    /// Set in place of the path.
    const host::call_stack* in_host = nullptr;
    std::unique_ptr<portable_place> for_others = nullptr;
  };

  static portable_place portable_form_of(const site& which);
  bool is_foreign(const record& what) const { return sites_[what.site].process != own_process; }

  using path_view = std::span<const machine::instruction* const>;
  u32 intern(path_view path, const traits& how);
  void add_site(site fresh);

  std::deque<task> tasks_;
  stable_array<actor> actors_;
  u32 first_actor_ = 1;
  stable_array<site> sites_;
  std::map<std::tuple<u32, machine::call_path, traits>, u32> site_numbers_;
  std::map<std::tuple<u32, host::call_stack, traits>, u32> host_site_numbers_;
  /// Site numbers by hash, which need no lock to look up. 0 in a free slot.
  std::array<std::atomic<u32>, 4096> recent_sites_{};
  /// For adding to the tables. Only one process at a time uses them.
  alignas(64) std::mutex lock_;
};

}  // namespace checker::analysis
