// Which threads an instruction's guard may let through, as far as their indices alone decide that.
#pragma once

#include "machine/code/flow_graph.hpp"

namespace checker::machine {

/// The lanes of each warp, in a block of one dimension.
using block_lanes = std::array<lane_mask, 32>;

class thread_guards {
 public:
  explicit thread_guards(const flow_graph& flow);

  /// It errs towards more threads.
  block_lanes may_run(const instruction& at);

  /// For an operand that is known to be the same in every thread.
  std::optional<u32> constant_in(const ptx::operand& operand);

 private:
  /// For each thread, 32 bits, or `unknown`.
  using values = std::vector<s64>;

  values values_of(const ptx::operand& operand, int depth);
  values result_of(const ptx::instruction& source, int depth);

  /// By the number of a PTX register. Null if several instructions write it.
  std::map<u32, const ptx::instruction*> definitions_;
  std::map<u32, values> known_;
};

}  // namespace checker::machine
