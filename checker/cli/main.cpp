#include <algorithm>
#include <fstream>

#include <fmt/core.h>

#include "cli/options.hpp"
#include "cli/prepare.hpp"
#include "cli/process.hpp"
#include "cli/progress.hpp"
#include "report/json.hpp"
#include "report/run_files.hpp"
#include "report/run_folder.hpp"
#include "report/suppressions.hpp"
#include "report/text.hpp"

namespace checker::cli {
namespace {

void run_schedule(const std::vector<std::string>& command, int schedules, report::outcome& result) {
  report::settings settings = result.settings;
  settings.seed += result.schedules++;
  const report::run_folder folder(settings);
  setenv(report::folder_variable, folder.path().c_str(), 1);
  {
    const progress_line progress(folder.counters(), result.schedules, schedules);
    result.program_status = run_process(command);
  }

  const std::vector<report::finding> findings = folder.read_findings();
  for (const report::finding& each : findings) result.add(each);
  for (const std::string& each : folder.read_refusals()) result.refuse(each);
  for (const std::string& each : folder.read_unchecked()) result.unchecked.insert(each);
  const report::run_counters& counters = folder.counters();
  result.kernels += counters.finished;
  if (counters.finished != counters.launched && result.program_status == 0 && result.refusals.empty() &&
      std::ranges::none_of(findings, &report::finding::fatal)) {
    result.refuse(fmt::format(
        "a process ended before {} of its kernels had run. Call cudaDeviceSynchronize before it ends",
        counters.launched - counters.finished));
  }
}

void run(const options& chosen, bool is_source, report::outcome& result) try {
  std::vector<std::string> command = chosen.command;
  const report::run_folder scratch(chosen.settings);
  result.settings.scratch_folder = scratch.path();
  if (is_source) {
    command = {scratch.path() / std::filesystem::path(command[0]).stem()};
    build_source(chosen.command, chosen.settings.arch, command[0]);
  }
  expect_dynamic(find_program(command[0]).value_or(""));
  divert_runtime();
  divert_python(scratch.path());
  // A schedule that fails is the one to look at.
  while (result.schedules < chosen.schedules && result.program_status == 0 && result.refusals.empty() &&
         !was_interrupted()) {
    run_schedule(command, chosen.schedules, result);
  }
} catch (const std::exception& error) {
  result.refuse(error.what());
}

void write_if_named(const std::string& file, const std::string& text, std::ios::openmode mode) {
  if (!file.empty() && !(std::ofstream(file, mode) << text << std::flush))
    throw std::runtime_error("cannot write " + file);
}

/// Throws for wrong usage.
int check(const options& chosen) {
  const std::string& first = chosen.command[0];
  const bool is_source = first.ends_with(".cu");
  if (is_source && !std::ifstream(first)) throw std::runtime_error("cannot read " + first);
  if (!is_source && !find_program(first)) {
    throw std::runtime_error(fmt::format("there is no program {}{}", first,
                                         find_program("./" + first) ? "; write ./" + first : ""));
  }
  report::suppressions known;
  if (!chosen.shows_vendor_races) known.add_known_vendor_races();
  for (const std::string& kind : chosen.ignored_kinds) known.ignore(kind);
  for (const std::string& file : chosen.suppression_files) known.read(file);
  // Before the run, and without emptying an earlier one.
  for (const std::string& file : {chosen.json_file, chosen.new_suppressions_file})
    write_if_named(file, "", std::ios::app);
  if (!chosen.new_suppressions_file.empty()) report::suppressions().read(chosen.new_suppressions_file);

  report::outcome result;
  result.settings = chosen.settings;
  result.settings.suppressions = known.rules();
  run(chosen, is_source, result);
  result.suppressed =
      std::erase_if(result.findings, [&](const report::finding& each) { return known.covers(each); });
  fmt::print(stderr, "{}", report::to_text(result));
  write_if_named(chosen.json_file, report::to_json(result), std::ios::trunc);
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
  std::fprintf(stderr, "warpwise-check: %s\n", error.what());
  return checker::report::exit_usage;
}
