// What a block remembers of the flags that its threads have read.
#pragma once

#include <optional>

#include "analysis/order/history.hpp"

namespace checker::analysis {

/// A strong read that saw another thread's write. The last few explain races that a flag failed to prevent.
struct flag_read {
  record read;
  machine::ordering read_ordering;
  record write;
  std::optional<memory_scope> released_to;
};

}  // namespace checker::analysis
