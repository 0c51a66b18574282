#include "cli/harm.hpp"

#include <algorithm>
#include <fstream>
#include <map>
#include <regex>

#include <fmt/format.h>

#include "cli/interruption.hpp"
#include "cli/schedules.hpp"
#include "report/experiment.hpp"
#include "report/text.hpp"

namespace checker::cli {
namespace {

/// For each finding, since each is a whole run.
constexpr std::size_t most_experiments = 8;

std::string quoted_for_shell(const std::string& word) {
  if (std::regex_match(word, std::regex(R"([\w@%+=:,./-]+)"))) return word;
  return "'" + std::regex_replace(word, std::regex("'"), R"('\'')") + "'";
}

std::string ending_of(const report::outcome& run) {
  const auto fatal = std::ranges::find_if(run.findings, &report::finding::fatal);
  return fatal != run.findings.end() ? fatal->kind : fmt::format("status {}", run.program_status);
}

std::string next_line(std::istream& output) {
  std::string line;
  return std::getline(output, line) ? '"' + line + '"' : "nothing";
}

/// Two usual runs. What differs even between them, such as a time, says nothing about a race.
class baseline {
 public:
  baseline(const std::vector<std::string>& command, const report::settings& usual)
      : first_(run_quietly(command, usual, fmt::format("first_output_{}", usual.seed))),
        second_(run_quietly(command, usual, fmt::format("second_output_{}", usual.seed))) {}

  /// Empty if nothing has changed alike in both forced runs.
  std::string change_in(const quiet_run& forced, const quiet_run& repeated) const {
    const std::string usual = ending_of(first_.result), ending = ending_of(forced.result);
    if (usual == ending_of(second_.result) && ending != usual && ending == ending_of(repeated.result))
      return fmt::format("the program ended with {}, and not with {}", ending, usual);
    std::ifstream first(first_.output), second(second_.output), third(forced.output), fourth(repeated.output);
    for (std::uint64_t number = 1; first || third; ++number) {
      const std::string old = next_line(first), again = next_line(second), fresh = next_line(third);
      if (next_line(fourth) == fresh && old == again && fresh != old)
        return fmt::format("line {} of the output changed from {:.120} to {:.120}", number, old, fresh);
    }
    return "";
  }

 private:
  quiet_run first_;
  quiet_run second_;
};

class harm_finder {
 public:
  harm_finder(const std::vector<std::string>& command, const options& chosen, const report::settings& usual)
      : command_(command), chosen_(chosen), usual_(usual) {}

  report::harm harm_of(const report::finding& cause) {
    std::vector<std::pair<std::uint64_t, std::string>> plans;
    const auto add_plans = [&](const report::finding& from) {
      for (const std::string& each : from.experiments) plans.emplace_back(from.seed, each);
    };
    add_plans(cause);
    std::ranges::for_each(cause.same_cause, add_plans);
    if (plans.empty())
      return {
          "not tried, since only a missing order between two loads, stores or atomics of kernels can be "
          "forced"};
    plans.resize(std::min(plans.size(), most_experiments));
    for (const auto& [seed, plan] : plans) {
      report::harm found = try_one(seed, plan);
      if (interrupting_signal() != 0) return {"not known, since the run was stopped"};
      if (!found.summary.empty()) return found;
    }
    return {"none was seen in the output or the exit status, which does not prove the race harmless"};
  }

 private:
  report::harm try_one(std::uint64_t seed, const std::string& plan) {
    report::settings settings = usual_;
    settings.seed = seed;
    const baseline& usual = baselines_.try_emplace(seed, command_, settings).first->second;
    settings.forced = plan;
    const quiet_run forced = run_quietly(command_, settings, "forced_output");
    if (!forced.result.refusals.empty()) return {"not known, since " + forced.result.refusals[0]};
    if (usual.change_in(forced, forced).empty()) return {};
    // Two usual runs may print the same time by chance.
    const std::string change = usual.change_in(forced, run_quietly(command_, settings, "repeated_output"));
    if (change.empty()) return {};
    const bool is_late_write = report::experiment_from_text(plan).value_or(report::experiment()).method ==
                               report::experiment::methods::late_write;
    return {
        fmt::format("when {}, {}",
                    is_late_write ? "the first write arrives late" : "the first thread comes late", change),
        true, replay_of(settings)};
  }

  std::string replay_of(const report::settings& settings) const {
    std::string text = "warpwise-check " + report::replay_options(settings, settings.seed);
    text.insert(text.find(" --seed"), chosen_.arch_suffix);
    if (!settings.kernel_pattern.empty()) text += " --kernel " + quoted_for_shell(settings.kernel_pattern);
    for (const std::string& word : chosen_.command) text += ' ' + quoted_for_shell(word);
    return text;
  }

  const std::vector<std::string>& command_;
  const options& chosen_;
  const report::settings& usual_;
  std::map<std::uint64_t, baseline> baselines_;
};

}  // namespace

void show_harm(const std::vector<std::string>& command, const options& chosen, report::outcome& result) {
  harm_finder finder(command, chosen, result.settings);
  for (report::finding& each : result.findings) {
    if (!each.fatal && interrupting_signal() == 0) each.harm = finder.harm_of(each);
  }
}

}  // namespace checker::cli
