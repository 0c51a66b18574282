// Shows the analysis the host's own loads and stores. While there is work that the host has not waited for, the pages
// that it might touch are closed. A host thread that meets one may run that work, so polling needs no thread of ours.
#pragma once

#include <map>
#include <set>
#include <thread>

#include "device/pageable_targets.hpp"
#include "device/poll_detector.hpp"
#include "device/registered_memory.hpp"
#include "host/page_guard.hpp"
#include "host/system_hooks.hpp"

namespace checker::device {

class engine;

/// There is one in a process. Its public members are called with the engine's lock held.
class host_watch {
 public:
  /// If it is not on, it never closes a page.
  host_watch(engine& owner, bool is_on);

  /// Before the program's own code goes on.
  void close_pages();
  /// Some work has finished, so that other work may start.
  void after_progress();

  /// Whether a host that waits for a kernel's flag is sure to meet a closed page.
  bool sees_every_poll() const;
  /// Whether the host could still race with the work so far.
  bool may_find_race();
  /// Whether a query is to answer that the operation is not done. A GPU would not have finished by the first query, and
  /// a program that ignores the answer must not gain an order from it.
  bool is_too_soon_to_ask(const operation& op);

  /// An asynchronous copy has written these pageable bytes.
  void watch_target(host::byte_span bytes, const operation_ptr& copy, const host::call_stack& called_from);

  /// The process may be ending. Runs the work that the host's last accesses may have raced with.
  void take_last_look();
  /// Notes what the work that has run so far has left unchecked.
  void note_gaps();

 private:
  using u64 = machine::u64;

  struct access {
    host::byte_span bytes;
    bool writes;
  };

  void start_watching();
  void on_memory(machine::allocation& memory, bool is_added);
  void on_fork();
  bool is_quiet();
  void note_thread();

  void close_for_new_work();
  void close_only_what_was_used();
  void open_if_worthwhile();

  void on_access(host::trap& stopped);
  void after_transfer(const access& made);
  void before_crash();

  /// Returns its site. `stopped` is null for an access that cannot be a poll.
  machine::u32 see(const access& made, const host::call_stack& at, const host::trap* stopped);
  void remember(machine::u32 site, const access& made);
  /// These return whether the instruction can now run.
  bool open_page_if_harmless(const access& made, machine::u32 site);
  bool hand_page_over(const access& made);
  void take_pages_back();
  void note_gap(const std::string& what);

  engine& engine_;
  bool is_on_;
  host::page_guard& guard_ = host::page_guard::instance();

  std::map<u64, machine::allocation*> memory_;
  registered_memory registered_;
  pageable_targets targets_{engine_};
  poll_detector polls_;

  /// What the pages have been closed for.
  u64 tasks_seen_ = 0;
  u64 launches_seen_ = 0;
  bool has_new_memory_ = false;
  /// The program's own code has run, or is running, beside work that it has not waited for.
  bool is_beside_work_ = false;

  /// How many pages may yet be opened ahead of need: see `open_if_worthwhile`.
  u64 pages_to_spend_ = 1 << 15;
  unsigned quiet_faults_ = 0;
  u64 times_closed_ = 0;
  bool has_io_ring_ = false;

  /// The accesses that have been remembered since the last task was submitted, less repeated reads.
  u64 remembered_ = 0;
  /// See `hand_page_over`.
  std::vector<host::byte_span> handed_over_;
  std::map<u64, std::set<u64>> addresses_by_page_;
  /// The pages in the middle of which a pending copy starts or ends.
  std::set<u64> split_pages_;

  /// The number of the last operation that a query has been too soon for.
  u64 asked_too_soon_ = 0;
  std::thread::id only_thread_;
  std::set<std::string> gaps_;
};

}  // namespace checker::device
