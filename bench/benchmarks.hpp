#pragma once

#include "results.hpp"

// Each benchmark verifies every output that it times, and throws if one is wrong.
namespace bench {

void gather_rows(results& table);
void scatter_rows(results& table);

}  // namespace bench
