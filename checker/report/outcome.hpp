#pragma once

#include <set>
#include <string>
#include <vector>

#include "report/finding.hpp"
#include "report/suppressions.hpp"

namespace checker::report {

/// All that came of one command.
struct outcome {
  report::settings settings;
  /// The program or the source file that the command names.
  std::string program;
  int schedules = 0;
  std::uint64_t launched_kernels = 0;
  /// Those that ran to the end, and those of them that were checked.
  std::uint64_t kernels = 0;
  std::uint64_t checked_kernels = 0;
  /// Until `sort_out`, the notes are among the findings.
  std::vector<finding> findings;
  std::vector<finding> notes;
  std::uint64_t suppressed = 0;
  std::vector<std::string> unused_suppressions;
  std::vector<std::string> refusals;
  /// What the host computed in place of a kernel.
  std::set<std::string> unchecked;
  /// What else went unchecked.
  std::set<std::string> gaps;
  /// The calls of the runtime and the driver that returned an error.
  std::set<std::string> failed_calls;
  /// What the launched kernels were compiled for: 75 for compute_75.
  std::set<int> ptx_targets;
  bool has_forced = false;
  int program_status = 0;
  /// What stopped the run early, and how far it had got; or empty.
  std::string interruption;
  std::vector<std::string> running_kernels;
  int interrupted_status = 0;

  /// Keeps one finding for each kind and set of source lines, and counts the others.
  void add(finding fresh);
  /// Once all are added, it drops those that are suppressed, sets the notes apart, and leaves one finding for each cause.
  void sort_out(const suppressions& known);
  void refuse(std::string message);

  int exit_status() const;
};

}  // namespace checker::report
