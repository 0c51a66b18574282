// --show-harm. It runs the program again with each finding forced to go wrong, and compares what comes of that with the usual run.
#pragma once

#include "cli/options.hpp"
#include "report/outcome.hpp"

namespace checker::cli {

/// Gives each finding its `harm`. `command` is what runs, which for a source file is not what the user named.
void show_harm(const std::vector<std::string>& command, const options& chosen, report::outcome& result);

}  // namespace checker::cli
