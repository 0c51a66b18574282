// One warp's loads from tensor memory that it has neither waited for nor used, and the registers whose values come from them.
#pragma once

#include "machine/tensor/tensor_events.hpp"
#include "machine/warp.hpp"

namespace checker::analysis {

class open_tensor_loads {
 public:
  void open(const machine::warp& w, machine::u32 time, const machine::tensor_move_event& move);
  void close_all() { open_.reset(); }
  bool empty() const { return open_.none(); }

  /// Follows their values through an instruction. Returns the times of the loads that it uses, which are then no longer open.
  std::vector<machine::u32> follow(const machine::instruction& next);

 private:
  /// A warp that loads each column by itself has this many. A load beyond them is never taken as used.
  static constexpr std::size_t most = machine::tensor_columns;
  /// A bit for each load.
  using load_set = std::bitset<most>;

  std::optional<std::size_t> take_bit();

  load_set open_;
  /// Bits are given out in turn, so that the registers need to be cleared of old ones only once in a round.
  std::size_t next_bit_ = 0;
  std::vector<machine::u32> times_;
  /// By register.
  std::vector<load_set> sources_;
};

}  // namespace checker::analysis
