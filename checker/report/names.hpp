// The parts of a demangled function name, and the line of a site that its author cares about.
#pragma once

#include <algorithm>
#include <charconv>
#include <string>
#include <string_view>

#include "report/finding.hpp"

namespace checker::report {

struct name_parts {
  /// "ns::f" of "void ns::f<int>(int*)", which survives a change of arguments.
  std::string short_name;
  std::string_view parameters;
};

inline name_parts split_name(std::string_view name) {
  constexpr std::string_view unnamed = "(anonymous namespace)::";
  std::string result;
  for (int depth = 0; !name.empty() && (depth != 0 || name[0] != '(' || name.starts_with(unnamed));) {
    const char next = name[0];
    const bool is_unnamed = name.starts_with(unnamed);
    name.remove_prefix(is_unnamed ? unnamed.size() : 1);
    depth += next == '<' ? 1 : 0;
    if (depth == 0 && !is_unnamed) result += next;
    if (depth == 0 && next == ' ') result.clear();
    depth -= next == '>' && depth > 0 ? 1 : 0;
  }
  return {result, name};
}

/// For a reader. The name of one of CUTLASS's kernels has thousands of characters, which is even too long for the demangler.
inline std::string readable_name(std::string_view name) {
  constexpr std::size_t longest = 400;
  if (name.size() <= longest) return std::string(name);
  if (!name.starts_with("_Z")) return split_name(name).short_name + "<...>";
  // Up to its template's arguments, a mangled name gives the length and the text of each part.
  std::string_view rest = name.substr(name.starts_with("_ZN") ? 3 : 2);
  std::string parts;
  for (std::size_t length = 0;; rest.remove_prefix(length)) {
    const auto [end, error] = std::from_chars(rest.begin(), rest.end(), length);
    rest = {end, rest.end()};
    if (error != std::errc() || length > rest.size()) break;
    if (!rest.starts_with("_GLOBAL__N"))
      parts.append(parts.empty() ? "" : "::").append(rest.substr(0, length));
  }
  return parts.empty() ? std::string(name) : parts + "<...>";
}

/// The place among a site's lines of the program's own. That is the first, unless a library's kernel calls a functor or lambda of the
/// program's. A file counts as the library's if it lies in a folder that is named like the kernel's namespace.
inline std::size_t own_line_of(const site& at) {
  const std::string kernel = split_name(at.kernel).short_name;
  const std::size_t namespace_end = kernel.find("::");
  if (namespace_end == std::string::npos) return 0;
  const std::string folder = "/" + kernel.substr(0, namespace_end) + "/";
  const auto is_librarys = [&](const source_line& each) {
    const std::size_t headers = each.file.rfind("include/");
    return headers != std::string::npos && each.file.find(folder, headers) != std::string::npos;
  };
  const auto outside = std::ranges::find_if_not(at.lines, is_librarys);
  const bool is_callback =
      outside != at.lines.end() && outside->function.find("::operator()") != std::string::npos;
  return is_callback ? static_cast<std::size_t>(outside - at.lines.begin()) : 0;
}

}  // namespace checker::report
