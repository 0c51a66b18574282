// The last step of an access: it is compared with what the shadow remembers of its bytes, and is then remembered itself.
#pragma once

#include "analysis/access/journal.hpp"
#include "analysis/block_state.hpp"
#include "analysis/findings.hpp"
#include "analysis/records.hpp"
#include "analysis/rules/host_rules.hpp"
#include "analysis/rules/lock_rules.hpp"
#include "analysis/shadow/races.hpp"
#include "analysis/shadow/shared_intervals.hpp"
#include "analysis/shadow/wide_ranges.hpp"

namespace checker::analysis {

inline current_access access_by(const machine::warp& w, const record& what, const traits& how,
                                const view& known, memory_space space) {
  const block_state& b = state_of(w.block);
  return {what, how, b.who, known, &b.warps[w.index].own(), &b, space};
}

class locations {
 public:
  locations(machine::world& where, records& kept, findings& out, clock& host);

  /// A plain access by a warp. In a cluster that runs ahead, the part that is in global memory goes into its journal.
  void check_plain(const machine::warp& w, const warp_access& access);
  /// Any access to one range, by lanes that know the same.
  void check(const machine::warp& w, const current_access& now, u64 address, u64 bytes);
  /// Threads may call it at once for different parts of memory.
  void check_run(const access_run& accesses, current_access& now);
  /// `follows_all` says that every task so far is before this one.
  void check_host_range(u32 actor, u32 site, const host_range& range, bool follows_all);

  shadow_memory& shadow_at(const machine::warp& w, u64 address) {
    return is_shared(address) ? owner_of(w.block.cluster, address).shared : global_.at(address);
  }

  void on_task_start(task& fresh) const { wide_.introduce(fresh); }
  void forget_global_memory() {
    global_.forget(world_.workers);
    wide_.forget();
    hosts_.forget();
  }

  host_rules& hosts() { return hosts_; }
  lock_rules& locks() { return locks_; }
  const shared_intervals& intervals() const { return intervals_; }
  const race_detector& races() const { return races_; }

 private:
  void check_lanes(const machine::warp& w, const warp_access& access, lane_mask lanes, const view& known);
  void check_shared(const machine::warp& w, const current_access& now, u64 address, u64 bytes);
  /// The warp is null for the host.
  void check_global(const machine::warp* w, const current_access& now, u64 address, u64 bytes);
  void check_wide(const current_access& now, u64 address, u64 bytes);
  void check_locks(const machine::warp& w, shadow_memory& memory, const current_access& now, u64 address,
                   u64 bytes);
  void check_in(shadow_memory& memory, const current_access& now, u64 address, u64 bytes);
  void expect_started(const block_state& owner, const machine::warp& w, const current_access& now,
                      u64 address);
  void expect_no_barrier(const block_state& owner, const machine::warp& w, const current_access& now,
                         u64 address, u64 bytes);
  void on_race(const race& found, const current_access& later);

  machine::world& world_;
  history& past_;
  findings& out_;
  clock& host_;
  race_detector races_;
  shared_intervals intervals_{past_, races_};
  global_shadow global_;
  wide_ranges& wide_;
  lock_rules locks_{world_, past_, out_, races_};
  host_rules hosts_{world_, past_, out_, host_, races_, global_, wide_};
};

}  // namespace checker::analysis
