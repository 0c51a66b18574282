#pragma once

#include <string>
#include <variant>
#include <vector>

#include "report/settings.hpp"

namespace checker::cli {

struct options {
  report::settings settings;
  /// "a" or "f" if a source file is built for a target such as sm_90a or sm_100f, and otherwise empty.
  std::string arch_suffix;
  int schedules = 1;
  /// Only on request, since runs of a program may write the same files.
  bool overlaps_schedules = false;
  /// 0 for none.
  unsigned timeout_seconds = 0;
  bool allows_unchecked = false;
  std::string json_file;
  std::string sarif_file;
  std::vector<std::string> ignored_kinds;
  std::vector<std::string> suppression_files;
  bool shows_vendor_races = false;
  bool shows_harm = false;
  std::string new_suppressions_file;
  /// A program and its arguments, or a source file and nvcc's flags.
  std::vector<std::string> command;
};

/// The options, or the exit status once help or an error has been printed.
std::variant<options, int> parse_options(int argc, char** argv);

}  // namespace checker::cli
