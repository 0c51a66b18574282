#pragma once

#include "machine/code/program.hpp"

namespace checker::machine {

/// Where a block-scaled `mma` finds the scales of one factor. Each row's are neighbouring bytes of one lane's register.
struct register_scales {
  reg holder;
  /// 16 for A, and 8 for B.
  int rows;
  int scales_in_row;
  int first_byte;
  /// Of each four lanes, the one that has the scales of a row among the first eight. The next has those of the row eight further on.
  int lane_in_quad;

  int lane_of(int row) const { return row % 8 * 4 + lane_in_quad + row / 8; }
  u64 used_bits() const { return low_bits(8 * scales_in_row) << 8 * first_byte; }
};

}  // namespace checker::machine
