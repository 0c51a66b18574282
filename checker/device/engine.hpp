// Decides when submitted work runs. It runs on the host thread that waits for it, which makes a run repeatable.
// A thread of our own takes over only when the host stays away while it could be polling
// memory unseen, or waiting for a host function.
#pragma once

#include <chrono>
#include <functional>
#include <set>

#include "device/fair_lock.hpp"
#include "device/host_watch.hpp"
#include "device/lingering.hpp"
#include "device/work_graph.hpp"
#include "host/absence.hpp"

namespace checker::analysis {
struct records;
}  // namespace checker::analysis

namespace checker::device {

class peer_group;

/// Whether a run of the work may start host functions.
enum class host_calls { held, started };

/// Every member is called with `lock` held.
class engine {
  const report::run_folder& folder_;
  report::settings settings_;

 public:
  engine(const report::run_folder& folder, const report::settings& chosen);
  ~engine();

  fair_lock lock;
  machine::world world;
  machine::scheduler scheduler;
  /// Null with --no-check.
  std::unique_ptr<analysis::analyser> checks;
  work_graph work;
  host_watch watch;
  /// Null until the process first shares something. It is never destroyed.
  peer_group* peers = nullptr;

  /// From now on this process and the others that have joined have one order of events. `device` is one that it uses. Throws `refusal`.
  peer_group& join_peers(int device);
  /// For reports, and for the order of turns. Only the first call counts.
  void set_rank(int rank);
  /// This process is a fork of one that had joined, and so must not touch its engine. A GPU cannot be used after a fork either.
  static bool is_copy_of_member() { return is_copy_of_member_.load(std::memory_order_relaxed); }

  /// Other threads may make calls meanwhile.
  void wait(const std::function<bool()>& done);

  /// Before a wait that tells the host of some work. See lingering.hpp.
  void let_other_threads_submit();

  /// Runs for a short while, for a host thread that only asks.
  bool poll(const std::function<bool()>& done);

  /// At the end of each call.
  void leave_call(std::string_view name);

  /// For a host thread that is in no call. Like one, `body` ends in a refusal if it throws.
  void serve_host(const std::function<void()>& body);
  /// Runs until the work is done, or seems to wait for the host.
  void catch_up(host_calls calls);
  /// Starts our own thread, if the host may wait for the work unseen.
  void attend_if_needed();

  void record(report::finding what) const;
  /// For a library's call or kernel in whose place our own code runs.
  void note_unchecked(const std::string& name) {
    if (unchecked_.insert(name).second) folder_.note_unchecked(name);
  }
  void note_gap(const std::string& what) const { folder_.note_gap(what); }

  /// Normally a fault, a deadlock or a refusal ends the process. With this it fails the call or the devices
  /// instead, so that a test runner can go on to its next test.
  bool survives = false;

  /// Returns only if the process survives.
  void refuse(const std::string& message) const;
  void refuse(const std::exception& problem);

  /// Lets all work finish, and makes failed devices usable again, with their memory as it is.
  void recover();

 private:
  using clock = std::chrono::steady_clock;

  std::unique_ptr<analysis::analyser> make_analyser(analysis::records* common);
  void stop(const report::finding& what);
  /// The second also ends the processes that it has joined.
  [[noreturn]] static void leave_process(int status);
  [[noreturn]] void end_process(int status) const;
  void fail_devices(error cause);
  /// These return whether the work got on by itself.
  bool step(bool caller_waits, host_calls calls = host_calls::started);
  bool step_alone(bool caller_waits, host_calls calls);
  bool step_among_peers(bool caller_waits, host_calls calls);
  bool take_turn(bool caller_waits, host_calls calls);
  bool run_kernels(bool caller_waits);
  bool awaits_host_call();
  bool is_host_call_due(bool has_retired);
  bool is_host_away();
  bool awaits_wall_clock(bool caller_waits) const;
  bool needs_attending() const;
  void note_progress(clock::time_point now);
  bool host_may_help(bool caller_waits) const;
  /// Of the program's own.
  bool has_more_threads_than(std::size_t count) const;
  void pause();
  void rest();
  void run_unattended();

  void finish_before_joining();
  void follow_ending();
  report::finding describe_waits();
  [[noreturn]] void help_peers();

  /// Given up when memory has run out, so that there is room to say so.
  std::unique_ptr<char[]> reserve_ = std::make_unique_for_overwrite<char[]>(4 << 20);
  /// Predicates of the host threads that are inside `wait`.
  std::list<const std::function<bool()>*> waiters_;
  std::set<std::string> unchecked_;
  bool has_own_thread_ = false;
  machine::u64 calls_ = 0;
  host::absence absence_;
  lingering lingering_;

  machine::u64 changes_seen_ = 0;
  clock::time_point quiet_since_;
  int pauses_for_host_call_ = 0;
  int steps_past_host_call_ = 0;
  /// In the last round, the kernels may have waited for something.
  bool may_kernels_wait_ = false;
  /// The last verdict of an endless loop came when the host could no longer help.
  bool was_hopeless_ = false;
  clock::time_point last_note_;
  bool has_note_ = false;

  /// What came of the last step, for peers.
  bool has_changed_ = false;
  bool is_stuck_ = false;
  bool wants_rest_ = false;
  bool has_rank_ = false;
  int rank_ = 0;
  static inline constinit std::atomic<bool> is_copy_of_member_ = false;
};

}  // namespace checker::device
