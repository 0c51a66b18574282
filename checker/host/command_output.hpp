#pragma once

#include <string>
#include <vector>

namespace checker::host {

/// Runs a tool, and returns its output and its errors. Empty if it cannot be run.
std::string output_of(std::vector<std::string> command);

}  // namespace checker::host
