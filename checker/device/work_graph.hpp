// The tasks that have been submitted and have not finished, with the order between them.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "analysis/order/clock.hpp"
#include "device/errors.hpp"
#include "device/submitted_work.hpp"
#include "host/span_set.hpp"
#include "machine/scheduling/scheduler.hpp"
#include "report/run_folder.hpp"

namespace checker::analysis {
class analyser;
struct task;
}  // namespace checker::analysis

namespace checker::device {

struct operation;
using operation_ptr = std::shared_ptr<operation>;

struct operation {
  submitted_work work;
  /// In the order of submission.
  machine::u64 number = 0;
  /// It outlasts `work`.
  bool is_kernel = false;
  machine::u64 launch_number = 0;
  /// The number of the last kernel or copy that it had to wait for when it was submitted, itself included; or 0.
  machine::u64 last_device_work = 0;
  bool done = false;
  machine::u64 finished_at = 0;

  /// How many operations it waits for before it starts.
  int unmet = 0;
  std::vector<operation_ptr> dependents;
  /// Those that may start once this kernel has triggered.
  std::vector<operation_ptr> early_dependents;
  bool triggered = false;
  /// The kernel that it may run beside, until that is done.
  operation_ptr overlapped;

  /// For the analysis: what is known to have finished when it starts, when it triggers, and when it is done.
  analysis::clock before;
  analysis::clock at_trigger;
  analysis::clock after;
  analysis::task* checked = nullptr;
  /// The host has learnt that it is done, and so all later work knows all that it knew.
  bool is_known_to_host = false;

  bool started = false;
  std::unique_ptr<machine::launch> launch;
  /// Set by the thread that runs a host function.
  std::atomic<bool> returned = false;
  /// While this host function ran, another thread made an access, which the function may have waited for.
  bool ran_beside_host = false;
};

class work_graph {
 public:
  /// `checks` may be null.
  work_graph(machine::world& where, machine::scheduler& kernels, report::run_counters& counters,
             analysis::analyser* checks);

  /// `after` may hold nulls. If the task may overlap and `previous` is a kernel, it waits only for its trigger.
  operation_ptr submit(submitted_work work, const operation_ptr& previous, std::vector<operation_ptr> after);

  /// Starts what can start, but for host functions, and retires what has finished. Returns whether anything was retired.
  bool advance();

  /// A host function may tell the host's threads that the work before it is done, in ways that we cannot see. So they
  /// are taken to know that once it starts, and it should start as late as it can.
  bool has_ready_host_call() const { return !ready_host_calls_.empty(); }
  void start_host_call();
  /// Null unless the calling thread is inside a host function.
  static const operation* host_call_of_this_thread();
  /// The calling thread has made an access that `access` knows of.
  void note_host_access(const analysis::clock& access);

  /// Whether a pending host function is one that the host has never been seen to wait for.
  bool has_unawaited_host_calls() const;
  /// The host seems to wait for those that are pending.
  void note_host_calls_awaited();

  /// A host thread has learnt that the operation is done.
  void tell_host(operation& op);
  /// For an operation that is done: whether the host has learnt that, by whatever route.
  bool has_host_waited_for(const operation& op) const;

  /// Those that have started, and wait.
  std::vector<report::site> describe_peer_calls() const;
  /// Nothing may be pending. The new one has taken over from the old.
  void change_analyser(analysis::analyser* checks);

  /// A kernel has stopped itself: drops the device's launches, and its later tasks.
  void fail(int device, error cause);

  std::size_t pending() const { return pending_; }
  machine::u64 submitted() const { return submitted_; }
  machine::u64 launched() const { return launched_; }
  /// Kernels or copies.
  bool has_device_work() const { return kernels_ + copies_ != 0; }
  bool has_kernels() const { return kernels_ != 0; }
  bool has_host_calls() const { return !host_calls_.empty(); }
  /// Set by `start_host_call`, until `advance` is called.
  const operation* fresh_host_call() const { return fresh_host_call_.get(); }

  /// Not error::none once a kernel has stopped itself.
  error& sticky_error(int device) { return sticky_errors_[device]; }

  /// The process is ending, so what a host function uses may be gone.
  void skip_host_calls();

  /// The host-visible bytes of the copies that have been submitted since this was last cleared.
  std::vector<host::byte_span> new_host_ranges;

 private:
  bool is_known_to_host(const operation& op) const { return op.is_known_to_host || op.number <= forgotten_; }
  /// For one of the operation's clocks, which an earlier analyser may have made.
  analysis::clock in_present_terms(const operation& op, const analysis::clock& known) const;
  void note_host_ranges(const memory_call& call);
  void make_ready(operation_ptr op);
  void start(const operation_ptr& op);
  void start_kernel(operation& op, kernel_call& call);
  void run_memory_call(operation& op, const memory_call& call);
  bool is_finished(operation& op);
  void retire(operation& op);
  void release(std::vector<operation_ptr>& waiting, const analysis::clock& known);

  machine::world& world_;
  machine::scheduler& scheduler_;
  report::run_counters& counters_;
  analysis::analyser* checks_;
  /// Those that wait for nothing.
  std::list<operation_ptr> active_;
  struct kernel_slots {
    std::size_t taken = 0;
    /// Kernels that wait only for a slot.
    std::deque<operation_ptr> queue;
  };
  /// For each device.
  std::vector<kernel_slots> slots_;
  std::deque<operation_ptr> ready_host_calls_;
  std::set<operation*> running_host_calls_;
  operation_ptr fresh_host_call_;
  std::size_t pending_ = 0;
  std::size_t kernels_ = 0;
  std::size_t copies_ = 0;
  /// How many are pending, by function.
  std::map<std::uintptr_t, std::size_t> host_calls_;
  std::set<std::uintptr_t> awaited_functions_;
  std::vector<error> sticky_errors_;
  machine::u64 submitted_ = 0;
  machine::u64 launched_ = 0;
  /// The analysis has forgotten the operations up to this number.
  machine::u64 forgotten_ = 0;
  machine::u64 last_of_earlier_analyser_ = 0;
  bool skips_host_calls_ = false;
};

}  // namespace checker::device
