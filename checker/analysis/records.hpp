// All that the analysis remembers of the past. Processes that share memory keep one of these between them, in the common heap.
#pragma once

#include "analysis/shadow/global_shadow.hpp"
#include "analysis/shadow/wide_ranges.hpp"
#include "analysis/undefined/unwritten_memory.hpp"
#include "analysis/values/stale_values.hpp"

namespace checker::analysis {

struct records {
  history past;
  global_shadow::parts shadow;
  wide_ranges wide;
  unwritten_memory::marks unwritten;
  stale_values::launches launches;
};

}  // namespace checker::analysis
