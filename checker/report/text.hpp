#pragma once

#include <string>

#include "report/outcome.hpp"

namespace checker::report {

/// The findings, the refusals, and a last line that sums up.
std::string to_text(const outcome& result);

}  // namespace checker::report
