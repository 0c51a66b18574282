// Loads, stores, atomics and copies: what they publish and learn, and what they race with.
#pragma once

#include "analysis/block_state.hpp"
#include "analysis/findings.hpp"
#include "analysis/host_rules.hpp"
#include "analysis/journal.hpp"
#include "analysis/lock_rules.hpp"
#include "analysis/races.hpp"
#include "analysis/shared_intervals.hpp"
#include "analysis/volatile_rules.hpp"
#include "analysis/wide_ranges.hpp"

namespace checker::analysis {

class access_rules {
 public:
  access_rules(machine::context& where, history& past, findings& out, clock& host, bool volatile_is_plain);

  void on_access(machine::warp& w, lane_mask lanes, const machine::memory_access& what,
                 const machine::per_lane<u64>& addresses, const machine::per_lane<std::byte*>* contents);

  /// Any range, by lanes that all name the same one. `as` stands in for their own actor and time.
  void on_range(const machine::warp& w, lane_mask lanes, const traits& how, u64 address, u64 bytes,
                const record* as = nullptr);

  /// The same for an access that knows what is given, and not what its lanes do.
  void on_range_knowing(const machine::warp& w, const record& what, const traits& how, const view& known,
                        u64 address, u64 bytes);

  /// Threads may call it at once for different parts of memory.
  void check_run(const access_run& accesses, current_access& now);

  void on_task_start(task& fresh) const { wide_.introduce(fresh); }
  /// `follows_all` says that every task so far is before this one.
  void on_host_range(u32 actor, u32 site, const host_range& range, bool follows_all);

  host_rules& hosts() { return hosts_; }
  const shared_intervals& intervals() const { return intervals_; }
  const race_detector& races() const { return races_; }

  void forget_global_memory() {
    global_.forget(context_.workers);
    wide_.forget();
    hosts_.forget();
  }

 private:
  void on_race(const record& earlier, const current_access& later, relation how, u64 address);
  void check_in(shadow_memory& memory, const current_access& now, u64 address, u64 bytes);
  void check_locks(const machine::warp& w, shadow_memory& memory, const current_access& now, u64 address,
                   u64 bytes);
  void check_wide(const current_access& now, u64 address, u64 bytes);
  void check_shared(const machine::warp& w, const current_access& now, u64 address, u64 bytes);
  /// The warp is null for the host.
  void check_global(const machine::warp* w, const current_access& now, u64 address, u64 bytes);
  void check(const machine::warp& w, const current_access& now, u64 address, u64 bytes);
  void on_strong_lanes(machine::warp& w, lane_mask lanes, u32 site, const traits& how,
                       const machine::memory_access& what, const machine::per_lane<u64>& addresses,
                       const machine::per_lane<std::byte*>* contents);
  void on_strong(const machine::warp& w, const record& what, const traits& how,
                 const machine::memory_access& access, u64 address, std::span<const word_change> changes);
  void observe(const machine::warp& w, const record& what, machine::ordering how, const signal* found,
               u64 address);
  void expect_started(const block_state& owner, const machine::warp& w, const current_access& now,
                      u64 address);
  void expect_no_barrier(const block_state& owner, const machine::warp& w, const current_access& now,
                         u64 address, u64 bytes);
  bool host_can_see(u64 address) const;

  machine::context& context_;
  history& past_;
  findings& out_;
  clock& host_;
  bool volatile_is_plain_;
  race_detector races_;
  shared_intervals intervals_{past_, races_};
  global_shadow global_;
  wide_ranges wide_;
  volatile_rules volatiles_{context_, past_, out_, races_};
  lock_rules locks_{context_, past_, out_, races_};
  host_rules hosts_{context_, past_, out_, host_, races_, global_, wide_};
};

}  // namespace checker::analysis
