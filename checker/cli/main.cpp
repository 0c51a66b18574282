#include <cstring>
#include <fstream>

#include <fmt/core.h>

#include "cli/caches.hpp"
#include "cli/child_process.hpp"
#include "cli/harm.hpp"
#include "cli/interruption.hpp"
#include "cli/options.hpp"
#include "cli/prepare.hpp"
#include "cli/report_file.hpp"
#include "cli/schedules.hpp"
#include "report/json.hpp"
#include "report/problems.hpp"
#include "report/run_files.hpp"
#include "report/run_folder.hpp"
#include "report/sarif.hpp"
#include "report/suppressions.hpp"
#include "report/text.hpp"

namespace checker::cli {
namespace {

namespace fs = std::filesystem;

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code error;
  if (fs::equivalent(a, b, error)) return true;
  const fs::path whole = fs::weakly_canonical(fs::absolute(a, error), error);
  return !error && whole == fs::weakly_canonical(fs::absolute(b, error), error);
}

void expect_no_input(const char* option, const std::string& output, const std::vector<std::string>& inputs) {
  if (output.empty() || fs::is_other(output)) return;
  for (const std::string& input : inputs) {
    if (is_same_file(output, input))
      throw std::runtime_error(
          fmt::format("{} would write over {}, which the run uses. Name another file", option, input));
  }
}

void protect_inputs(const options& chosen) {
  std::vector<std::string> inputs = chosen.command;
  if (const auto program = find_program(inputs[0])) inputs[0] = *program;
  expect_no_input("--write-suppressions", chosen.new_suppressions_file, inputs);
  inputs.insert(inputs.end(), chosen.suppression_files.begin(), chosen.suppression_files.end());
  inputs.push_back(chosen.new_suppressions_file);
  expect_no_input("--json", chosen.json_file, inputs);
  inputs.push_back(chosen.json_file);
  expect_no_input("--sarif", chosen.sarif_file, inputs);
}

void expect_runnable(const std::string& first) {
  if (is_source(first)) {
    if (!std::ifstream(first)) throw std::runtime_error("cannot read " + first);
  } else if (!find_program(first)) {
    throw std::runtime_error(fmt::format("there is no program {}{}", first,
                                         find_program("./" + first) ? "; write ./" + first : ""));
  }
}

report::suppressions read_suppressions(const options& chosen) {
  report::suppressions known;
  if (!chosen.shows_vendor_races) known.add_known_vendor_races();
  for (const std::string& kind : chosen.ignored_kinds) known.ignore(kind);
  for (const std::string& file : chosen.suppression_files) known.read(file);
  if (const std::string& file = chosen.new_suppressions_file; !file.empty()) {
    if (!std::ofstream(file, std::ios::app)) throw std::runtime_error("cannot write " + file);
    report::suppressions().read(file);
  }
  return known;
}

/// A build or a run that was stopped has not failed.
template <class Step>
void refuse_on_failure(report::outcome& result, Step step) try {
  step();
} catch (const std::exception& error) {
  if (interrupting_signal() == 0) result.refuse(report::message_of(error));
}

void run(const options& chosen, const report::suppressions& known, report::outcome& result) {
  std::vector<std::string> command = chosen.command;
  std::optional<report::run_folder> scratch;
  refuse_on_failure(result, [&] {
    const fs::path& folder = scratch.emplace(chosen.settings).path();
    result.settings.scratch_folder = folder;
    if (is_source(command[0]))
      command = {build_source(chosen.command, chosen.settings.arch, chosen.arch_suffix, folder)};
    expect_dynamic(find_program(command[0]).value_or(""));
    divert_runtime();
    divert_python(folder);
    result.settings.cache_folder = open_cache_folder(folder);
    run_schedules(command, chosen, result);
  });
  result.sort_out(known);
  if (chosen.shows_harm) refuse_on_failure(result, [&] { show_harm(command, chosen, result); });
}

void note_interruption(const options& chosen, report::outcome& result) {
  const int signal = interrupting_signal();
  if (signal == 0) return;
  const bool timed_out = signal == timeout_signal && chosen.timeout_seconds != 0;
  const std::string cause = timed_out ? fmt::format("the timeout of {} s", chosen.timeout_seconds)
                                      : fmt::format("SIG{}", sigabbrev_np(signal));
  result.interruption =
      fmt::format("stopped by {}, with {} of {} schedules started and {} of {} launched kernels finished",
                  cause, result.schedules, chosen.schedules, result.kernels, result.launched_kernels);
  result.interrupted_status = timed_out                    ? report::exit_timed_out
                              : result.program_status != 0 ? result.program_status
                                                           : 128 + signal;
}

/// A run passes only if it was checked.
void expect_checked(const options& chosen, report::outcome& result) {
  if (!chosen.settings.check || result.exit_status() != 0) return;
  if (result.checked_kernels == 0 && !chosen.settings.kernel_pattern.empty()) {
    result.refuse(fmt::format("--kernel {} matches no kernel of the {} that ran, so nothing was checked",
                              chosen.settings.kernel_pattern, result.kernels));
  } else if (result.checked_kernels == 0 && !chosen.allows_unchecked) {
    result.refuse("no kernel ran, so nothing was checked. If that is expected, pass --allow-unchecked");
  } else if (!chosen.settings.forced.empty() && !result.has_forced) {
    result.refuse(
        "--force found no race to force. Either that race has been mended, or the program has changed since "
        "--show-harm printed the command. Run it without --force");
  } else if (!result.gaps.empty() && !chosen.allows_unchecked) {
    result.refuse(
        "nothing was found, but a part of the run was not checked. To accept that, pass --allow-unchecked");
  }
}

/// Throws for wrong usage.
int check(const options& chosen) {
  catch_interruptions(chosen.timeout_seconds);
  protect_inputs(chosen);
  std::optional<report_file> json, sarif;
  if (!chosen.json_file.empty()) json.emplace(chosen.json_file);
  if (!chosen.sarif_file.empty()) sarif.emplace(chosen.sarif_file);
  expect_runnable(chosen.command[0]);
  const report::suppressions known = read_suppressions(chosen);

  report::outcome result;
  result.settings = chosen.settings;
  result.program = is_source(chosen.command[0]) ? fs::path(chosen.command[0])
                                                : find_program(chosen.command[0]).value_or("");
  result.settings.ptxas = find_tool("ptxas").value_or("");
  result.settings.suppressions = known.rules();
  run(chosen, known, result);
  note_interruption(chosen, result);
  expect_checked(chosen, result);
  std::fputs(report::to_text(result).c_str(), stderr);
  if (json) json->write(report::to_json(result));
  if (sarif) sarif->write(report::to_sarif(result));
  if (!chosen.new_suppressions_file.empty())
    report::add_suppressions(chosen.new_suppressions_file, result.findings);
  return result.exit_status();
}

}  // namespace
}  // namespace checker::cli

int main(int argc, char** argv) try {
  const auto parsed = checker::cli::parse_options(argc, argv);
  const int* status = std::get_if<int>(&parsed);
  return status != nullptr ? *status : checker::cli::check(std::get<checker::cli::options>(parsed));
} catch (const std::exception& error) {
  std::fprintf(stderr, "warpwise-check: %s\n", checker::report::message_of(error).c_str());
  return checker::report::exit_usage;
}
