#pragma once

#include <cstdint>

#include <ucontext.h>

#include "host/span_set.hpp"

namespace checker::host {

/// A load or a store that has met a closed page, and has not been made yet.
class trap {
 public:
  trap(std::uint64_t at, ucontext_t& thread) : address(at), thread_(thread) {}

  const std::uint64_t address;
  bool writes() const;
  bool fetches_code() const;
  std::uint64_t least_bytes() const;

  /// A hash of the thread's registers and the top of its stack. Only a loop that does nothing but wait repeats it.
  std::uint64_t state_of_thread() const;

  /// For `rep movsb` and `rep stosb`, which would take a step for each byte. The source may be empty.
  bool is_string_move() const;
  byte_span source() const;
  byte_span destination() const;

  /// Lets this one instruction through, and leaves its pages closed.
  void let_through();
  /// For the SIGTRAP that follows.
  static void end_step(ucontext_t& thread);

 private:
  const std::uint8_t* code() const;
  void move_string();

  ucontext_t& thread_;
};

}  // namespace checker::host
