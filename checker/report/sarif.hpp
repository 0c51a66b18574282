// SARIF 2.1.0, from which GitHub and others show findings on a pull request.
#pragma once

#include <string>

#include "report/outcome.hpp"

namespace checker::report {

std::string to_sarif(const outcome& result);

}  // namespace checker::report
