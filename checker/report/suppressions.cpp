#include "report/suppressions.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <regex>
#include <sstream>

#include <fmt/format.h>

#include "report/kinds.hpp"
#include "report/names.hpp"

namespace checker::report {
namespace {

constexpr std::string_view blanks = " \t";
constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

/// A lambda's name has a # too, as in "{lambda(int)#1}".
std::string_view without_comment(std::string_view line) {
  std::size_t mark = line.find('#');
  while (mark != std::string_view::npos && mark != 0 && line[mark - 1] != ' ' && line[mark - 1] != '\t' &&
         line.find_first_of("0123456789*", mark) == mark + 1)
    mark = line.find('#', mark + 1);
  return line.substr(0, mark);
}

/// Not fnmatch, to which the brackets in a C++ name would mean something.
bool matches(std::string_view pattern, std::string_view name) {
  const std::size_t first_star = pattern.find('*');
  if (first_star == std::string_view::npos) return pattern == name;
  if (!name.starts_with(pattern.substr(0, first_star))) return false;
  name.remove_prefix(first_star);
  pattern.remove_prefix(first_star + 1);
  for (std::size_t star = 0; (star = pattern.find('*')) != std::string_view::npos;
       pattern.remove_prefix(star + 1)) {
    const std::size_t found = name.find(pattern.substr(0, star));
    if (found == std::string_view::npos) return false;
    name.remove_prefix(found + star);
  }
  return name.ends_with(pattern);
}

/// Makes "f(const int *, int)" as people type it the same as the compiler's "f(int const*, int)".
std::string respelled(std::string_view name) {
  static const std::regex runs(R"([ \t]+)"), around_marks(R"( ?([(<,]) ?| ([*&)>]))"),
      leading_const(R"(([(<,])const ([\w: ]+)(?=[*&]))");
  const std::string tight =
      std::regex_replace(std::regex_replace(std::string(name), runs, " "), around_marks, "$1$2");
  return std::regex_replace(tight, leading_const, "$1$2 const");
}

bool names(const std::string& pattern, const std::string& function) {
  const auto [short_name, parameters] = split_name(function);
  if (matches(pattern, function) || matches(pattern, short_name)) return true;
  if (pattern.find_first_of("(<") == std::string::npos) return false;
  const std::string typed = respelled(pattern);
  return matches(typed, respelled(function)) ||
         matches(typed, respelled(short_name + std::string(parameters)));
}

bool rule_covers(const suppression& rule, const finding& what) {
  const auto is_named = [&](const std::string& name) { return names(rule.function, name); };
  const auto is_inside = [&](const site& at) {
    return is_named(at.kernel.empty() ? at.instruction : at.kernel) ||
           std::ranges::any_of(at.lines, is_named, &source_line::function);
  };
  const auto is_of_one_call = [&](const site& at) {
    return is_inside(at) && at.device == what.sites[0].device && at.stream == what.sites[0].stream;
  };
  if (what.fatal || rule.kind != what.kind) return false;
  return rule.vendors_shape == race_shape::other
             ? std::ranges::any_of(what.sites, is_inside)
             : rule.vendors_shape == what.shape && std::ranges::all_of(what.sites, is_of_one_call);
}

/// A kernel's if there is one, else a host function's, else a call's of the runtime.
std::string narrowest_name_in(const finding& what) {
  const site& at =
      *std::ranges::max_element(what.sites.rbegin(), what.sites.rend(), {}, [](const site& each) {
        return std::tuple(!each.kernel.empty(), !each.lines.empty(), each.instruction != host_thread);
      });
  if (!at.kernel.empty()) return split_name(at.kernel).short_name;
  return at.lines.empty() ? at.instruction : split_name(at.lines[0].function).short_name;
}

std::string read_text(const std::string& file) {
  std::ifstream in(file, std::ios::binary);
  if (!in || std::filesystem::is_directory(file)) throw std::runtime_error("cannot read " + file);
  std::ostringstream text;
  text << in.rdbuf();
  return text.str();
}

}  // namespace

void suppressions::read(const std::string& file) {
  const std::string whole = read_text(file);
  if (whole.find('\0') != std::string::npos)
    throw std::runtime_error(file + ":1: this is not UTF-8 text; save it as UTF-8");
  std::string_view rest = whole;
  if (rest.starts_with(byte_order_mark)) rest.remove_prefix(byte_order_mark.size());
  for (int number = 1; !rest.empty(); ++number) {
    const std::size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
    const std::string_view line = trimmed(without_comment(rest.substr(0, end)));
    rest.remove_prefix(std::min(end + (rest.substr(end).starts_with("\r\n") ? 2 : 1), rest.size()));
    if (line.empty()) continue;

    const std::string_view kind = line.substr(0, line.find_first_of(blanks));
    const std::string_view function = trimmed(line.substr(kind.size()));
    if (std::ranges::count(kind::all, kind) == 0) {
      throw std::runtime_error(fmt::format("{}:{}: '{}' is no kind that can be suppressed; those are {}",
                                           file, number, kind, fmt::join(kind::all, ", ")));
    }
    if (function.empty())
      throw std::runtime_error(
          fmt::format("{}:{}: a function's name, or *, must follow the kind", file, number));
    rules_.push_back(
        {std::string(kind), std::string(function), race_shape::other, fmt::format("{}:{}", file, number)});
  }
}

bool suppressions::covers(const finding& what) const {
  return std::ranges::any_of(rules_, [&](const suppression& rule) { return rule_covers(rule, what); });
}

std::vector<std::string> suppressions::unused_by(const std::vector<finding>& findings) const {
  std::vector<std::string> unused;
  for (const suppression& rule : rules_) {
    const auto is_covered = [&](const finding& each) { return rule_covers(rule, each); };
    if (!rule.origin.empty() && std::ranges::none_of(findings, is_covered))
      unused.push_back(fmt::format("{}: {} {}", rule.origin, rule.kind, rule.function));
  }
  return unused;
}

void suppressions::add_known_vendor_races() {
  const auto add = [&](std::string_view kind, const char* function, race_shape shape) {
    rules_.push_back({std::string(kind), function, shape});
  };
  add(kind::data_race, "cooperative_groups::*::multi_warp_collectives_helper",
      race_shape::equal_shared_stores);
  add(kind::data_race, "*", race_shape::triton_copies);
  add(kind::missing_proxy_fence, "*", race_shape::triton_tensor_address);
  add(kind::data_race, "cub::*::DeviceMergeSort*Kernel", race_shape::read_before_wait);
  add(kind::barrier_misuse, "cub::*::DeviceScanKernel", race_shape::unreleased_init);
  add(kind::non_coherent_load, "*thrust::*::__unique::UniqueAgent<*", race_shape::overwritten_input);
}

void add_suppressions(const std::string& file, const std::vector<finding>& findings) {
  for (const finding& each : findings) {
    add_suppressions(file, each.same_cause);
    suppressions known;
    known.read(file);
    if (each.fatal || known.covers(each)) continue;
    const std::string old = read_text(file);
    std::ofstream out(file, std::ios::app);
    out << (old.empty() || old.ends_with('\n') ? "" : "\n") << each.kind << ' ' << narrowest_name_in(each)
        << '\n';
    if (!out.flush()) throw std::runtime_error("cannot write " + file);
  }
}

}  // namespace checker::report
