#include <fstream>

#include <fmt/core.h>

#include "cli/options.hpp"
#include "cli/prepare.hpp"
#include "cli/process.hpp"
#include "cli/schedules.hpp"
#include "report/json.hpp"
#include "report/run_files.hpp"
#include "report/run_folder.hpp"
#include "report/suppressions.hpp"
#include "report/text.hpp"

namespace checker::cli {
namespace {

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
  run_schedules(command, chosen, result);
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
