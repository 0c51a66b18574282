#include "host/lifetime.hpp"

#include <array>
#include <atomic>
#include <bit>
#include <mutex>
#include <set>

#include <pthread.h>
#include <unwind.h>

#include "host/signal_safe.hpp"
#include "host/system_hooks.hpp"

namespace checker::host {
namespace {

/// Freeing more pages than this is rare enough to be worth the lock.
constexpr std::uint64_t most_pages_filtered = 64;

struct followed_memory {
  /// Its holder frees memory too.
  std::recursive_mutex lock;
  std::set<std::pair<std::uint64_t, heap_lifetime*>> by_address;
  /// How many addresses are on each page, by a hash of the page. It spares most calls of `free` the lock.
  std::array<std::atomic<unsigned>, 4096> counts{};

  std::atomic<unsigned>& count_of(std::uint64_t address) {
    return counts[address / page_bytes % counts.size()];
  }

  bool may_be_in(byte_span bytes) {
    const byte_span pages = pages_around(bytes);
    if (pages.bytes > most_pages_filtered * page_bytes) return true;
    for (std::uint64_t page = pages.address; page < pages.end(); page += page_bytes) {
      if (count_of(page).load(std::memory_order_relaxed) != 0) return true;
    }
    return false;
  }
};

followed_memory& followed() {
  // A thread that held the lock does not exist in the child of a fork.
  [[maybe_unused]] static const int once =
      pthread_atfork(nullptr, nullptr, [] { new (&lasting<followed_memory>()) followed_memory; });
  return lasting<followed_memory>();
}

}  // namespace

heap_lifetime::heap_lifetime(std::uint64_t address, std::function<void()> on_end)
    : address_(address), on_end_(std::move(on_end)) {
  const std::scoped_lock held(followed().lock);
  followed().by_address.emplace(address, this);
  ++followed().count_of(address);
  warpwise_system_hooks.on_release = on_release;
}

heap_lifetime::~heap_lifetime() {
  const std::scoped_lock held(followed().lock);
  if (followed().by_address.extract({address_, this})) --followed().count_of(address_);
  if (followed().by_address.empty()) warpwise_system_hooks.on_release = nullptr;
}

std::optional<call_stack> heap_lifetime::freed_at() const {
  const std::scoped_lock held(followed().lock);
  return freed_at_;
}

void heap_lifetime::on_release(const void* start, std::size_t bytes) {
  const byte_span released{std::bit_cast<std::uint64_t>(start), bytes};
  followed_memory& all = followed();
  if (!all.may_be_in(released)) return;
  const std::scoped_lock held(all.lock);
  while (true) {
    const auto found = all.by_address.lower_bound({released.address, nullptr});
    if (found == all.by_address.end() || !released.contains(found->first)) return;
    heap_lifetime& ended = *all.by_address.extract(found).value().second;
    --all.count_of(ended.address_);
    ended.freed_at_ = capture_stack();
    ended.on_end_();
  }
}

stack_lifetime::stack_lifetime(std::uint64_t address) : address_(address), at_first_(find_frame(address)) {}

stack_lifetime::search stack_lifetime::find_frame(std::uint64_t address) {
  struct walk {
    std::uint64_t address;
    search found = {};
    std::uintptr_t callee = 0;
  } state{address};
  const auto visit = [](_Unwind_Context* caller, void* context) {
    walk& so_far = *static_cast<walk*>(context);
    // The caller's stack pointer, where the frame of its callee ends.
    const std::uintptr_t end = _Unwind_GetCFA(caller);
    if (so_far.found.base != 0 && between(so_far.found.base, end).contains(so_far.address))
      so_far.found.holder = {end, so_far.callee, _Unwind_GetIP(caller)};
    so_far.found.base = end;
    so_far.callee = _Unwind_GetRegionStart(caller);
    return _URC_NO_REASON;
  };
  _Unwind_Backtrace(visit, &state);
  return state.found;
}

bool stack_lifetime::has_returned() const {
  if (!at_first_.holder) return false;
  const search now = find_frame(address_);
  if (now.base != at_first_.base) return false;
  // A compiler may split a function in two, and a function that is called again has its variables where they were.
  const frame& first = *at_first_.holder;
  return !now.holder || now.holder->end != first.end ||
         (now.holder->function != first.function && now.holder->return_address != first.return_address);
}

}  // namespace checker::host
