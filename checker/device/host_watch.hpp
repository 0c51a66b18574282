// Shows the analysis the host's own loads and stores. While there is work that the host has not waited for, the pages
// that it might touch are closed. A host thread that meets one may run that work, so polling needs no thread of ours.
#pragma once

#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "host/call_stack.hpp"
#include "host/page_guard.hpp"
#include "host/system_hooks.hpp"
#include "machine/memory.hpp"

namespace checker::device {

class engine;

/// There is one in a process. Its public members are called with the engine's lock held.
class host_watch {
 public:
  /// If it is not on, it never closes a page.
  host_watch(engine& owner, bool is_on);

  /// Before the simulator runs.
  void open_pages();
  /// Before the program's own code goes on.
  void close_pages();

  /// Whether a host that waits for a kernel's flag is sure to meet a closed page.
  bool sees_every_poll() const;

  /// The process is ending. Runs the work that the host's last accesses may have raced with.
  void take_last_look();

  /// Its own threads may not always write it, so its pages are left as they are.
  void leave_alone(const void* registered);

 private:
  using u64 = machine::u64;

  struct access {
    host::byte_span bytes;
    bool writes;
  };

  void on_memory(machine::allocation& memory, bool is_added);
  /// It needs no lock.
  bool is_watched(host::byte_span bytes);
  bool is_blind() const;
  void note_thread();

  bool on_trap(host::trap& stopped);
  void after_step();
  void before_crash();
  bool before_transfer(std::span<const iovec> buffers);
  void after_transfer(std::span<const iovec> buffers, std::size_t bytes_moved, bool writes);

  /// Returns its site.
  machine::u32 see(const access& made, const host::call_stack& at);
  /// Returns whether the instruction can now run.
  bool open_page_if_harmless(const access& made, machine::u32 site);
  void note_gap(const std::string& what);

  engine& engine_;
  bool is_on_;
  host::page_guard guard_;

  /// System calls ask without the engine's lock, which may be held for long.
  std::mutex memory_lock_;
  std::map<u64, machine::allocation*> memory_;
  /// Registered memory that may be polled unseen, and what then goes unchecked.
  std::map<u64, const char*> unseen_;

  /// What the closed pages were chosen for: any kernel, or that many tasks.
  u64 closed_for_ = 0;
  int transfers_under_way_ = 0;
  std::thread::id only_thread_;
  std::set<std::string> gaps_;

  /// These count from the last task that was submitted.
  u64 tasks_seen_ = 0;
  std::set<std::pair<machine::u32, u64>> reads_;
  u64 remembered_ = 0;
};

}  // namespace checker::device
