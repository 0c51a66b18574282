// Whether memory of the program's own is still there.
#pragma once

#include <functional>
#include <optional>

#include "host/call_stack.hpp"
#include "host/span_set.hpp"

namespace checker::host {

/// Learns when the program gives the memory at an address to the C library's `free`, `realloc` or `munmap`.
class heap_lifetime {
 public:
  /// `on_end` is called on the thread that frees the memory.
  explicit heap_lifetime(std::uint64_t address, std::function<void()> on_end = [] {});
  heap_lifetime(const heap_lifetime&) = delete;
  heap_lifetime& operator=(const heap_lifetime&) = delete;
  ~heap_lifetime();

  /// Nothing while the memory is there.
  std::optional<call_stack> freed_at() const;

 private:
  static void on_release(const void* start, std::size_t bytes);

  std::uint64_t address_;
  std::function<void()> on_end_;
  std::optional<call_stack> freed_at_;
};

/// The call of a function whose frame holds an address, if that is on the calling thread's stack.
class stack_lifetime {
 public:
  explicit stack_lifetime(std::uint64_t address);

  bool is_on_stack() const { return at_first_.holder.has_value(); }
  /// Only the same thread can tell. On any other, it is false.
  bool has_returned() const;

 private:
  struct frame {
    std::uintptr_t end = 0;
    std::uintptr_t function = 0;
    std::uintptr_t return_address = 0;
  };

  struct search {
    std::optional<frame> holder;
    /// Where the outermost frame is, which tells one stack from another.
    std::uintptr_t base = 0;
  };

  static search find_frame(std::uint64_t address);

  std::uint64_t address_;
  search at_first_;
};

}  // namespace checker::host
