// The loads and stores of the host's own threads, which count as one thread. A CPU's atomics look like its other
// accesses, so the device's side says what is a flag, unless the host is seen to poll.
#pragma once

#include <set>

#include "analysis/findings.hpp"
#include "analysis/order/threads.hpp"
#include "analysis/shadow/global_shadow.hpp"
#include "analysis/shadow/races.hpp"
#include "analysis/shadow/wide_ranges.hpp"
#include "host/span_set.hpp"

namespace checker::analysis {

/// What the host may do to some bytes and race with nothing that has run.
enum class host_freedom { none, reading, all };

class host_rules {
 public:
  /// `known` is what the host knows.
  host_rules(machine::world& where, history& past, findings& out, clock& known, const race_detector& races,
             global_shadow& memory, const wide_ranges& wide)
      : world_(where), past_(past), out_(out), known_(known), races_(races), memory_(memory), wide_(wide) {}

  u32 site_of(const host::call_stack& at, bool writes) {
    return past_.site_of_host({.writes = writes, .by_host_thread = true}, at);
  }

  /// For a record that stands for any accesses to its bytes. What meets it is no finding, and no pass either.
  u32 site_of_unseen(bool writes) {
    return unseen_sites_[writes ? 1 : 0] = site_of(host::call_stack(1), writes);
  }
  bool has_met_unseen_accesses() const { return has_met_unseen_; }

  /// The host has been seen to wait at this site, by reading an address again and again.
  void note_poll(u32 site) { polling_sites_.insert(site); }
  bool polls(u32 site) const { return polling_sites_.contains(site); }
  /// Earlier reads of these bytes were the wait's too, as a compiler may give a loop's first turn code of its own.
  void note_polled(u64 address, u64 bytes);

  /// Checks an access against what has run, and does not remember it.
  void check(u32 site, u64 address, u64 bytes);
  host_freedom freedom_in(u64 address, u64 bytes);
  /// Whether such an access would meet anything that has run and that the host does not know of, flags included.
  bool is_in_conflict(u64 address, u64 bytes, bool writes);
  u64 races_of(u32 site) const;

  /// Returns false if neither access is a host thread's. Otherwise it reports them, unless they are a flag's.
  bool on_unordered(const record& earlier, const current_access& later, u64 address);

  /// After the access has joined what the host knows.
  void on_write(u64 address, u64 bytes);
  /// Some of the host's accesses may go unseen from now on.
  void lose_sight();
  bool has_lost_sight() const { return !sees_all_accesses_; }
  /// What a kernel can learn by reading a host's flag. The host is trusted to have released all that it knew.
  const clock& released_at(u64 address) const;

  /// A kernel has written a flag that the host can see. The host learns what was released once it reads the flag.
  void on_release_to_system(u64 address, u64 bytes, const clock& released);
  /// The host is about to read these bytes. Another thread may run kernels before it does, so the call also covers the
  /// releases that come before the next call.
  void on_read(u64 address, u64 bytes);
  /// The same for bytes that the host may go on reading unseen, until it has waited for all work.
  void on_unseen_reads(u64 address, u64 bytes);

  void on_system_fence(warp_threads& threads, lane_mask lanes);

  void forget();

 private:
  template <class Visit>
  void for_each_unordered(const current_access& now, u64 address, u64 bytes, Visit visit);
  /// The host learns what has been released at these bytes so far.
  void acquire(u64 address, u64 bytes);
  current_access access_at(u32 site, const view& known);
  bool is_flags(const record& hosts, const traits& devices, u64 address) const;
  void report(const record& earlier, const current_access& later, u64 address);

  machine::world& world_;
  history& past_;
  findings& out_;
  clock& known_;
  const race_detector& races_;
  global_shadow& memory_;
  const wide_ranges& wide_;

  /// For accesses that are not remembered. 0 until there is one.
  u32 actor_ = 0;
  std::array<u32, 2> unseen_sites_{};
  std::atomic<bool> has_met_unseen_ = false;
  std::set<u32> polling_sites_;
  std::set<u64> polled_bytes_;
  std::map<u32, u64> race_counts_;
  /// What kernels have put before a system fence, which a flag that is no system's atomic is trusted to publish.
  clock fenced_;
  bool sees_all_accesses_ = true;
  /// By the flag's end and its start, what kernels have released there that the host has not read yet.
  std::map<std::pair<u64, u64>, clock> unread_releases_;
  host::byte_span last_read_;
  host::span_set read_unseen_{std::pmr::new_delete_resource()};
  /// By the address of a short write, what the host knew just after it.
  std::map<u64, clock> released_;
};

}  // namespace checker::analysis
