#pragma once

#include <warpwise/kernels/integers.cuh>

namespace warpwise {

/// Which of the experts' rows hold a token.
struct valid_rows {
  matrix<const int> places;  ///< The rows, if they are listed.
  const_integers counts;     ///< Otherwise how many rows of each expert are valid.
  int experts = 0;           ///< How many counts there are.
  bool is_listed;            ///< Whether the places were given.

  /// The rows that `moe_align` gave out. A place outside the rows is skipped, and no row may be named twice.
  template <class Index>
  valid_rows(const matrix<Index>& listed) : places(listed), is_listed(true) {}

  /// The experts have runs of equal length, and the first `counts[e]` rows of run e are valid. The counts are in device memory.
  /// A count that is too large stands for the whole run.
  valid_rows(const_integers counts_of_experts, int expert_count)
      : counts(counts_of_experts), experts(expert_count), is_listed(false) {}
};

}  // namespace warpwise
