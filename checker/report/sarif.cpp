#include "report/sarif.hpp"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "report/names.hpp"
#include "report/text.hpp"

namespace checker::report {
namespace {

using nlohmann::json;

/// Brackets would make a link, and braces a placeholder.
json message(std::string_view plain) {
  std::string text;
  for (const char each : plain) {
    if (each == '[' || each == ']' || each == '\\') text += '\\';
    if (each == '{' || each == '}') text += each;
    text += each;
  }
  return {{"text", text}};
}

std::string uri_of(const std::string& file) {
  std::string uri = "file://";
  for (const unsigned char each : std::filesystem::absolute(file).lexically_normal().string()) {
    const bool is_plain =
        std::isalnum(each) != 0 || std::string_view("/-._~").find(each) != std::string::npos;
    uri += is_plain ? std::string(1, static_cast<char>(each)) : fmt::format("%{:02X}", each);
  }
  return uri;
}

bool has_file(const site& at) { return !at.lines.empty() && !at.lines[0].file.empty(); }

json place_of(const source_line& at) {
  return {{"artifactLocation", {{"uri", uri_of(at.file)}}},
          {"region", {{"startLine", std::max(at.line, 1)}}}};
}

json result_of(const finding& what, const char* level, const outcome& run) {
  const settings& chosen = run.settings;
  // The lines below a site's own are often a library's, and so on no pull request.
  // GitHub rejects a file in which a location has no place, so a site with no line borrows another's, or the program.
  const auto located = std::ranges::find_if(what.sites.rbegin(), what.sites.rend(), has_file);
  json shown{
      {"physicalLocation", place_of(located != what.sites.rend() ? located->lines[own_line_of(*located)]
                                                                 : source_line{run.program, 1, ""})}};
  const json borrowed = shown["physicalLocation"];
  json related = json::array();
  for (const site& each : what.sites) {
    json location{{"message", message(actor_text(each, what, chosen))},
                  {"logicalLocations",
                   {{{"fullyQualifiedName", each.kernel.empty() ? each.instruction : each.kernel}}}},
                  {"physicalLocation", has_file(each) ? place_of(each.lines[own_line_of(each)]) : borrowed}};
    if (related.empty() || has_file(each)) shown = location;
    location["id"] = related.size();
    related.push_back(location);
  }
  std::uint64_t count = what.count;
  for (const finding& other : what.same_cause) {
    count += other.count;
    for (const site& each : other.sites) {
      if (!has_file(each)) continue;
      related.push_back({{"id", related.size()},
                         {"message", message("with the same cause, " + actor_text(each, other, chosen))},
                         {"physicalLocation", place_of(each.lines[own_line_of(each)])}});
    }
  }
  const std::string excuse =
      what.is_note() ? fmt::format(" Harmless in this run: {}.", what.harmless_because) : "";
  const std::string harm = what.harm.summary.empty() ? "" : fmt::format(" Harm: {}.", what.harm.summary);
  const std::string fix = what.remedy.empty() ? "" : fmt::format(" Fix: {}.", what.remedy);
  return {{"ruleId", what.kind},
          {"level", level},
          {"message", message(fmt::format("{}.{}{} Replay with {}.", what.summary, excuse + harm, fix,
                                          replay_options(chosen, what.seed)))},
          {"occurrenceCount", count},
          {"locations", json::array({shown})},
          {"relatedLocations", related}};
}

json invocation_of(const outcome& result) {
  json notes = json::array();
  const auto note = [&](const char* level, const std::string& text) {
    notes.push_back({{"level", level}, {"message", message(text)}});
  };
  for (const std::string& each : result.refusals) note("error", each);
  if (!result.interruption.empty()) note("error", result.interruption);
  for (const std::string& each : result.unchecked)
    note("warning", "not checked, but computed on the CPU: " + each);
  for (const std::string& each : result.gaps) note("warning", "not checked: " + each);
  for (const std::string& each : result.failed_calls) note("note", "a call failed: " + each);
  const bool is_whole = result.refusals.empty() && result.interruption.empty() &&
                        (result.program_status == 0 || !result.findings.empty());
  return {{"executionSuccessful", is_whole},
          {"exitCode", result.exit_status()},
          {"toolExecutionNotifications", notes}};
}

}  // namespace

std::string to_sarif(const outcome& result) {
  json results = json::array(), rules = json::array();
  std::set<std::string> kinds;
  const auto add = [&](const finding& what, const char* level) {
    results.push_back(result_of(what, level, result));
    if (kinds.insert(what.kind).second) rules.push_back({{"id", what.kind}});
  };
  for (const finding& each : result.findings) add(each, "error");
  for (const finding& each : result.notes) add(each, "note");
  const json run{
      {"tool", {{"driver", {{"name", "warpwise-check"}, {"version", WARPWISE_VERSION}, {"rules", rules}}}}},
      {"invocations", json::array({invocation_of(result)})},
      {"results", results}};
  const json whole{{"$schema", "https://json.schemastore.org/sarif-2.1.0.json"},
                   {"version", "2.1.0"},
                   {"runs", json::array({run})}};
  return whole.dump(2, ' ', false, json::error_handler_t::replace) + '\n';
}

}  // namespace checker::report
