// For data that any thread may use at any time: in a signal's handler, inside malloc, or while the heap is closed.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <memory_resource>
#include <new>

#include <sys/mman.h>

#include "host/signal_mask.hpp"

namespace checker::host {

/// Signals are blocked while it is held, since a handler may need it too. So its holder must touch no closed page.
class signal_safe_lock {
 public:
  void lock() {
    const signal_mask mask = block_all_signals();
    while (is_locked_.test_and_set(std::memory_order_acquire)) bare_system_call(SYS_sched_yield);
    mask_of_holder_ = mask;
  }

  void unlock() {
    const signal_mask mask = mask_of_holder_;
    is_locked_.clear(std::memory_order_release);
    change_signal_mask(SIG_SETMASK, mask);
  }

 private:
  std::atomic_flag is_locked_;
  signal_mask mask_of_holder_ = 0;
};

/// Memory that comes straight from the system.
class system_memory : public std::pmr::memory_resource {
  void* do_allocate(std::size_t bytes, std::size_t) override {
    const long start =
        bare_system_call(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (start < 0) throw std::bad_alloc();
    return std::bit_cast<void*>(start);
  }
  void do_deallocate(void* start, std::size_t bytes, std::size_t) override {
    bare_system_call(SYS_munmap, start, bytes);
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

/// The one object of its type. It is not on the heap, and is never destroyed, as the program runs on while it exits.
template <class Object>
Object& lasting() {
  alignas(Object) static std::array<std::byte, sizeof(Object)> room;
  static auto* const only = new (room.data()) Object;
  return *only;
}

}  // namespace checker::host
