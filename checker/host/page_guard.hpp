// Closes pages of the host's memory, so that its loads and stores there stop in a signal's handler.
//
// A page that is only partly registered also holds unrelated data, its "neighbours", which may be malloc's own or the
// checker's. So any thread may call the guard at any time, from a signal's handler too, and the guard touches neither
// the heap nor thread-local storage.
#pragma once

#include <atomic>
#include <vector>

#include "host/signal_safe.hpp"
#include "host/span_set.hpp"

namespace checker::host {

/// What an access that has faulted was aimed at.
enum class fault_target {
  /// No page that is closed to it.
  nothing,
  neighbour,
  /// Watched memory that the simulator reaches through the same pages as the program.
  registered,
  /// Watched memory of which the simulator has a mapping of its own.
  twinned,
};

class page_guard {
 public:
  static page_guard& instance();

  /// The host must be allowed to read and write the pages. They start open.
  void watch(byte_span bytes, bool is_registered);
  void unwatch(byte_span bytes);
  bool has_pages() const { return end_of_pages_ != 0; }
  /// These need no lock if the answer is plainly no.
  bool watches(byte_span bytes);
  bool watches_pages_of(byte_span bytes);

  /// These take any span, and leave alone what is not watched. They cost only as much as they change.
  void close(byte_span bytes);
  void open(byte_span bytes, bool for_writes = true);
  /// About how long it would take to open all pages and close them again, counted in pages.
  std::uint64_t cost_of_reopening() const { return cost_of_reopening_; }
  /// The system has refused to change a page, so all were opened.
  bool has_failed() const { return has_failed_; }

  fault_target target_of(std::uint64_t address, bool writes);
  /// For a fault on a page that is not closed: another thread may have opened it meanwhile. It is true only once for each
  /// thread, until a page changes again.
  bool may_retry();

  /// Keeps pages open, whatever `close` says, for one instruction or one system call. Returns whether any is watched.
  bool hold(std::uint64_t holder, byte_span bytes);
  void release(std::uint64_t holder);

  /// Like `hold`, for the simulator. It lends more pages around the address each time, unless that is a neighbour's.
  void lend(std::uint64_t address);
  void take_back_loans() {
    if (loans_ != 0) end_loans();
  }

  /// In the child of a fork, where another thread may have been inside the guard.
  void give_up();

 private:
  struct held_pages {
    std::uint64_t holder;
    byte_span pages;
  };

  bool is_far_from(byte_span bytes) const {
    return bytes.end() <= start_of_pages_ || bytes.address >= end_of_pages_;
  }
  void end_loans();
  void close_pages(byte_span pages);
  void open_pages(byte_span pages);
  void limit_mappings();
  /// Gives the watched pages in the span the rights that the sets below call for.
  void apply(byte_span pages);
  void apply_where_guarded(byte_span pages);

  system_memory system_;
  std::pmr::unsynchronized_pool_resource pool_{&system_};

  span_set bytes_{&pool_};
  span_set registered_{&pool_};
  /// The pages that hold `bytes_`. Each is in one or both of the next two sets.
  span_set pages_{&pool_};
  span_set readable_{&pool_};
  /// Closed to writes at least.
  span_set guarded_{&pool_};
  span_set lent_{&pool_};
  std::pmr::vector<held_pages> holds_{&pool_};

  std::uint64_t changes_ = 0;
  /// The thread and the value of `changes_`.
  std::pair<std::uint64_t, std::uint64_t> last_retry_;

  signal_safe_lock lock_;
  std::atomic<std::uint64_t> start_of_pages_ = 0, end_of_pages_ = 0;
  std::atomic<std::uint64_t> cost_of_reopening_ = 0;
  std::atomic<unsigned> loans_ = 0;
  std::atomic<bool> has_failed_ = false;
};

}  // namespace checker::host
