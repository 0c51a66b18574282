// Values of which only some bits are undefined, such as a word that holds three scales and a byte of padding. To learn where an instruction
// takes those bits, it is tried with other values in them, and its results are compared.
#pragma once

#include "analysis/undefined/undefined_places.hpp"

namespace checker::analysis {

struct undefined_bits {
  /// For each of the instruction's outputs. Both are empty if no input is partly undefined.
  std::vector<undefined_state::partial_taint> outputs = {};
  std::vector<undefined_state::taint> predicates = {};
  /// The lanes all of whose results count as undefined.
  undefined_state::taint spoilt = {};
};

/// Before the instruction runs. It leaves the registers as they were.
undefined_bits follow_bits(machine::warp& w, const undefined_registers& undefined,
                           const machine::instruction& next, lane_mask lanes);

}  // namespace checker::analysis
