// The eight bytes of an mbarrier. Their layout is opaque to programs, so this one is ours.
#pragma once

#include <cstddef>
#include <cstring>

#include "machine/basics.hpp"

namespace checker::machine {

struct mbarrier {
  static constexpr u32 max_count = (1 << 20) - 1;
  static constexpr u32 max_count_in_layout_1 = (1 << 9) - 1;

  u64 phase : 1;
  u64 expected : 20;
  u64 pending : 20;
  s64 bytes_due : 22;
  /// Layout 1 has room for reports from copies. Every instruction that makes a report is refused, so none is kept.
  u64 layout : 1;

  static mbarrier read(const std::byte* memory) {
    mbarrier state;
    std::memcpy(&state, memory, sizeof state);
    return state;
  }

  void write(std::byte* memory) const { std::memcpy(memory, this, sizeof *this); }
};

static_assert(sizeof(mbarrier) == 8);

}  // namespace checker::machine
