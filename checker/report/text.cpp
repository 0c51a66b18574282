#include "report/text.hpp"

#include <algorithm>
#include <cctype>

#include <fmt/format.h>

#include "report/names.hpp"

namespace checker::report {
namespace {

constexpr std::string_view prefix = "warpwise-check: ";
constexpr std::size_t most_sites = 12;

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string index_text(const std::array<std::uint32_t, 3>& index) {
  return index[1] == 0 && index[2] == 0 ? std::to_string(index[0])
                                        : fmt::format("({})", fmt::join(index, ", "));
}

/// A control character in a user's file or name would be a command to the terminal.
std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char each) { return std::iscntrl(each) != 0; }, ' ');
  return text;
}

std::string quoted_source(const source_line& at) {
  return at.text.empty() ? "" : fmt::format("        | {:.160}\n", printable(at.text));
}

/// What tells it from the finding's other sites.
std::string submission_text(const site& at, const finding& what, const settings& chosen) {
  if (at.instruction == host_thread) return at.process.empty() ? "" : fmt::format(" ({})", at.process);
  std::vector<std::string> parts;
  if (!at.process.empty()) parts.push_back(at.process);
  if (chosen.devices > 1) parts.push_back(fmt::format("device {}", at.device));
  const auto is_elsewhere = [&](const site& other) {
    return other.instruction == host_thread || static_cast<const submission&>(other) != at;
  };
  if (std::ranges::any_of(what.sites, is_elsewhere)) {
    parts.push_back(at.stream == 0 ? "default stream" : fmt::format("stream {}", at.stream));
    if (at.launch != 0) parts.push_back(fmt::format("launch {}", at.launch));
  }
  return parts.empty() ? "" : fmt::format(" ({})", fmt::join(parts, ", "));
}

std::string site_text(const site& at, const finding& what, const settings& chosen) {
  std::string text = fmt::format("  {}\n", actor_text(at, what, chosen));
  const std::size_t own = own_line_of(at);
  if (own == 0 && !at.kernel.empty())
    text += fmt::format("    in {}, with {}\n", readable_name(at.kernel), at.instruction);
  for (std::size_t i = own; i < at.lines.size(); ++i) {
    const source_line& each = at.lines[i];
    text += fmt::format("    {} {}:{}\n", i == own ? "at" : "  through", printable(each.file), each.line);
    if (i == own || i + 1 == at.lines.size()) text += quoted_source(each);
  }
  // A library's kernel has template arguments that mean nothing to the author of the functor.
  if (own != 0) text += fmt::format("    in {}, with {}\n", split_name(at.kernel).short_name, at.instruction);
  if (!at.lines.empty() || (at.kernel.empty() && at.instruction != host_thread)) return text;
  return text + fmt::format("    (build with {} to see the line)\n", at.kernel.empty() ? "-g" : "-lineinfo");
}

std::string short_place_of(const site& at) {
  if (at.lines.empty()) return at.instruction;
  const source_line& own = at.lines[own_line_of(at)];
  return fmt::format("{}:{}", printable(own.file), own.line);
}

std::string places_of(const finding& what) {
  std::vector<std::string> places;
  std::ranges::transform(what.sites, std::back_inserter(places), short_place_of);
  return fmt::format("{}", fmt::join(places, " and "));
}

std::string same_cause_text(const finding& what) {
  std::vector<std::string> places;
  for (const finding& each : what.same_cause) {
    const std::string here = places_of(each);
    if (here != places_of(what) && std::ranges::count(places, here) == 0) places.push_back(here);
  }
  std::string text = places.empty() ? "" : "  the same cause also shows at\n";
  for (std::size_t i = 0; i < std::min(places.size(), most_sites); ++i)
    text += fmt::format("    {}\n", places[i]);
  if (places.size() > most_sites)
    text += fmt::format("    and {} more, which --json lists\n", places.size() - most_sites);
  return text;
}

std::string finding_text(const finding& what, const settings& chosen) {
  std::string text = fmt::format("{}{}{}: {}\n", prefix, what.is_note() && !chosen.is_strict ? "note: " : "",
                                 what.kind, what.summary);
  for (std::size_t i = 0; i < std::min(what.sites.size(), most_sites); ++i)
    text += site_text(what.sites[i], what, chosen);
  if (what.sites.size() > most_sites)
    text += fmt::format("  and {} more, which --json lists\n", what.sites.size() - most_sites);
  text += same_cause_text(what);
  if (what.is_note()) text += fmt::format("  harmless in this run: {}\n", what.harmless_because);
  if (!what.harm.summary.empty()) text += fmt::format("  harm: {}\n", printable(what.harm.summary));
  if (what.harm.is_shown) text += fmt::format("    see it with: {}\n", printable(what.harm.replay));
  std::uint64_t count = what.count;
  for (const finding& each : what.same_cause) count += each.count;
  if (!what.remedy.empty()) text += fmt::format("  fix: {}\n", what.remedy);
  return text + fmt::format("  seen {}; replay with {}\n\n", counted(count, "time"),
                            replay_options(chosen, what.seed));
}

