#include "ptx/source_quotes.hpp"

#include <charconv>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

#include <fmt/core.h>

namespace checker::ptx {
namespace {

constexpr std::string_view quote_mark = "\n//@ ";

/// Skips blanks, and takes a number off the front. It is 0 if there is none.
int take_number(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  int number = 0;
  const char* start = std::to_address(text.begin());
  text.remove_prefix(std::from_chars(start, std::to_address(text.end()), number).ptr - start);
  return number;
}

/// Calls `visit` with the rest of each line that has `start`.
template <class Visit>
void for_each_line_after(std::string_view start, std::string_view ptx, Visit visit) {
  for (std::size_t at = ptx.find(start); at != std::string_view::npos; at = ptx.find(start, at)) {
    at += start.size();
    visit(ptx.substr(at, ptx.find('\n', at) - at));
  }
}

std::string text_of_source(const std::string& name, const named_texts& in_memory) {
  // NVRTC puts the current folder before a name.
  for (const auto& [own_name, text] : in_memory) {
    if (name == own_name || name.ends_with('/' + own_name)) return text;
  }
  std::error_code ignored;
  std::ostringstream text;
  if (std::filesystem::is_regular_file(name, ignored)) text << std::ifstream(name, std::ios::binary).rdbuf();
  return std::move(text).str();
}

}  // namespace

std::string with_quotes(std::string ptx, const named_texts& in_memory) {
  if (ptx.find(quote_mark) != std::string::npos) return ptx;
  std::map<int, std::set<int>> used;
  // An inlined call's own line has had a directive before.
  for_each_line_after(".loc", ptx, [&](std::string_view rest) {
    const int file = take_number(rest);
    if (const int line = take_number(rest); line > 0) used[file].insert(line);
  });
  std::string added;
  for_each_line_after(".file", ptx, [&](std::string_view rest) {
    const int file = take_number(rest);
    const std::size_t first = rest.find('"'), last = rest.rfind('"');
    if (first == last || !used.contains(file)) return;
    const std::string text = text_of_source(unquote(rest.substr(first, last + 1 - first)), in_memory);
    // To a compiler, a carriage return alone ends a line too.
    for (std::size_t at = 0, line = 1; at < text.size(); ++line) {
      const std::size_t end = std::min(text.find_first_of("\r\n", at), text.size());
      if (used[file].contains(static_cast<int>(line)))
        added += fmt::format("{}{} {} {:.240}", quote_mark, file, line, text.substr(at, end - at).c_str());
      at = end + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1);
    }
  });
  return ptx + added;
}

quotes take_quotes(std::string& ptx) {
  quotes found;
  std::size_t end = ptx.size();
  // Only the last lines are ours.
  for (std::size_t at = 0; end != 0 && (at = ptx.rfind('\n', end - 1)) != std::string::npos; end = at) {
    std::string_view rest = std::string_view(ptx).substr(at, end - at);
    if (!rest.starts_with(quote_mark)) break;
    rest.remove_prefix(quote_mark.size());
    const int file = take_number(rest), line = take_number(rest);
    found[{file, line}] = rest;
  }
  ptx.resize(end);
  return found;
}

// An escape is a backslash before a character, or before three octal digits.
std::string unquote(std::string_view quoted) {
  std::string text;
  for (std::size_t i = 1; i + 1 < quoted.size(); ++i) {
    if (quoted[i] != '\\') {
      text += quoted[i];
      continue;
    }
    const std::string_view digits = quoted.substr(++i, 3);
    unsigned char code = 0;
    const char* end = std::to_address(digits.end());
    const bool octal =
        digits.size() == 3 && std::from_chars(std::to_address(digits.begin()), end, code, 8).ptr == end;
    text += octal ? static_cast<char>(code) : quoted[i];
    if (octal) i += 2;
  }
  return text;
}

}  // namespace checker::ptx
