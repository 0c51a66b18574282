// Decides when submitted work runs. It runs on the host thread that waits for it, which makes a run repeatable.
// A thread of our own takes over only when the host stays away from the runtime while it could be watching
// memory, or waiting for a host function.
#pragma once

#include <chrono>
#include <functional>

#include "runtime/fair_lock.hpp"
#include "runtime/work_graph.hpp"

namespace checker::runtime {

/// Every member is called with `lock` held.
class driver {
 public:
  driver(const report::run_folder& folder, const report::settings& chosen);
  ~driver();

  fair_lock lock;
  machine::context context;
  machine::scheduler scheduler;
  /// Null with --no-check.
  std::unique_ptr<analysis::analyser> checks;
  work_graph work;

  /// Other threads may use the runtime meanwhile.
  void wait(const std::function<bool()>& done);

  /// Runs for a short while, for a host thread that only asks.
  bool poll(const std::function<bool()>& done);

  /// At the end of each call of the runtime.
  void leave_call();

  /// These end the process.
  [[noreturn]] void stop(const report::finding& what) const;
  [[noreturn]] void refuse(const std::string& message) const;

 private:
  using clock = std::chrono::steady_clock;

  void record(report::finding what) const;
  void step(bool caller_waits);
  void run_kernels(bool caller_waits);
  bool host_may_help(bool caller_waits) const;
  void pause();
  void run_unattended();

  const report::run_folder& folder_;
  report::settings settings_;
  /// Predicates of the host threads that are inside `wait`.
  std::list<const std::function<bool()>*> waiters_;
  bool has_own_thread_ = false;
  machine::u64 calls_ = 0;

  machine::u64 changes_seen_ = 0;
  clock::time_point quiet_since_;
  clock::time_point last_round_;
};

}  // namespace checker::runtime
