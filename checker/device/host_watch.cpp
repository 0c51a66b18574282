#include "device/host_watch.hpp"

#include <fmt/core.h>
#include <pthread.h>

#include "analysis/analyser.hpp"
#include "device/engine.hpp"

namespace checker::device {
namespace {

using host::page_bytes;
using machine::u32;
using machine::u64;

/// An access costs two signals, so after this many the work is run, which shows the pages that need no watching.
constexpr u64 accesses_per_catch_up = 64;
/// Beside work that cannot finish.
constexpr u64 most_remembered = 16'384;
/// After these, a line of the host's has nothing new to show.
constexpr u64 most_races_of_site = 64;

host_watch* only_watch = nullptr;
thread_local constinit bool has_slept = false;
/// A handler of the program's may make a system call at any time.
thread_local constinit bool is_asking = false;

host::byte_span span_of(const iovec& buffer) { return {std::bit_cast<u64>(buffer.iov_base), buffer.iov_len}; }

/// What shares a page with registered memory may be anything, such as a lock or the stack, and must never fault.
host::byte_span pages_of(const machine::allocation& memory) {
  if (memory.kind() != machine::memory_kind::registered) return {memory.address(), memory.mapped_bytes()};
  const u64 first = machine::round_up(memory.address(), page_bytes);
  const u64 end = (memory.address() + memory.size()) / page_bytes * page_bytes;
  return {first, end > first ? end - first : 0};
}

}  // namespace

host_watch::host_watch(engine& owner, bool is_on)
    : engine_(owner),
      is_on_(is_on),
      guard_({[this](host::trap& stopped) { return on_trap(stopped); }, [this] { after_step(); },
              [this] { before_crash(); }}) {
  if (!is_on) return;
  only_watch = this;
  owner.context.memory.on_host_visible = [this](machine::allocation& memory, bool is_added) {
    on_memory(memory, is_added);
  };
  // The child of a fork has the closed pages, but not the threads that may hold our locks.
  pthread_atfork(nullptr, nullptr, [] {
    only_watch->guard_.open();
    only_watch->is_on_ = only_watch->is_on_ && warpwise_system_hooks.exchange(nullptr) == nullptr;
  });
}

void host_watch::on_memory(machine::allocation& memory, bool is_added) {
  static constexpr host::system_listener listener{
      [](std::span<const iovec> buffers) { return only_watch->before_transfer(buffers); },
      [](std::span<const iovec> buffers, std::size_t bytes_moved, bool writes) {
        only_watch->after_transfer(buffers, bytes_moved, writes);
      },
      [] { has_slept = true; }};
  if (!is_on_) return;
  guard_.open();
  warpwise_system_hooks = &listener;
  unseen_.erase(memory.address());
  if (is_added && memory.kind() == machine::memory_kind::registered) {
    if (pages_of(memory).bytes < memory.size()) {
      unseen_[memory.address()] =
          "the host's own accesses to pages that are only partly registered. Align such memory to 4,096 "
          "bytes";
    } else if (host::is_shared_mapping(pages_of(memory))) {
      unseen_[memory.address()] = "other processes' accesses to registered memory that is shared with them";
    }
  }
  const std::scoped_lock held(memory_lock_);
  is_added ? static_cast<void>(memory_[memory.address()] = &memory)
           : static_cast<void>(memory_.erase(memory.address()));
}

void host_watch::leave_alone(const void* registered) {
  const std::scoped_lock held(memory_lock_);
  const auto address = std::bit_cast<u64>(registered);
  if (memory_.erase(address) != 0)
    unseen_[address] = "the host's own accesses to memory that is registered as read-only";
}

bool host_watch::is_watched(host::byte_span bytes) {
  if (std::exchange(is_asking, true)) return false;
  std::unique_lock held(memory_lock_);
  const auto after = memory_.lower_bound(bytes.address + bytes.bytes);
  const host::byte_span pages =
      after != memory_.begin() ? pages_of(*std::prev(after)->second) : host::byte_span{};
  held.unlock();
  is_asking = false;
  return bytes.address < pages.address + pages.bytes;
}

void host_watch::note_gap(const std::string& what) {
  if (gaps_.insert(what).second) engine_.note_gap(what);
}

bool host_watch::is_blind() const {
  return !is_on_ || transfers_under_way_ != 0 ||
         (remembered_ >= most_remembered && engine_.work.pending() != 0);
}

bool host_watch::sees_every_poll() const { return !is_blind() && unseen_.empty(); }

void host_watch::note_thread() {
  if (only_thread_ == std::thread::id()) only_thread_ = std::this_thread::get_id();
  if (only_thread_ != std::this_thread::get_id()) engine_.checks->hosts().lose_sight();
}

void host_watch::open_pages() {
  guard_.open();
  if (is_on_) note_thread();
}

void host_watch::close_pages() {
  const work_graph& work = engine_.work;
  if (work.pending() != 0) {
    for (const auto& [address, what] : unseen_) note_gap(what);
  }
  if (!is_on_ || memory_.empty()) return;
  if (std::exchange(tasks_seen_, work.submitted()) != work.submitted()) {
    reads_.clear();
    remembered_ = 0;
    has_slept = false;
  }
  if (work.pending() == 0 && engine_.checks->is_settled()) {
    if (std::exchange(closed_for_, 0) != 0) {
      for (const auto& [address, memory] : memory_) memory->is_in_use = false;
    }
    return guard_.open();
  }
  if (is_blind() || engine_.has_waiters() || work.is_in_host_call()) {
    engine_.checks->hosts().lose_sight();
    return guard_.open();
  }

  // A kernel that has yet to run may reach anything.
  const u64 wanted = work.has_kernels() ? ~u64{0} : work.submitted();
  if (std::exchange(closed_for_, wanted) == wanted && guard_.is_closed()) return;
  std::vector<host::byte_span> pages;
  for (const auto& [address, memory] : memory_) {
    if (!work.has_kernels() && !memory->is_in_use) continue;
    const host::byte_span whole = pages_of(*memory);
    if (whole.bytes != 0) pages.push_back(whole);
  }
  guard_.close(pages);
}

u32 host_watch::see(const access& made, const host::call_stack& at) {
  analysis::host_rules& rules = engine_.checks->hosts();
  const auto [address, bytes] = made.bytes;
  const u32 site = rules.site_of(at, made.writes);
  note_thread();
  const bool is_repeat = !made.writes && engine_.work.pending() != 0 && !reads_.emplace(site, address).second;
  if (is_repeat) {
    rules.note_poll(site);
    rules.note_polled(address, bytes);
  }
  // The first read comes before the work, so that a wait shows by its second.
  if (is_repeat || std::exchange(has_slept, false) || (remembered_ + 1) % accesses_per_catch_up == 0)
    engine_.catch_up();

  if (engine_.work.pending() == 0 || rules.polls(site)) {
    rules.check(site, address, bytes);
    return site;
  }
  engine_.checks->run_host_access(site, {address, bytes, made.writes});
  if (made.writes) ++engine_.context.changes;
  if (++remembered_ == most_remembered) {
    note_gap(fmt::format("the host's own accesses after the first {} beside a kernel that could not finish",
                         most_remembered));
  }
  return site;
}

bool host_watch::open_page_if_harmless(const access& made, u32 site) {
  if (engine_.work.pending() != 0) return false;
  analysis::host_rules& rules = engine_.checks->hosts();
  const u64 address = made.bytes.address;
  const analysis::host_freedom freedom =
      rules.races_of(site) > most_races_of_site
          ? analysis::host_freedom::all
          : rules.freedom_in(address / page_bytes * page_bytes, page_bytes);
  if (freedom < (made.writes ? analysis::host_freedom::all : analysis::host_freedom::reading)) return false;
  guard_.open_page(address, freedom == analysis::host_freedom::all);
  return true;
}

bool host_watch::on_trap(host::trap& stopped) {
  // A call of the runtime may have its arguments there.
  if (fair_lock::is_held_here()) return guard_.covers(stopped.address) && (guard_.open(), true);
  if (!is_watched({stopped.address, 1})) return false;
  const host::call_stack at = host::capture_stack();
  const std::scoped_lock held(engine_.lock);
  if (!guard_.covers(stopped.address)) {
    // Another thread may have opened it meanwhile. If it faults again, that is not our doing.
    static thread_local constinit u64 tried_at = 0;
    return std::exchange(tried_at, guard_.changes()) != guard_.changes();
  }

  engine_.serve_host([&] {
    // An access that crosses into a closed page faults in its middle.
    const machine::allocation* memory = engine_.context.memory.find(stopped.address);
    const bool may_be_tail =
        stopped.address % page_bytes == 0 && (memory == nullptr || memory->address() != stopped.address);
    const access made{{stopped.address, may_be_tail ? 1 : stopped.least_bytes()}, stopped.writes()};
    if (stopped.is_string_move()) {
      for (const access& each : {access{stopped.source(), false}, access{stopped.destination(), true}}) {
        if (each.bytes.bytes != 0 && is_watched(each.bytes)) see(each, at);
      }
      guard_.open();
      stopped.move_string();
      return close_pages();
    }
    const u32 site = see(made, at);
    close_pages();
    if (!guard_.covers(stopped.address) || open_page_if_harmless(made, site)) return;
    guard_.open_for_step(stopped.address);
    stopped.step();
  });
  return true;
}

void host_watch::after_step() {
  const std::scoped_lock held(engine_.lock);
  guard_.end_step();
}

void host_watch::take_last_look() {
  if (remembered_ != 0) engine_.catch_up();
  guard_.open();
}

// A stale value often fails an assertion, whose cause should then be known.
void host_watch::before_crash() {
  if (!guard_.is_closed() || fair_lock::is_held_here()) return;
  const std::scoped_lock held(engine_.lock);
  engine_.serve_host([&] { take_last_look(); });
}

bool host_watch::before_transfer(std::span<const iovec> buffers) {
  if (fair_lock::is_held_here() ||
      std::ranges::none_of(buffers, [&](const iovec& each) { return is_watched(span_of(each)); }))
    return false;
  const std::scoped_lock held(engine_.lock);
  // Also if no page is closed now, since another thread may start work while the call blocks.
  ++transfers_under_way_;
  guard_.open();
  engine_.attend_if_needed();
  return true;
}

void host_watch::after_transfer(std::span<const iovec> buffers, std::size_t bytes_moved, bool writes) {
  const host::call_stack at = host::capture_stack();
  const std::scoped_lock held(engine_.lock);
  --transfers_under_way_;
  engine_.serve_host([&] {
    for (const iovec& each : buffers) {
      const host::byte_span used{span_of(each).address, std::min(each.iov_len, bytes_moved)};
      bytes_moved -= used.bytes;
      if (used.bytes != 0 && is_watched(used) && closed_for_ != 0) see({used, writes}, at);
    }
    close_pages();
  });
}

}  // namespace checker::device
