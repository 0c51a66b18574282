#pragma once

#include <istream>
#include <string>

#include "report/outcome.hpp"

namespace checker::report {

/// Fields may be added within a version. None is removed, or changes its meaning.
inline constexpr int json_format_version = 1;

/// The report that --json writes.
std::string to_json(const outcome& result);
/// Whether the text is what --json or --sarif writes.
bool is_our_report(std::istream& text);

/// For the run's folder.
std::string to_line(const finding& what);
std::string to_line(const settings& chosen);
finding finding_from_line(const std::string& line);
settings settings_from_line(const std::string& line);

}  // namespace checker::report
