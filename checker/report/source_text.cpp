#include "report/source_text.hpp"

#include <filesystem>
#include <fstream>

namespace checker::report {
namespace {

constexpr std::size_t longest_text = 240;

/// Empty if the file is not on this machine.
std::string read_line(const source_line& at) {
  std::error_code ignored;
  if (at.line <= 0 || !std::filesystem::is_regular_file(at.file, ignored)) return "";
  std::ifstream file(at.file);
  std::string line;
  int number = 1;
  // To a compiler, a carriage return alone ends a line too.
  for (char next = 0; number <= at.line && file.get(next);) {
    if (next == '\n' || (next == '\r' && file.peek() != '\n')) {
      ++number;
    } else if (number == at.line) {
      line += next;
    }
  }
  return line;
}

}  // namespace

finding with_source_text(finding what) {
  constexpr const char* blanks = " \t\r";
  for (site& place : what.sites) {
    for (source_line& each : place.lines) {
      if (each.text.empty()) each.text = read_line(each);
      each.text.erase(0, each.text.find_first_not_of(blanks));
      each.text = each.text.substr(0, std::min(each.text.find_last_not_of(blanks) + 1, longest_text));
    }
  }
  return what;
}

}  // namespace checker::report
