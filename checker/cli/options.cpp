#include "cli/options.hpp"

#include <algorithm>
#include <regex>

#include <CLI/CLI.hpp>

#include "cli/cores.hpp"
#include "report/kinds.hpp"
#include "report/run_files.hpp"

namespace checker::cli {
namespace {

constexpr const char* usage = R"(Runs a CUDA program on the CPU, and reports what it does wrong.

  warpwise-check [options] [--] program [arguments]    such as ./app, python or pytest
  warpwise-check [options] file.cu [nvcc flags]        builds it first
)";

constexpr const char* statuses =
    R"(Exit status: the program's own if nothing was found, 66 for findings, 69 if it cannot be run,
64 for wrong usage.)";

void declare(CLI::App& app, options& chosen) {
  report::settings& settings = chosen.settings;
  const CLI::Validator whole_number(
      [](const std::string& text) { return text.starts_with('-') ? "it must not be negative" : ""; }, "");
  const CLI::Validator regular_expression(
      [](const std::string& text) -> std::string {
        try {
          [[maybe_unused]] const std::regex compiled(text);
          return "";
        } catch (const std::regex_error& error) {
          return error.what();
        }
      },
      "");
  app.option_defaults()->always_capture_default();
  app.set_version_flag("--version", "warpwise-check " WARPWISE_VERSION);
  app.add_option("--arch", settings.arch, "The simulated device")->check(CLI::IsMember({75, 80, 90, 100}));
  app.add_option("--seed", settings.seed, "Chooses the schedule")->check(whole_number);
  app.add_option("--schedules", chosen.schedules, "Runs this often, with successive seeds")
      ->check(CLI::Range(1, 1'000'000));
  settings.jobs = usable_cores();
  app.add_option("--jobs", settings.jobs,
                 "Cores to use, which changes no result; if given, schedules also run at once")
      ->check(CLI::Range(1, 1024));
  app.add_option("--sms", settings.sms, "SMs on each device, which bound how many blocks are resident")
      ->check(CLI::Range(1, 1024));
  app.add_option("--devices", settings.devices, "Devices, all peers of each other")->check(CLI::Range(1, 64));
  app.add_option("--host-wait", settings.host_wait_seconds,
                 "Seconds that stuck kernels wait for a host thread to help")
      ->check(CLI::Range(0, 86'400).description(""));
  app.add_flag_callback(
      "--no-check", [&settings] { settings.check = false; },
      "Only executes; faults and deadlocks are still reported");
  app.add_option("--kernel", settings.kernel_pattern, "Checks only kernels whose names match")
      ->type_name("REGEX")
      ->check(regular_expression);
  app.add_flag("--volatile-is-plain", settings.volatile_is_plain,
               "Finds races on volatile memory, which otherwise counts as atomic");
  const auto repeatable = [](CLI::Option* option, const char* type) {
    return option->type_name(type)->allow_extra_args(false)->default_str("");
  };
  repeatable(app.add_option("--ignore", chosen.ignored_kinds, "Turns off a kind of finding"), "KIND")
      ->check(CLI::IsMember(std::vector<std::string>(report::kind::all.begin(), report::kind::all.end())));
  repeatable(
      app.add_option("--suppress", chosen.suppression_files, "Leaves out the findings that this file lists"),
      "FILE");
  app.add_flag("--show-vendor-races", chosen.shows_vendor_races,
               "Also reports the known races inside the toolkit's libraries and Triton");
  app.add_option("--write-suppressions", chosen.new_suppressions_file,
                 "Adds the findings of this run to such a file")
      ->type_name("FILE");
  app.add_option("--json", chosen.json_file, "Also writes the report to this file")->type_name("FILE");
}

/// Our options end at `--`, or at the first word that is neither an option nor its value.
int end_of_options(const CLI::App& app, int argc, char** argv) {
  int end = 1;
  while (end < argc && argv[end][0] == '-' && std::string_view(argv[end]) != "--") {
    const CLI::Option* option = app.get_option_no_throw(argv[end]);
    end += option != nullptr && option->get_items_expected_min() > 0 ? 2 : 1;
  }
  return std::min(end, argc);
}

}  // namespace

std::variant<options, int> parse_options(int argc, char** argv) {
  options chosen;
  CLI::App app(usage, "warpwise-check");
  app.footer(statuses);
  declare(app, chosen);
  try {
    const int end = end_of_options(app, argc, argv);
    app.parse(end, argv);
    chosen.overlaps_schedules = app.count("--jobs") != 0;
    chosen.command.assign(argv + end + (end < argc && std::string_view(argv[end]) == "--" ? 1 : 0),
                          argv + argc);
    if (chosen.command.empty()) throw CLI::RequiredError("A program or a .cu file");
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : report::exit_usage;
  }
  return chosen;
}

}  // namespace checker::cli
