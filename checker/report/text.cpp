#include "report/text.hpp"

#include <algorithm>

#include <fmt/format.h>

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

std::string site_text(const site& at) {
  if (at.kernel.empty()) return fmt::format("  {} {}\n", at.instruction, at.action);
  std::string text =
      fmt::format("  thread {} of block {} {}", index_text(at.thread), index_text(at.block), at.action);
  if (at.thread_count > 1)
    text += fmt::format(", as {} more {}", at.thread_count - 1, at.thread_count == 2 ? "does" : "do");
  text += fmt::format("\n    in {}, with {}\n", at.kernel, at.instruction);
  for (const source_line& each : at.lines) {
    text +=
        fmt::format("    {} {}:{}\n", &each == at.lines.data() ? "at" : "  through", each.file, each.line);
  }
  return at.lines.empty() ? text + "    (build with -lineinfo to see the line)\n" : text;
}

std::string replay_options(const settings& chosen, std::uint64_t seed) {
  const settings usual;
  std::string text = fmt::format("--arch {} --seed {}", chosen.arch, seed);
  if (chosen.sms != usual.sms) text += fmt::format(" --sms {}", chosen.sms);
  if (chosen.volatile_is_plain) text += " --volatile-is-plain";
  if (chosen.devices != usual.devices) text += fmt::format(" --devices {}", chosen.devices);
  return text;
}

std::string finding_text(const finding& what, const settings& chosen) {
  std::string text = fmt::format("{}{}: {}\n", prefix, what.kind, what.summary);
  for (std::size_t i = 0; i < std::min(what.sites.size(), most_sites); ++i) text += site_text(what.sites[i]);
  if (what.sites.size() > most_sites)
    text += fmt::format("  and {} more, which --json lists\n", what.sites.size() - most_sites);
  return text + fmt::format("  fix: {}\n  seen {}; replay with {}\n\n", what.remedy,
                            counted(what.count, "time"), replay_options(chosen, what.seed));
}

}  // namespace

std::string problems_to_text(const outcome& result) {
  std::string text;
  for (const finding& each : result.findings) text += finding_text(each, result.settings);
  for (const std::string& each : result.refusals) text += fmt::format("{}{}\n", prefix, each);
  return text;
}

std::string to_text(const outcome& result) {
  std::string text = problems_to_text(result);
  if (!result.unchecked.empty())
    text += fmt::format("{}not checked, but computed on the CPU: {}\n", prefix,
                        fmt::join(result.unchecked, ", "));
  if (!result.refusals.empty()) return text;

  text += fmt::format("{}{} ran to the end on a simulated sm_{}", prefix, counted(result.kernels, "kernel"),
                      result.settings.arch);
  if (result.schedules > 1) text += fmt::format(", in {} schedules", result.schedules);
  text += result.findings.empty() ? "; no findings" : "; " + counted(result.findings.size(), "finding");
  if (result.suppressed != 0) text += fmt::format(", {} suppressed", result.suppressed);
  if (result.findings.empty() && result.program_status != 0) {
    text += fmt::format("; the program failed with status {} under {}", result.program_status,
                        replay_options(result.settings, result.settings.seed + result.schedules - 1));
  }
  return text + '\n';
}

}  // namespace checker::report