std::string kernels_text(const outcome& result) {
  if (result.launched_kernels == 0) return "no kernel ran, so none was checked";
  std::string text = fmt::format("{} ran to the end on a simulated sm_{}", counted(result.kernels, "kernel"),
                                 result.settings.arch);
  if (result.ptx_targets != std::set{result.settings.arch} && !result.ptx_targets.empty())
    text += fmt::format(", from PTX for compute_{}", fmt::join(result.ptx_targets, " and compute_"));
  if (result.checked_kernels != result.kernels)
    text += fmt::format(", {} checked and {} only run", result.checked_kernels,
                        result.kernels - result.checked_kernels);
  return text;
}

std::string findings_text(const outcome& result) {
  std::string found = result.findings.empty() ? "no findings" : counted(result.findings.size(), "finding");
  if (!result.notes.empty()) found += ", " + counted(result.notes.size(), "note");
  return result.suppressed == 0 ? found : fmt::format("{}, {} suppressed", found, result.suppressed);
}

}  // namespace

std::string actor_text(const site& at, const finding& what, const settings& chosen) {
  const std::string sent = submission_text(at, what, chosen);
  if (at.kernel.empty()) return fmt::format("{} {}{}", at.instruction, at.action, sent);
  std::string text =
      fmt::format("thread {} of block {} {}", index_text(at.thread), index_text(at.block), at.action);
  if (at.thread_count > 1)
    text += fmt::format(", as {} more {}", at.thread_count - 1, at.thread_count == 2 ? "does" : "do");
  return text + sent;
}

std::string replay_options(const settings& chosen, std::uint64_t seed) {
  const settings usual;
  std::string text = fmt::format("--arch {} --seed {}", chosen.arch, seed);
  if (chosen.sms != usual.sms) text += fmt::format(" --sms {}", chosen.sms);
  if (!chosen.check) text += " --no-check";
  if (chosen.volatile_is_plain) text += " --volatile-is-plain";
  if (chosen.is_strict) text += " --strict";
  if (!chosen.forced.empty()) text += " --force " + chosen.forced;
  if (chosen.devices != usual.devices) text += fmt::format(" --devices {}", chosen.devices);
  return text;
}

std::string findings_to_text(const outcome& result) {
  std::string text;
  for (const finding& each : result.findings) text += finding_text(each, result.settings);
  return text;
}

std::string refusals_to_text(const outcome& result) {
  std::string text;
  for (const std::string& each : result.refusals) text += fmt::format("{}{}\n", prefix, each);
  return text;
}

std::string to_text(const outcome& result) {
  std::string text;
  for (const finding& each : result.notes) text += finding_text(each, result.settings);
  text += findings_to_text(result);
  for (const std::string& each : result.failed_calls)
    text += fmt::format("{}a call failed: {}\n", prefix, each);
  if (!result.unchecked.empty())
    text += fmt::format("{}not checked, but computed on the CPU: {}\n", prefix,
                        fmt::join(result.unchecked, ", "));
  for (const std::string& each : result.gaps) text += fmt::format("{}not checked: {}\n", prefix, each);
  text += refusals_to_text(result);
  if (!result.interruption.empty()) {
    text += fmt::format("{}{}; {} so far\n", prefix, result.interruption, findings_text(result));
    for (const std::string& each : result.running_kernels) text += fmt::format("  {}\n", each);
    return text;
  }
  if (!result.refusals.empty()) return text;

  for (const std::string& each : result.unused_suppressions)
    text += fmt::format("{}this suppression matched nothing: {}\n", prefix, each);
  text += fmt::format("{}{}", prefix, kernels_text(result));
  if (result.schedules > 1) text += fmt::format(", in {} schedules", result.schedules);
  text += "; " + findings_text(result);
  if (result.findings.empty() && result.program_status != 0) {
    text += fmt::format("; the program failed with status {} under {}", result.program_status,
                        replay_options(result.settings, result.settings.seed + result.schedules - 1));
  }
  return text + '\n';
}

}  // namespace checker::report
