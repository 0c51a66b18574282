#include "device/host_watch.hpp"

#include <mutex>

#include <pthread.h>

#include "analysis/analyser.hpp"
#include "device/engine.hpp"
#include "host/mappings.hpp"
#include "host/signal_handlers.hpp"
#include "host/system_calls.hpp"

namespace checker::device {
namespace {

using analysis::host_freedom;
using host::page_bytes;
using machine::u32;
using machine::u64;

/// An access costs two signals, so after this many the work is run, which shows the pages that need no watching.
constexpr u64 accesses_per_catch_up = 64;
/// Whole pages are handed over after this many accesses beside a kernel that cannot finish.
constexpr u64 most_accesses_beside_kernel = 16'384;
/// Beside such a kernel, a page on which the host has used fewer addresses may hold its flags, so it stays watched.
constexpr std::size_t least_addresses_of_busy_page = 16;
/// After these, a line of the host's has nothing new to show.
constexpr u64 most_races_of_site = 64;

/// See `open_if_worthwhile`.
constexpr u64 pages_earned_by_task = 64;
constexpr u64 pages_earned_by_page = 4;
constexpr unsigned most_doublings_of_opening = 14;

host_watch* only_watch = nullptr;

host::byte_span bytes_of(const machine::allocation& memory) {
  return {memory.address(), std::max(memory.size(), memory.mapped_bytes())};
}

}  // namespace

host_watch::host_watch(engine& owner, bool is_on) : engine_(owner), is_on_(is_on) {
  only_watch = this;
  if (!is_on && owner.checks) owner.checks->hosts().lose_sight();
  pthread_atfork(nullptr, nullptr, [] { only_watch->on_fork(); });
  owner.world.memory.on_host_visible = [this](machine::allocation& memory, bool is_added) {
    on_memory(memory, is_added);
  };
}

void host_watch::start_watching() {
  static constexpr host::trap_listener for_traps{fair_lock::is_holder, machine::worker_pool::any_is_busy,
                                                 [](host::trap& stopped) { only_watch->on_access(stopped); },
                                                 [] { only_watch->before_crash(); }};
  static constexpr host::transfer_listener for_transfers{
      [] {
        if (fair_lock::is_held_here()) return;
        const std::scoped_lock held(only_watch->engine_.lock);
        only_watch->engine_.serve_host([] { only_watch->note_thread(); });
      },
      [](host::byte_span bytes, bool writes) { only_watch->after_transfer({bytes, writes}); }};
  host::install_signal_handlers(for_traps);
  host::intercept_system_calls(for_transfers);
}

// The child has the closed pages, but not the threads that may hold our locks.
void host_watch::on_fork() {
  // It shares pinned and managed memory with its parent, so it must not run the parent's work a second time.
  if (engine_.world.memory.has_host_visible() && engine_.work.has_device_work()) {
    for (int device = 0; device < engine_.world.model.devices; ++device)
      engine_.work.sticky_error(device) = error::not_initialised;
  }
  if (warpwise_system_hooks.on_system_call.exchange(nullptr) == nullptr) return;
  is_on_ = false;
  guard_.give_up();
  host::remove_signal_handlers();
}

void host_watch::on_memory(machine::allocation& memory, bool is_added) {
  if (!is_on_) return;
  const bool is_registered = memory.kind() == machine::memory_kind::registered;
  if (!is_added) {
    note_gaps();
    memory_.erase(memory.address());
    return is_registered ? registered_.remove(memory) : guard_.unwatch(bytes_of(memory));
  }
  start_watching();
  targets_.remove(bytes_of(memory));
  is_registered ? registered_.add(memory) : guard_.watch(bytes_of(memory), false);
  memory_[memory.address()] = &memory;
  has_new_memory_ = true;
  pages_to_spend_ += pages_earned_by_page * (bytes_of(memory).bytes / page_bytes);
}

void host_watch::watch_target(host::byte_span bytes, const operation_ptr& copy,
                              const host::call_stack& called_from) {
  if (!is_on_) return;
  start_watching();
  targets_.add(bytes, copy, called_from);
}

void host_watch::note_gap(const std::string& what) {
  if (gaps_.insert(what).second) engine_.note_gap(what);
}

void host_watch::note_gaps() {
  if (!is_on_) return;
  if (is_beside_work_) {
    for (const std::string& each : registered_.take_gaps()) note_gap(each);
  }
  if (guard_.has_failed())
    note_gap(
        "the host's own accesses, since the system would not close its pages one by one. "
        "Avoid huge pages, and register fewer pieces of memory");
  if (engine_.checks->hosts().has_met_unseen_accesses())
    note_gap(
        "the host's own accesses to a page that it used heavily while unfinished work used that page too. "
        "Give the host's data pages of its own");
}

bool host_watch::is_quiet() { return !engine_.work.has_device_work() && engine_.checks->is_settled(); }
bool host_watch::may_find_race() { return is_on_ && guard_.has_pages() && !is_quiet(); }

bool host_watch::sees_every_poll() const {
  return is_on_ && !guard_.has_failed() && !registered_.has_blind_spots() && handed_over_.empty() &&
         !host::is_held_by_system_call();
}

bool host_watch::is_too_soon_to_ask(const operation& op) {
  if (op.done || op.last_device_work <= asked_too_soon_ || !may_find_race() ||
      host::absence::pauses_of_this_thread().has_slept)
    return false;
  asked_too_soon_ = op.last_device_work;
  return true;
}

void host_watch::close_pages() {
  work_graph& work = engine_.work;
  if (!is_on_) return work.new_host_ranges.clear();
  targets_.remove_those_waited_for();
  if (std::exchange(tasks_seen_, work.submitted()) != work.submitted()) {
    polls_.forget_reads();
    remembered_ = 0;
    addresses_by_page_.clear();
    host::absence::pauses_of_this_thread() = {};
    pages_to_spend_ += pages_earned_by_task;
    take_pages_back();
  }
  if (!work.has_device_work()) split_pages_.clear();
  const bool is_now_quiet = is_quiet();
  is_beside_work_ = is_beside_work_ || !is_now_quiet;
  note_gaps();
  is_beside_work_ = !is_now_quiet;
  if (is_now_quiet) {
    registered_.forget_uses();
    open_if_worthwhile();
  } else if (!memory_.empty()) {
    close_for_new_work();
  }
  work.new_host_ranges.clear();
  launches_seen_ = work.launched();
  has_new_memory_ = false;
}

void host_watch::close_for_new_work() {
  work_graph& work = engine_.work;
  // A kernel that has yet to run may reach anything.
  const bool closes_all = launches_seen_ != work.launched() || (has_new_memory_ && work.has_kernels());
  if (!closes_all && work.new_host_ranges.empty() && !has_io_ring_) return;
  quiet_faults_ = 0;
  // Ever more seldom, since it takes a while to find out.
  has_io_ring_ = has_io_ring_ || host::has_set_up_io_ring() ||
                 (std::has_single_bit(++times_closed_) && host::has_mapped_io_ring());
  if (has_io_ring_ && work_graph::host_call_of_this_thread() == nullptr) {
    engine_.catch_up(host_calls::held);
    if (!work.has_device_work()) return close_only_what_was_used();
  }

  if (closes_all) guard_.close(host::all_memory);
  for (const host::byte_span& each : work.new_host_ranges) {
    guard_.close(each);
    pages_to_spend_ += pages_earned_by_page * (each.bytes / page_bytes);
    const machine::allocation* memory = engine_.world.memory.find(each.address);
    for (const u64 edge : {each.address, each.end()}) {
      if (edge % page_bytes != 0 && memory != nullptr && edge != memory->address() && memory->holds(edge, 1))
        split_pages_.insert(host::page_of(edge).address);
    }
  }
}

// Nothing can hold a page open for an io_uring, so in such a process work runs early, which shows what it uses.
void host_watch::close_only_what_was_used() {
  analysis::host_rules& rules = engine_.checks->hosts();
  rules.lose_sight();
  for (const auto& [address, memory] : memory_) {
    if (!memory->is_in_use) continue;
    const host::byte_span pages = pages_around(bytes_of(*memory));
    const auto is_free = [&](u64 page) { return rules.freedom_in(page, page_bytes) == host_freedom::all; };
    for (u64 first = pages.address, end = first; first < pages.end(); first = end) {
      const bool opens = is_free(first);
      for (end += page_bytes; end < pages.end() && is_free(end) == opens;) end += page_bytes;
      opens ? guard_.open(host::between(first, end)) : guard_.close(host::between(first, end));
    }
  }
}

// Open pages spare the program a signal here and there, and suit system calls that go past the C library. But to open
// all pages at each wait, and close them at each launch, would take time that grows with the product of the two. So it
// is done only as far as the program's own work pays for it. Otherwise pages open when they are touched.
void host_watch::open_if_worthwhile() {
  const u64 cost = guard_.cost_of_reopening();
  if (cost == 0 || (cost > pages_to_spend_ && !has_io_ring_ && !host::has_set_up_io_ring())) return;
  pages_to_spend_ -= std::min(cost, pages_to_spend_);
  guard_.open(host::all_memory);
}

void host_watch::after_progress() {
  guard_.take_back_loans();
  take_pages_back();
}

void host_watch::remember(u32 site, const access& made) {
  const bool is_in_host_call = work_graph::host_call_of_this_thread() != nullptr;
  engine_.work.note_host_access(engine_.checks->run_host_access(
      site, {made.bytes.address, made.bytes.bytes, made.writes}, is_in_host_call));
  if (made.writes) ++engine_.world.changes;
}

void host_watch::note_thread() {
  if (only_thread_ == std::thread::id()) only_thread_ = std::this_thread::get_id();
  if (only_thread_ != std::this_thread::get_id() || registered_.has_blind_spots())
    engine_.checks->hosts().lose_sight();
}

u32 host_watch::see(const access& made, const host::call_stack& at, const host::trap* stopped) {
  using enum poll_detector::verdict;
  analysis::host_rules& rules = engine_.checks->hosts();
  const auto [address, bytes] = made.bytes;
  const u32 site = rules.site_of(at, made.writes);
  note_thread();
  // The last read has been made by now.
  rules.on_read(0, 0);

  const poll_detector::verdict read = !made.writes && stopped != nullptr && engine_.work.pending() != 0
                                          ? polls_.on_read(site, *stopped)
                                          : first_read;
  if (read == poll) {
    rules.note_poll(site);
    rules.note_polled(address, bytes);
  }
  const bool is_due = std::exchange(host::absence::pauses_of_this_thread().has_slept, false) ||
                      (read == first_read && (remembered_ + 1) % accesses_per_catch_up == 0);
  // Whoever has started a host function also runs the work beside it.
  if ((read == poll || is_due) && work_graph::host_call_of_this_thread() == nullptr) {
    engine_.catch_up(read == poll ? host_calls::started : host_calls::held);
    host::absence::pauses_of_this_thread() = {};
  }

  // An instruction that writes may read too, as an exchange does.
  rules.on_read(address, bytes);
  if (!engine_.work.has_device_work() || rules.polls(site)) {
    rules.check(site, address, bytes);
  } else {
    remember(site, made);
    remembered_ += read == first_read ? 1 : 0;
  }
  return site;
}

bool host_watch::open_page_if_harmless(const access& made, u32 site) {
  analysis::host_rules& rules = engine_.checks->hosts();
  const host::byte_span page = host::page_of(made.bytes.address);
  if (engine_.work.has_device_work() || targets_.overlaps(page)) return false;
  const host_freedom freedom = rules.races_of(site) > most_races_of_site
                                   ? host_freedom::all
                                   : rules.freedom_in(page.address, page.bytes);
  if (freedom < (made.writes ? host_freedom::all : host_freedom::reading)) return false;
  rules.on_unseen_reads(page.address, page.bytes);
  guard_.open(page, freedom == host_freedom::all);
  return true;
}

// A host that works on and on beside work that cannot finish would crawl, at two signals for each access. So a page on
// which it has nothing to race with yet is opened, and counts as accessed all over. If a device then does use that page,
// it is unknown whether they raced, which is a gap.
bool host_watch::hand_page_over(const access& made) {
  const bool is_beside_kernel =
      !engine_.scheduler.empty() && work_graph::host_call_of_this_thread() == nullptr;
  const host::byte_span page = host::page_of(made.bytes.address);
  if (remembered_ < (is_beside_kernel ? most_accesses_beside_kernel : accesses_per_catch_up) ||
      !engine_.work.has_device_work() || split_pages_.contains(page.address) || targets_.overlaps(page))
    return false;
  if (is_beside_kernel) {
    std::set<u64>& used = addresses_by_page_[page.address];
    if (used.size() < least_addresses_of_busy_page) used.insert(made.bytes.address);
    if (used.size() < least_addresses_of_busy_page) return false;
  }
  analysis::host_rules& rules = engine_.checks->hosts();
  if (rules.is_in_conflict(page.address, page.bytes, made.writes)) return false;
  remember(rules.site_of_unseen(made.writes), {page, made.writes});
  rules.on_unseen_reads(page.address, page.bytes);
  handed_over_.push_back(page);
  guard_.open(page, made.writes);
  return true;
}

// For whenever a device may come to know of the accesses so far, which must not cover those that are still to come.
void host_watch::take_pages_back() {
  for (const host::byte_span& each : std::exchange(handed_over_, {})) guard_.close(each);
}

void host_watch::on_access(host::trap& stopped) {
  // A handler of the program's has interrupted a call of ours.
  if (fair_lock::is_held_here()) return stopped.let_through();
  const host::call_stack at = host::capture_stack();
  const std::scoped_lock held(engine_.lock);
  // Another thread may have opened it meanwhile.
  if (guard_.target_of(stopped.address, stopped.writes()) == host::fault_target::nothing) return;

  engine_.serve_host([&] {
    if (targets_.on_access({stopped.address, 1}, stopped.writes(), at)) return;
    if (is_quiet()) {
      const unsigned doublings = std::min(quiet_faults_++, most_doublings_of_opening);
      return guard_.open(host::block_of(stopped.address, page_bytes << doublings));
    }
    if (stopped.is_string_move()) {
      for (const access& each : {access{stopped.source(), false}, access{stopped.destination(), true}}) {
        if (guard_.watches(each.bytes) && !targets_.on_access(each.bytes, each.writes, at))
          see(each, at, nullptr);
      }
      return stopped.let_through();
    }

    // An access that crosses into a closed page faults in its middle.
    const machine::allocation* memory = engine_.world.memory.find(stopped.address);
    const bool may_be_tail =
        stopped.address % page_bytes == 0 && (memory == nullptr || memory->address() != stopped.address);
    const access made{{stopped.address, may_be_tail ? 1 : stopped.least_bytes()}, stopped.writes()};
    const u32 site = see(made, at, &stopped);
    if (open_page_if_harmless(made, site) || hand_page_over(made)) return;
    // It may be a flag.
    if (made.writes) take_pages_back();
    stopped.let_through();
  });
}

void host_watch::take_last_look() {
  if (remembered_ != 0) engine_.catch_up(host_calls::held);
  note_gaps();
}

// A stale value often fails an assertion, whose cause should then be known.
void host_watch::before_crash() {
  if (remembered_ == 0 || fair_lock::is_held_here() || machine::worker_pool::any_is_busy()) return;
  const std::scoped_lock held(engine_.lock);
  engine_.serve_host([&] { take_last_look(); });
}

void host_watch::after_transfer(const access& made) {
  if (fair_lock::is_held_here()) return;
  const host::call_stack at = host::capture_stack();
  const std::scoped_lock held(engine_.lock);
  engine_.serve_host([&] {
    if (!targets_.on_access(made.bytes, made.writes, at) && !is_quiet()) see(made, at, nullptr);
  });
}

}  // namespace checker::device
