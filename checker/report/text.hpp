#pragma once

#include <string>

#include "report/outcome.hpp"

namespace checker::report {

/// The findings and the refusals.
std::string problems_to_text(const outcome& result);

/// Those, what was not checked, and a last line that sums up.
std::string to_text(const outcome& result);

}  // namespace checker::report
