#pragma once

#include <filesystem>

#include "cli/options.hpp"
#include "report/outcome.hpp"

namespace checker::cli {

/// Runs the command once for each schedule, up to the first that fails, and adds what they find to `result`. What
/// is printed and found is the same however many run at once.
void run_schedules(const std::vector<std::string>& command, const options& chosen, report::outcome& result);

/// One more run, which prints nothing and adds to no report.
struct quiet_run {
  report::outcome result;
  /// A file that holds what it printed to its standard output.
  std::filesystem::path output;
};

/// `name` names its output, in the scratch folder.
quiet_run run_quietly(const std::vector<std::string>& command, const report::settings& settings,
                      const std::string& name);

}  // namespace checker::cli
