// Closes pages of the host's memory, so that its loads and stores there stop in a signal's handler.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <vector>

#include <ucontext.h>

namespace checker::host {

inline constexpr std::uint64_t page_bytes = 4096;

struct byte_span {
  std::uint64_t address;
  std::uint64_t bytes;
};

/// Whether another process may see any of it.
bool is_shared_mapping(byte_span bytes);

/// A load or a store that has met a closed page, and has not been made yet.
class trap {
 public:
  trap(std::uint64_t at, ucontext_t& thread) : address(at), thread_(thread) {}

  const std::uint64_t address;
  bool writes() const;
  std::uint64_t least_bytes() const;

  /// Lets that one instruction run, after which `trap_handlers::after_step` is called.
  void step();

  /// For `rep movsb` and `rep stosb`, which would take a step for each byte. The source may be empty.
  bool is_string_move() const;
  byte_span source() const;
  byte_span destination() const;
  /// In place of the instruction. Its pages must be open.
  void move_string();

 private:
  const std::uint8_t* code() const;

  ucontext_t& thread_;
};

struct trap_handlers {
  /// Returns false for a fault that is the program's own.
  std::function<bool(trap&)> on_trap;
  std::function<void()> after_step;
  /// Before a crash, an abort or a breakpoint goes on to the program's own handler. It must open the pages.
  std::function<void()> before_crash;
};

/// There is one in a process. Its caller keeps threads apart.
class page_guard {
 public:
  explicit page_guard(trap_handlers handlers);

  /// Whole pages in rising order, which the host may otherwise read and write. Others are opened.
  void close(const std::vector<byte_span>& pages);
  void open();
  /// Any thread may ask.
  bool is_closed() const { return is_closed_; }
  /// Whether the last `close` covers it.
  bool covers(std::uint64_t address) const;
  /// Counts the calls that have changed something.
  std::uint64_t changes() const { return changes_; }

  /// Until the next `close`.
  void open_page(std::uint64_t address, bool for_writes);
  /// Until this thread calls `end_step`.
  void open_for_step(std::uint64_t address);
  void end_step();

 private:
  std::vector<byte_span> closed_;
  std::atomic<bool> is_closed_ = false;
  std::uint64_t changes_ = 0;
};

}  // namespace checker::host
