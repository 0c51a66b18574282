// The 16 bytes that answer `clusterlaunchcontrol.try_cancel`. Their layout is opaque to programs, so this one is ours.
#pragma once

#include "machine/basics.hpp"

namespace checker::machine {

struct cancel_answer {
  /// Any other value means that the bytes are no answer, as when they are read too early.
  enum class outcomes : u32 { succeeded = 0xc1c0'600d, failed = 0xc1c0'fa11 };

  /// Of the cluster that will never start.
  extent first_block{};
  outcomes outcome = outcomes::failed;

  bool has_succeeded() const { return outcome == outcomes::succeeded; }
};

static_assert(sizeof(cancel_answer) == 16);

}  // namespace checker::machine
