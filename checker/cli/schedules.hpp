#pragma once

#include "cli/options.hpp"
#include "report/outcome.hpp"

namespace checker::cli {

/// Runs the command once for each schedule, up to the first that fails, and adds what they find to `result`. What
/// is printed and found is the same however many run at once.
void run_schedules(const std::vector<std::string>& command, const options& chosen, report::outcome& result);

}  // namespace checker::cli
