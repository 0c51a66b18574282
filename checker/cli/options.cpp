#include "cli/options.hpp"

#include <algorithm>
#include <charconv>
#include <regex>

#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include "cli/cores.hpp"
#include "cli/report_file.hpp"
#include "machine/device_model.hpp"
#include "report/experiment.hpp"
#include "report/kinds.hpp"
#include "report/run_files.hpp"

namespace checker::cli {
namespace {

constexpr const char* usage = R"(Runs a CUDA program on the CPU, and reports what it does wrong.

  warpwise-check [options] [--] program [arguments]    such as ./app, python or pytest
  warpwise-check [options] file.cu [nvcc flags]        builds it first
)";

constexpr const char* statuses =
    R"(Exit status: the program's own if nothing was found, 66 for findings, 69 if it cannot be checked,
64 for wrong usage, 124 after --timeout.)";

/// Rewrites the text as plain decimal. CLI11 would read 010 as octal, and clamp what is too large.
std::string make_decimal(std::string& text) {
  const bool is_hexadecimal = text.starts_with("0x") || text.starts_with("0X");
  const char* first = text.data() + (is_hexadecimal ? 2 : text.starts_with('+') ? 1 : 0);
  std::uint64_t value = 0;
  const auto [end, error] =
      std::from_chars(first, text.data() + text.size(), value, is_hexadecimal ? 16 : 10);
  if (error != std::errc() || *end != '\0')
    return fmt::format("{} is not a whole number from 0 to {}", text, UINT64_MAX);
  text = std::to_string(value);
  return "";
}

/// Takes the spellings of nvcc and PyTorch.
std::string number_of_arch(const std::string& text) {
  const std::regex spelling(R"((?:sm_?|compute_)?(\d+)\.?(\d)[af]?)", std::regex::icase);
  std::smatch parts;
  return std::regex_match(text, parts, spelling) ? parts.str(1) + parts.str(2) : text;
}

std::vector<int> simulated_archs() {
  std::vector<int> archs(machine::cards.size());
  std::ranges::transform(machine::cards, archs.begin(), &machine::card::arch);
  return archs;
}

void declare(CLI::App& app, options& chosen) {
  report::settings& settings = chosen.settings;
  const auto add_number = [&app](const char* name, auto& value, const char* meaning) {
    return app.add_option(name, value, meaning)->transform(CLI::Validator(make_decimal, ""));
  };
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
  app.add_option("--arch", settings.arch, "The simulated device")
      ->transform([&chosen](const std::string& text) {
        if (text.ends_with('a') || text.ends_with('A')) chosen.arch_suffix = "a";
        if (text.ends_with('f') || text.ends_with('F')) chosen.arch_suffix = "f";
        return number_of_arch(text);
      })
      ->check(CLI::IsMember(simulated_archs()));
  add_number("--seed", settings.seed, "Chooses the schedule");
  add_number("--schedules", chosen.schedules, "Runs this often, with successive seeds")
      ->check(CLI::Range(1, 1'000'000));
  settings.jobs = usable_cores();
  add_number("--jobs", settings.jobs,
             "Cores to use, which changes no result; if given, schedules also run at once")
      ->check(CLI::Range(1, 1024));
  add_number("--sms", settings.sms, "SMs on each device, which bound how many blocks are resident")
      ->check(CLI::Range(1, 1024));
  add_number("--devices", settings.devices, "Devices, all peers of each other")->check(CLI::Range(1, 64));
  add_number("--timeout", chosen.timeout_seconds, "Stops the run after this long, and reports how far it got")
      ->type_name("SECONDS")
      ->default_str("")
      ->check(CLI::Range(1, 1'000'000));
  app.add_option("--host-wait", settings.host_wait_seconds,
                 "Seconds that stuck kernels wait for a host thread to help")
      ->check(CLI::Range(0, 86'400).description(""));
  app.add_flag_callback(
      "--no-check", [&settings] { settings.check = false; },
      "Only executes; faults and deadlocks are still reported");
  app.add_flag("--strict", settings.is_strict,
               "Counts notes as findings. A note is a race that this run's values show to be harmless");
  CLI::Option* const show_harm = app.add_flag("--show-harm", chosen.shows_harm,
                                              "Runs the program again with each race forced the other way, "
                                              "and says whether its output or its status changed");
  app.add_option("--force", settings.forced, "Replays a run that --show-harm has found")
      ->type_name("EXPERIMENT")
      ->excludes(show_harm)
      ->check([](const std::string& text) {
        return report::experiment_from_text(text) ? ""
                                                  : text + " is not what --show-harm prints after --force";
      });
  app.add_flag("--allow-unchecked", chosen.allows_unchecked,
               "Accepts a run that launched no kernel, or of which the report lists a part as not checked");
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
  app.add_option("--sarif", chosen.sarif_file, "The same as SARIF, to show findings on a pull request")
      ->type_name("FILE");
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
    if (!chosen.settings.check && !chosen.settings.forced.empty())
      throw CLI::ExcludesError("--force", "--no-check");
    if (chosen.command.empty()) throw CLI::RequiredError("A program or a .cu file");
  } catch (const CLI::ParseError& error) {
    if (app.exit(error) == 0) return 0;
    for (const char* option : {"--json", "--sarif"}) {
      for (const std::string& file : app.get_option(option)->results()) remove_if_report(file);
    }
    return report::exit_usage;
  }
  return chosen;
}

}  // namespace checker::cli
