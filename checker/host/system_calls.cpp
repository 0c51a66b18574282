#include "host/system_calls.hpp"

#include <bit>
#include <cerrno>
#include <tuple>

#include <linux/futex.h>
#include <pthread.h>

#include "host/absence.hpp"
#include "host/mappings.hpp"
#include "host/page_guard.hpp"
#include "host/signal_handlers.hpp"
#include "host/system_buffers.hpp"

namespace checker::host {
namespace {

constexpr timespec pause_of_futex{0, 200'000};

constinit const transfer_listener* told_of_transfers = nullptr;
constinit std::atomic<int> calls_with_holds = 0;
constinit std::atomic<bool> has_io_ring = false;
/// See `make_exec`.
constinit std::atomic<bool> may_hold_for_exec = false;

/// The pages that one system call holds open. It has no destructor: see `system_call::maker`.
struct call_holds {
  bool has_pages = false;
  bool has_watched_bytes = false;

  std::uint64_t holder() const { return std::bit_cast<std::uint64_t>(this); }

  void add(byte_span bytes) {
    page_guard& guard = page_guard::instance();
    if (!guard.hold(holder(), bytes)) return;
    has_pages = true;
    // A call that holds all memory may have come from inside malloc.
    if (has_watched_bytes || bytes.address == 0 || !guard.watches(bytes)) return;
    has_watched_bytes = true;
    ++calls_with_holds;
    told_of_transfers->before_hold();
  }

  void release() const {
    if (has_pages) page_guard::instance().release(holder());
    if (has_watched_bytes) --calls_with_holds;
  }
};

bool is_futex_wait(const system_call& call) {
  const int command = static_cast<int>(call.arguments[1]) & FUTEX_CMD_MASK;
  return call.number == SYS_futex && (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET);
}

/// Holding the page would hide it from us for as long as the thread sleeps. But a futex may always wake for no reason,
/// after which the caller looks at its word again.
long wait_briefly(const system_call& call) {
  bare_system_call(SYS_nanosleep, &pause_of_futex);
  const auto operation = static_cast<int>(call.arguments[1]);
  const auto* deadline = std::bit_cast<const timespec*>(call.arguments[3]);
  if (deadline == nullptr || (operation & FUTEX_CMD_MASK) != FUTEX_WAIT_BITSET) return 0;
  timespec now{};
  clock_gettime((operation & FUTEX_CLOCK_REALTIME) != 0 ? CLOCK_REALTIME : CLOCK_MONOTONIC, &now);
  return std::tie(now.tv_sec, now.tv_nsec) < std::tie(deadline->tv_sec, deadline->tv_nsec) ? 0 : -ETIMEDOUT;
}

/// For a call that has failed with EFAULT, and of which we do not know the buffers.
long make_again(const system_call& call, call_holds& holds) {
  page_guard& guard = page_guard::instance();
  if (is_futex_wait(call) && guard.watches_pages_of({static_cast<std::uint64_t>(call.arguments[0]), 1}))
    return wait_briefly(call);
  for (const std::uint64_t each : call.arguments) {
    if (!guard.watches_pages_of({each, page_bytes})) continue;
    holds.add({each, 1});
    holds.has_pages = guard.hold(holds.holder(), {each, page_bytes}) || holds.has_pages;
  }
  if (holds.has_pages) {
    if (const long result = call.make(); result != -EFAULT) return result;
  }
  holds.add(all_memory);
  return call.make();
}

std::uint64_t holder_of_exec() { return pthread_self() + 1; }

/// After a vfork, an exec that succeeds leaves its hold behind in the parent, whose thread ends it at its next call.
long make_exec(const system_call& call) {
  if (const long result = call.make(); result != -EFAULT) return result;
  page_guard::instance().hold(holder_of_exec(), all_memory);
  may_hold_for_exec = true;
  return call.make();
}

long make_with_holds(const system_call& call) {
  call_holds holds;
  const auto hold = [](void* to, byte_span bytes, buffer_use) { static_cast<call_holds*>(to)->add(bytes); };
  for_each_buffer(call, std::nullopt, hold, &holds);
  long result = call.make();
  if (result == -EFAULT) result = make_again(call, holds);
  holds.release();
  const auto tell = [](void*, byte_span bytes, buffer_use use) {
    if (page_guard::instance().watches(bytes))
      told_of_transfers->after_transfer(bytes, use == buffer_use::target);
  };
  if (holds.has_watched_bytes && result > 0) for_each_buffer(call, result, tell, nullptr);
  return result;
}

long make_pause(const system_call& call, long duration) {
  absence::before_pause();
  const long result = make_with_holds(call);
  absence::after_pause(result == 0 && duration != 0 ? *std::bit_cast<const timespec*>(duration) : timespec{});
  return result;
}

long make_beside_closed_pages(const system_call& call) {
  if (call.number == SYS_rt_sigaction) {
    if (const std::optional<long> result = change_programs_action(call)) return *result;
  }
  if (call.number == SYS_io_uring_setup) has_io_ring = true;
  if (!page_guard::instance().has_pages()) return call.make();
  if (may_hold_for_exec) page_guard::instance().release(holder_of_exec());
  switch (call.number) {
    case SYS_execve: return make_exec(call);
    case SYS_sched_yield: return make_pause(call, 0);
    case SYS_nanosleep: return make_pause(call, call.arguments[0]);
    case SYS_clock_nanosleep: return make_pause(call, call.arguments[2]);
    default: return make_with_holds(call);
  }
}

long on_system_call(const system_call& call) {
  const long result = make_beside_closed_pages(call);
  follow_mappings(call, result);
  return result;
}

}  // namespace

void intercept_system_calls(const transfer_listener& listener) {
  told_of_transfers = &listener;
  warpwise_system_hooks.on_system_call = on_system_call;
}

bool is_held_by_system_call() { return calls_with_holds != 0; }
bool has_set_up_io_ring() { return has_io_ring; }

}  // namespace checker::host
