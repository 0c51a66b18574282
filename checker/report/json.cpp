#include "report/json.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

namespace checker::report {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(source_line, file, line, function, text)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(site, kernel, action, block, thread, thread_count, instruction, lines,
                                   device, stream, launch, process)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(harm, summary, is_shown, replay)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(finding, kind, summary, sites, remedy, fatal, seed, count,
                                   harmless_because, harm, same_cause)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(suppression, kind, function, vendors_shape)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(settings, arch, sms, devices, seed, jobs, check, kernel_pattern,
                                   volatile_is_plain, is_strict, forced, host_wait_seconds, suppressions,
                                   scratch_folder, cache_folder, ptxas)

namespace {

using nlohmann::json;

/// A path need not be UTF-8, and JSON must be.
std::string dump(const json& value, int indent) {
  return value.dump(indent, ' ', false, json::error_handler_t::replace);
}

}  // namespace

std::string to_json(const outcome& result) {
  return dump({{"format_version", json_format_version},
               {"arch", result.settings.arch},
               {"sms", result.settings.sms},
               {"devices", result.settings.devices},
               {"seed", result.settings.seed},
               {"schedules", result.schedules},
               {"kernels", result.kernels},
               {"checked_kernels", result.checked_kernels},
               {"findings", result.findings},
               {"notes", result.notes},
               {"suppressed", result.suppressed},
               {"unused_suppressions", result.unused_suppressions},
               {"interruption", result.interruption},
               {"running_kernels", result.running_kernels},
               {"refusals", result.refusals},
               {"unchecked", result.unchecked},
               {"gaps", result.gaps},
               {"failed_calls", result.failed_calls},
               {"ptx_targets", result.ptx_targets},
               {"program_status", result.program_status},
               {"exit_status", result.exit_status()}},
              2) +
         '\n';
}

bool is_our_report(std::istream& text) {
  const json whole = json::parse(text, nullptr, false);
  if (!whole.is_object()) return false;
  const json::json_pointer tool("/runs/0/tool/driver/name");
  const bool is_our_sarif =
      whole.contains(tool) && whole[tool] == "warpwise-check" && whole["runs"].size() == 1;
  const auto has = [&](const char* key) { return whole.contains(key); };
  return is_our_sarif ||
         std::ranges::all_of(std::array{"format_version", "sms", "findings", "exit_status"}, has);
}

std::string to_line(const settings& chosen) { return dump(chosen, -1); }
settings settings_from_line(const std::string& line) { return json::parse(line); }

// All but the first are no part of the public report.
std::string to_line(const finding& what) {
  return dump(json::array({what, what.shape, what.cause, what.experiments, what.lacks_barrier}), -1);
}

finding finding_from_line(const std::string& line) {
  const json parts = json::parse(line);
  finding what = parts.at(0);
  what.shape = parts.at(1);
  what.cause = parts.at(2);
  what.experiments = parts.at(3);
  what.lacks_barrier = parts.at(4);
  return what;
}

}  // namespace checker::report
